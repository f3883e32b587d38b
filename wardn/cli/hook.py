"""`wardn hook`, for help and completion. `wardn.__main__` hands a real event straight to the thin client."""

import sys
from dataclasses import make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import Parameter

from wardn.hooks import client
from wardn.hooks.flags import PATHS, HookFlags
from wardn.hooks.hosts import HOOK_HOSTS

if TYPE_CHECKING:
    HostName = str
    Flags = HookFlags
else:
    HostName = Literal[HOOK_HOSTS]
    _TYPES = HookFlags.__annotations__ | dict.fromkeys(PATHS, Path)  # so that the shell completes files
    _FIELDS = [(name, kind | None, None) for name, kind in _TYPES.items()]
    _ABOUT = {"__doc__": HookFlags.__doc__, "__module__": __name__}
    Flags = Parameter(name="*")(make_dataclass("Flags", _FIELDS, namespace=_ABOUT, kw_only=True))


def hook(host: HostName, /, *, flags: Flags | None = None) -> int:
    """Answer one event of a coding agent, read from stdin. `wardn install` sets this up.

    Example: `wardn hook claude --policy policy.json < event.json`

    Parameters
    ----------
    host
        The agent that sends the event.
    """
    words = sys.argv[sys.argv.index("hook") + 1 :]
    words.remove(host)
    return client.main(host, words)
