"""The secrets that a servers file gives its servers, and keeping secrets out of tool definitions and pins."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Protocol

from wardn.guards.placeholders import placeholder
from wardn.guards.screen import Screen
from wardn.guards.secrets.known import secret_values, settings_in
from wardn.guards.strings import rewrite_strings

_PROSE = ("description", "title", "default")  # the parts of a tool's definition that no call depends on


class ServerEntry(Protocol):
    @property
    def args(self) -> Sequence[str]: ...

    @property
    def url(self) -> str: ...

    @property
    def env(self) -> Mapping[str, str]: ...

    @property
    def headers(self) -> Mapping[str, str]: ...

    def secrets(self) -> Iterable[str]: ...


def given_secrets(servers: Iterable[ServerEntry]) -> list[str]:
    """What a servers file hands its servers that must be masked wherever it turns up."""
    found: list[str] = []
    for server in servers:
        settings = [*server.env.items(), *server.headers.items(), *settings_in(server.args), ("url", server.url)]
        found += [*server.secrets(), *secret_values(settings)]
    return found


def without_given_secrets(tools: list[Any], server: ServerEntry) -> list[Any]:
    """Tool definitions without the server's own secrets in their prose and defaults, since pins get committed."""
    secrets = sorted(filter(None, given_secrets([server])), key=len, reverse=True)

    def masked(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, placeholder("configured", 0, 0))
        return text

    return with_prose(tools, masked) if secrets else tools


def as_pinned(tool: Any) -> Any:
    """A definition as a pins file holds it. Only the built-in detectors apply, so it is the same in every project."""
    return with_prose([tool], prose_as_pinned)[0]


def prose_as_pinned(text: str) -> str:
    return str(_built_in().masking(0).mask(text))


_built_in = cache(Screen)


def with_prose(tools: list[Any], change: Callable[[str], str]) -> list[Any]:
    changed: list[Any] = rewrite_strings(tools, lambda text, key: change(text) if key in _PROSE else text)
    return changed


def prose_without_given_secrets(text: str, server: ServerEntry) -> str:
    return str(without_given_secrets([{"description": text}], server)[0]["description"])
