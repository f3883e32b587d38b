"""One adapter for each program that wardn can be installed in. No other file knows how they differ.

The thin client loads its host's adapter before every tool call, so an adapter imports at its top only what `json`
has loaded already.
"""

from wardn.hooks.hosts.base import Host

HOOK_HOSTS = ("claude", "codex", "gemini", "copilot", "cursor", "vscode")  # the names that `wardn hook` takes
_ALL = (*HOOK_HOSTS, "claude_desktop")


def host_named(name: str) -> Host:
    host: Host = __import__(f"{__name__}.{name}", fromlist=["HOST"]).HOST
    return host


def all_hosts() -> list[Host]:
    return [host_named(name) for name in _ALL]
