"""Applying the text guards to a run."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import msgspec

from wardn.base.jsontext import dumps
from wardn.core.answers import Answer
from wardn.guards.blobs import masked_as_text
from wardn.guards.placeholders import placeholder
from wardn.guards.screen import PLANTED, SECRET, Masking, Screen
from wardn.guards.secrets.known import secret_values, settings_in
from wardn.guards.strings import rewrite_strings
from wardn.policy.calls import AnyCall
from wardn.policy.schema import Policy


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

    def rewritten(text: str, name: str) -> str:
        for secret in secrets if name in ("description", "title", "default") else ():
            text = text.replace(secret, placeholder("configured", 0, 0))
        return text

    return rewrite_strings(tools, rewritten) if secrets else tools


def prose_without_given_secrets(text: str, server: ServerEntry) -> str:
    return str(without_given_secrets([{"description": text}], server)[0]["description"])


class Screening:
    """The screen that a policy asks for."""

    def __init__(self, policy: Policy, known: Iterable[str]) -> None:
        patterns = policy.secrets.patterns
        named = patterns if isinstance(patterns, dict) else {f"custom-{n}": text for n, text in enumerate(patterns, 1)}
        self.screen = Screen(known, named)
        self.sniff = self.screen.sniff
        self.wanted = ~0 if policy.secrets.enabled else ~SECRET

    def mask(self, value: Any, seq: int = 0) -> Any:
        return self.screen.masking(seq).mask(value) if self.wanted & SECRET else value

    def answer(self, answer: Answer, flags: int, masking: Masking) -> tuple[Answer, str | None]:
        """The answer with its secrets masked, and why it seems to address the model, if it does."""
        fields = answer.decoded()
        planted = self.screen.planted(fields) if flags & PLANTED else None
        masked = masked_as_text(masking.mask(fields), masking.mask) if flags & SECRET else fields
        if masked is fields:
            return answer, planted
        encoded = {
            name: answer.fields[name] if name in fields and value is fields[name] else msgspec.Raw(dumps(value))
            for name, value in masked.items()
        }
        return Answer(encoded, b"", answer.error), planted


def call_digest(call: AnyCall) -> bytes:
    """Equal for identical calls by one agent, whatever the order of their arguments."""
    seen = [call.disk] if call.disk else []  # a yes to `bash clean.sh` is no yes to another script of that name
    return hashlib.sha256(dumps([call.agent, call.server, call.tool, call.args, *seen], sort=True)).digest()
