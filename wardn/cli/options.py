"""Flags that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from wardn.base.assignments import parse_vars
from wardn.base.home import at_home

if TYPE_CHECKING:
    from wardn.run.settings import RunSettings

    PolicyName = str
else:
    PolicyName = str | Path  # always read as text, since it may be a preset; Path makes the shell complete files

Vars = Annotated[tuple[str, ...], Parameter(name="--var", help="NAME=VALUE for a name in the policy's `vars`.")]
ForHooks = Annotated[bool, Parameter(name="--hooks", help='Read `"extends": "default"` as hooks do: as coding.')]
InProject = Annotated[
    Path | None, Parameter(name="--project", help="Add this project's .wardn.json, and your own rules for it.")
]
Yes = Annotated[bool, Parameter(name="--yes", help="Do not ask, even on a terminal.")]
AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON.")]
DatabaseUrl = Annotated[
    str, Parameter(env_var="WARDN_DATABASE", help="A fleet's PostgreSQL URL, in place of the state folder.")
]


@Parameter(name="*")
@dataclass(kw_only=True)
class RunFlags:
    policy: PolicyName = "careful"
    "A policy file, or a preset: careful, coding, unattended or observe."
    var: Vars = ()
    ledger: Path | None = None
    "The ledger to write. Default: a file in the state folder."
    resume: bool = False
    "Continue a sealed ledger, with its spend, instead of moving it aside."
    rotate_mb: Annotated[float, Parameter(validator=validators.Number(gte=0))] = 256
    "Cut the ledger into parts of this many megabytes. 0: never."
    run_id: str = "run"
    "The run's name in its ledger."
    queue: Path | None = None
    "Where to say how reviewers reach this run. Default: LEDGER.queue.json."
    serial: bool = False
    "Run one call at a time."
    presence: Literal["live", "job", "internal"] | None = None
    "Who is there to decide held calls. Default: live, or job with --job."
    job: str = ""
    "The name of this unattended job, for its grants and clearances."
    task: str = ""
    "What the person asked for, in their words, for the judge."
    skill: tuple[Path, ...] = ()
    "A SKILL.md whose card governs this run."
    sign_key: Annotated[Path | None, Parameter(env_var="WARDN_SIGN_KEY")] = None
    "An Ed25519 private key (PEM) that signs the ledger's seal."

    def settings(self) -> "RunSettings":
        from wardn.run.settings import RunSettings, default_presence

        return RunSettings(
            policy=self.policy,
            vars=parse_vars(self.var),
            ledger=self.ledger,
            resume=self.resume,
            rotate_mb=self.rotate_mb,
            run_id=self.run_id,
            queue=self.queue and at_home(self.queue),
            serial=self.serial,
            presence=self.presence or default_presence(self.job),
            job=self.job,
            task=self.task,
            skills=tuple(map(at_home, self.skill)),
            sign_key=self.sign_key and at_home(self.sign_key),
        )
