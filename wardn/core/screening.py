"""Masking a run's arguments, results and messages, and finding planted instructions in results."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from wardn.base.jsontext import dumps
from wardn.core.answers import Answer
from wardn.core.server_secrets import with_prose
from wardn.guards.blobs import masked_as_text
from wardn.guards.output_schemas import admitting_placeholders
from wardn.guards.placeholders import is_for_number, restore
from wardn.guards.screen import PLANTED, SECRET, Masking, Screen
from wardn.guards.secrets.pairs import name_from_tool
from wardn.policy.calls import AnyCall, Call
from wardn.policy.schema import Policy

_FREE_FORM = ("structuredContent", "data", "_meta")


class MaskedArguments(msgspec.Struct, gc=False):
    flags: int  # what `sniff` found
    shown: dict[str, Any]
    masking: Masking | None


class Screening:
    """The screen that a policy asks for."""

    def __init__(self, policy: Policy, known: Iterable[str]) -> None:
        patterns = policy.secrets.patterns
        named = patterns if isinstance(patterns, dict) else {f"custom-{n}": text for n, text in enumerate(patterns, 1)}
        self.screen = Screen(known, named, policy.secrets.personal, policy.secrets.allow)
        self._has_patterns = bool(named or policy.secrets.personal)
        self.sniff = self.screen.sniff
        self.wanted = ~0 if policy.secrets.enabled else ~SECRET

    def mask(self, value: Any, seq: int = 0, known: Sequence[str] = ()) -> Any:
        """Mask a text or a message that belongs to no call's own masking."""
        return _mask_message(self.screen.masking(seq, known), value) if self.wanted & SECRET else value

    def tools(self, tools: list[Any]) -> list[Any]:
        """Tool definitions as an agent gets them."""
        if self.wanted & SECRET:
            tools = [admitting_placeholders(tool, everywhere=self._has_patterns) for tool in tools]
        return with_prose(tools, self.mask) if self.sniff(dumps(tools)) & self.wanted & SECRET else tools

    def arguments(self, call: Call, encoded: bytes, seq: int | None = None) -> MaskedArguments:
        flags = self.sniff(encoded) & self.wanted
        name = name_from_tool(call.tool) if self.wanted & SECRET else None
        known = call.known if self.wanted & SECRET else ()
        if not flags & SECRET and not name and not known:
            return MaskedArguments(flags, call.args, None)
        # If the call has no seq yet, a stand-in is made from the text's hash, so that the text cannot contain it.
        seq = int.from_bytes(hashlib.sha256(encoded).digest()[:8]) if seq is None else seq
        masking = self.screen.masking(seq, known)
        return MaskedArguments(flags, masking.mask(call.args, name), masking)

    def answer(self, answer: Answer, flags: int, masking: Masking) -> tuple[Answer, str | None]:
        """The answer with its secrets masked, and why it seems to address the model, if it does."""
        fields = answer.decoded()
        planted = self.screen.planted(fields) if flags & PLANTED else None
        masked = masked_as_text(_mask_message(masking, fields), masking.mask) if flags & SECRET else fields
        if masked is fields:
            return answer, planted
        encoded = {
            name: answer.fields[name] if name in fields and value is fields[name] else msgspec.Raw(dumps(value))
            for name, value in masked.items()
        }
        return Answer(encoded, b"", answer.error), planted


def _mask_message(masking: Masking, message: Any) -> Any:
    """Numbers that the protocol defines, such as an error's code or a resource's size, stay numbers."""
    masked = masking.mask(message)
    if masked is message or not (numbers := {key: true for key, true in masking.found.items() if is_for_number(key)}):
        return masked
    if not isinstance(masked, dict):
        return restore(masked, numbers)
    return {key: part if key in _FREE_FORM else restore(part, numbers) for key, part in masked.items()}


def call_digest(call: AnyCall) -> bytes:
    """Equal for identical calls by one agent, whatever the order of their arguments."""
    # A yes to `bash clean.sh` is no yes to another script of that name, nor to another conversation.
    seen = [part for part in (call.disk, call.conversation) if part]
    return hashlib.sha256(dumps([call.agent, call.server, call.tool, call.args, *seen], sort=True)).digest()
