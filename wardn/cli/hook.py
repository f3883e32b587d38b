"""`wardn hook`, for help and completion. `wardn.__main__` hands a real event straight to the thin client."""

from pathlib import Path
from typing import Literal

from wardn.cli.options import PolicyName, Vars
from wardn.hooks import client


def hook(
    host: Literal["claude", "codex", "gemini"],
    /,
    *,
    policy: PolicyName | None = None,
    var: Vars = (),
    ledger: Path | None = None,
    connect: str | None = None,
    deadline: float | None = None,
    idle: float | None = None,
    run_id: str | None = None,
    queue: Path | None = None,
    presence: Literal["live", "job", "internal"] | None = None,
    job: str | None = None,
    sign_key: Path | None = None,
) -> int:
    """Answer one event of a coding agent, read from stdin. `wardn install` sets this up.

    Example: `wardn hook claude --policy policy.json < event.json`

    Parameters
    ----------
    host
        The agent that sends the event.
    policy
        A policy file, or a preset: coding (the default), careful or observe.
    ledger
        The ledger to write or continue. Default: one for each session, in the state folder.
    connect
        The URL of a `wardn serve` that decides instead. Its token comes from WARDN_TOKEN.
    deadline
        Seconds until wardn refuses. Keep it below the host's hook timeout. Default: 590, and 55 for gemini.
    idle
        Seconds without an event until the session's governor leaves. Default: 300.
    run_id
        The run's name in its ledger.
    queue
        Where to say how reviewers reach this run. Default: LEDGER.queue.json.
    presence
        Who is there to decide held calls. Default: live, or job with --job.
    job
        The name of this unattended job, for its grants and clearances.
    sign_key
        An Ed25519 private key (PEM) that signs the ledger's seal.
    """
    given = {name: value for name, value in locals().items() if value is not None and name not in ("host", "var")}
    words = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
    return client.main(host, [*words, *(f"--var={pair}" for pair in var)])
