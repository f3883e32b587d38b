"""wardn: the gate between AI agents and their tools."""

from wardn.base.version import __version__

__all__ = ["Gate", "Refused", "WardnError", "__version__", "classify_command"]

TYPE_CHECKING = False  # every hook call imports this module, and `typing` is slow to import
if TYPE_CHECKING:
    from wardn.api.gate import Gate
    from wardn.api.tickets import Refused
    from wardn.base.errors import WardnError
    from wardn.guards.shell import classify_command

_HOMES = {"Gate": "api.gate", "Refused": "api.tickets", "WardnError": "base.errors", "classify_command": "guards.shell"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'wardn' has no attribute {name!r}")
    return getattr(__import__(f"wardn.{_HOMES[name]}", fromlist=[name]), name)
