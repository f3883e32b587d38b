"""`wardn skill`."""

import sys
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import App, Parameter, validators

from wardn.base import posix
from wardn.base.errors import DRIFT
from wardn.base.terminal import printable
from wardn.cli.options import AsJson
from wardn.cli.output import print_json
from wardn.core.records import GateResult
from wardn.skills import active, gates
from wardn.skills.markers import read_skill

app = App(
    name="skill",
    help="Run a skill's gates, or hold an agent to them.\n\nExample: `wardn skill run skills/ship/SKILL.md`",
)

Timeout = Annotated[
    float, Parameter(help="Seconds for each gate that has no `timeout:` of its own.", validator=validators.Number(gt=0))
]


@app.command
def run(
    file: Path, /, *, timeout: Timeout = gates.TIMEOUT_S, ledger: Path | None = None, as_json: AsJson = False
) -> int:
    """Run the step gates in order, then the result gate, in this folder. Exit 4 at the first that fails.

    Example: `wardn skill run skills/ship/SKILL.md`

    Parameters
    ----------
    file
        A SKILL.md, or its folder.
    ledger
        Record each gate's result in this ledger.
    """
    import signal

    for number in posix.STOP_SIGNALS:  # a gate has its own process group, which must be ended on the way out
        signal.signal(number, signal.default_int_handler)
    skill, project = read_skill(file), Path.cwd()
    results: list[GateResult] = []
    for gate in filter(None, [*skill.steps, skill.result]):
        if sys.stderr.isatty():
            print(printable(f"…     {gate.label}")[:78], end="\r", file=sys.stderr, flush=True)
        outcome = gates.run(gates.resolve(gate, project, timeout), project)
        results.append(GateResult(skill.name, gate.label, outcome.passed, outcome.output))
        if not as_json:
            print(printable(f"{'pass' if outcome.passed else 'FAIL'}  {gate.label}"), flush=True)
        if not outcome.passed:
            break
    failed = next((result for result in results if not result.passed), None)
    if as_json:
        print_json({"skill": skill.name, "passed": failed is None, "gates": results})
    elif failed:
        print(*(f"      {printable(line.expandtabs())}" for line in failed.output.splitlines()), sep="\n", flush=True)
        print(printable(f"wardn: skill {skill.name} failed at its gate {failed.gate}"), file=sys.stderr)
    else:
        print(printable(f"skill {skill.name}: {len(results)} gate(s) passed" if results else f"{file} has no gates"))
    if ledger:
        import trio

        trio.run(_record, ledger, results)
    return DRIFT if failed else 0


@app.command
def start(file: Path, /, *, timeout: Timeout = gates.TIMEOUT_S) -> None:
    """Make a skill the active one for this folder. Its purity floor and result gate are fixed as they are now.

    Example: `wardn skill start skills/ship/SKILL.md`

    Parameters
    ----------
    file
        A SKILL.md, or its folder.
    """
    _show(active.start(file, Path.cwd(), timeout))


@app.command
def done() -> None:
    """End the active skill. Hooks refuse this command to the agent.

    Example: `wardn skill done`
    """
    if record := active.find_record(Path.cwd()):
        record.unlink()
    print("the skill has ended" if record else "no active skill")


@app.command
def status(*, as_json: AsJson = False) -> None:
    """Show the active skill.

    Example: `wardn skill status --json`
    """
    skill = active.find(Path.cwd())
    if as_json:
        print_json({"active": skill and {**msgspec.structs.asdict(skill), "used": max([0, *skill.used.values()])}})
    elif skill:
        _show(skill)
    else:
        print("no active skill")


def _show(skill: active.ActiveSkill) -> None:
    result = "none"
    if check := skill.result:
        result = check.gate.label.removeprefix("result ")
        if check.gate.kind == "role":
            result += f" = {check.command or 'nothing in this project, so it will fail'}"
        result += f", up to {skill.rounds} round(s)"
    print(printable(f"skill {skill.name} is active"))
    for title, value in {
        "file": skill.file,
        "project": skill.project,
        "purity": skill.purity,
        "result": result,
    }.items():
        print(printable(f"  {title:9}{value}"))


async def _record(ledger: Path, results: list[GateResult]) -> None:
    from wardn.core.events import Happened
    from wardn.run.settings import RunSettings
    from wardn.run.supervisor import open_run

    async with open_run(RunSettings(policy="observe", ledger=ledger, door="skill")) as run:
        for result in results:
            run.post(Happened(result))
