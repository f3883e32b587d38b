"""`wardn status`: what is running, and what is installed."""

from pathlib import Path
from typing import Any

import msgspec
import trio

from wardn.base.terminal import printable
from wardn.cli.options import AsJson
from wardn.cli.output import local_time, print_json
from wardn.cli.review import ANYWHERE, Where
from wardn.cli.snapshots import describe, statuses
from wardn.hooks.install import backups
from wardn.hooks.install.survey import Wiring, survey
from wardn.review import escalations, lines, oneshot
from wardn.review.protocol import Snapshot

HOLDS_SHOWN = 5


def status(*, as_json: AsJson = False, where: Where = ANYWHERE) -> None:
    """Show each live run: its servers, what is left of its budgets, and the calls that wait.

    Then each client that wardn is installed in: what is wired, and what is broken. Then the project's snapshots: their
    size, and what they do not cover.

    Example: `wardn status`
    """
    snapshots = trio.run(oneshot.look, where.scope())
    runs = escalations.runs_among(snapshots)
    escalated = [item for shot in snapshots for item in shot.items if item.state == "escalated"]
    wired = survey(Path.cwd())
    backups.prune()
    if as_json:
        print_json(
            {
                "runs": [_document(shot) for shot in runs],
                "escalations": escalated,
                "clients": wired,
                "snapshots": statuses(),
            }
        )
        return
    blocks = ["\n".join(map(printable, _describe_run(shot))) for shot in runs] or ["no live runs"]
    if escalated:
        blocks.append(f"{len(escalated)} escalation(s) wait: see `wardn review list`")
    print("\n\n".join([*blocks, *map(_describe_client, wired), *map(describe, statuses())]))


def _describe_client(wired: Wiring) -> str:
    sections = {"hooks": wired.hooks, "gated": wired.behind, "direct": wired.direct}
    lines = [f"{wired.client}  ({'BROKEN' if wired.problems else 'wired'})"]
    lines += [f"  {title:9}{', '.join(values)}" for title, values in sections.items() if values]
    lines += [f"  {'policy':9}{door}: {policy}" for door, policy in wired.policies.items()]
    lines += [f"  {'problem':9}{problem}" for problem in wired.problems]
    return "\n".join(map(printable, lines))


def _document(shot: Snapshot) -> dict[str, Any]:
    holds = [item for item in shot.items if item.state == "open"]
    return {"run": shot.run, **msgspec.structs.asdict(shot.about), **shot.status, "holds": holds}


def _describe_run(shot: Snapshot) -> list[str]:
    about, now = shot.about, shot.status
    holds = [f"{item.id}  {item.tool}  {item.summary}" for item in shot.items if item.state == "open"]
    if len(holds) > HOLDS_SHOWN:
        holds[HOLDS_SHOWN:] = [f"and {len(holds) - HOLDS_SHOWN} more: see `wardn review list`"]
    counts = ", ".join(
        f"{now['counts'][name]} {name}" for name in ("allowed", "held", "refused") if name in now["counts"]
    )
    sections = {
        "policy": [about.policy] if about.policy else [],
        "ledger": [about.ledger or "in the fleet's database; see `wardn export`"],
        "calls": [f"{now['attempts']}" + (f": {counts}" if counts else "")],
        "servers": [f"{name}: {health}" for name, health in now["servers"].items()],
        "budgets": [_left(budget) for budget in now["budgets"]] or ["none"],
        "holds": holds or ["none"],
        "allowed": [lines.allowance(allowance) for allowance in now["allowances"]],
        "tainted": [agent or "the agent" for agent in now["tainted"]],
    }
    since = local_time(about.started)
    presence = f"{about.presence} {about.job}".strip()
    described = [f"{about.name}  (run {shot.shown_key}, {about.door}, {presence}, pid {about.pid}, since {since})"]
    for title, values in sections.items():
        described += [f"  {'' if place else title:9}{value}" for place, value in enumerate(values)]
    return described


def _left(budget: dict[str, Any]) -> str:
    most, used, reserved = (float(budget[part]) for part in ("max", "used", "reserved"))
    left = f"{lines.budget_name(budget)}: {max(round(most - used - reserved, 10), 0):.12g} of {most:.12g} left"
    return left + (f", with {reserved:.12g} reserved by holds" if reserved else "")
