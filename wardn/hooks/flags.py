"""The flags of `wardn hook`. The thin client, the session's process and `--help` all take them from here."""

import os

from wardn.base.errors import WardnError

PATHS = ("policy", "ledger", "queue", "sign_key")
_SECONDS = ("deadline", "idle")


class HookFlags:
    """
    Parameters
    ----------
    policy
        A policy file, or a preset: coding (the default), unattended, careful or observe.
    var
        NAME=VALUE for a name in the policy's `vars`.
    ledger
        The ledger to write or continue. Default: one for each session, in the state folder.
    connect
        The URL of a `wardn serve` that decides instead. Its token comes from WARDN_TOKEN.
    deadline
        Seconds until wardn refuses. Keep it below the host's hook timeout. Default: just under the host's default.
    idle
        Seconds without an event until the session's governor leaves. Default: 300.
    run_id
        The run's name in its ledger.
    queue
        Where to say how reviewers reach this run. Default: LEDGER.queue.json.
    presence
        Who is there to decide held calls: live, job or internal. Default: live, or job with --job.
    job
        The name of this unattended job, for its grants and clearances.
    sign_key
        An Ed25519 private key (PEM) that signs the ledger's seal.
    """

    policy: str = "coding"
    var: tuple[str, ...] = ()
    ledger: str = ""
    connect: str = ""
    deadline: float = 0
    idle: float = 300
    run_id: str = "run"
    queue: str = ""
    presence: str = ""
    job: str = ""
    sign_key: str = ""


def parse_flags(words: list[str], project: str = "") -> HookFlags:
    """Relative paths start at the project's folder."""
    flags, rest = HookFlags(), iter(words)
    known = {"--" + name.replace("_", "-"): name for name in HookFlags.__annotations__}
    for word in rest:
        flag, joined, value = word.partition("=")
        if not (name := known.get(flag)):
            raise WardnError(f"the hook command has an unknown option {word}; see `wardn hook --help`")
        if not (value := value if joined else next(rest, "")):
            raise WardnError(f"the hook command's {flag} needs a value")
        if name == "var":
            if "=" not in value:
                raise WardnError(f"the hook command's --var {value} must be NAME=VALUE")
            flags.var += (value,)
        elif name in _SECONDS:
            if not (value.replace(".", "", 1).isdecimal() and 0 < float(value) < 1e7):
                raise WardnError(f"the hook command's {flag} needs a number of seconds, not {value}")
            setattr(flags, name, float(value))
        elif name in PATHS and not (name == "policy" and value.isalpha()):  # a bare word may be a preset
            setattr(flags, name, os.path.normpath(os.path.join(project, os.path.expanduser(value))))
        else:
            setattr(flags, name, value)
    ignored = [flag for flag, name in known.items() if name in vars(flags) and name not in ("connect", *_SECONDS)]
    if flags.connect and ignored:
        raise WardnError(f"with --connect the run belongs to `wardn serve`; take {ignored[0]} off the hook command")
    return flags
