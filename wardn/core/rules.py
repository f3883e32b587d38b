"""The policy in force, with its guards: all that can be said of a call without knowing what the run has spent."""

from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from wardn.core import wording
from wardn.core.events import Arrived
from wardn.core.grounds import NO_GROUNDS, Grounds, grounds_of
from wardn.core.own_files import OwnFiles
from wardn.core.screening import Screening
from wardn.core.seen import Inquiry, inquiry_of
from wardn.core.sets import Hasher
from wardn.core.shown_disk import shown_disk
from wardn.guards.placeholders import carries_placeholder
from wardn.guards.screen import PLACEHOLDER, Masking
from wardn.policy.calls import Call, Disk
from wardn.policy.rulebook import Rulebook
from wardn.policy.rulings import Rulings
from wardn.policy.unrated import has_unknown_command, is_unknown_tool


class Screened(msgspec.Struct, gc=False):
    """An arrival after the screen, which is how the governor gets it."""

    arrived: Arrived
    version: int  # of the rules that screened it
    call: Call  # with what the guards have to say
    rulings: Rulings
    shown_args: dict[str, Any]  # masked
    masking: Masking | None  # if the arguments hold secrets
    veto: str = ""  # why the run cannot take the call, whatever the rules say
    shown_disk: Disk | None = None  # masked
    inquiry: Inquiry | None = None
    grounds: Grounds = NO_GROUNDS


class Rules:
    """Never changes, so every actor and thread may use it. An edit to the policy makes the next version."""

    def __init__(
        self, book: Rulebook, screening: Screening, own_files: OwnFiles, hasher: Hasher, job: bool, version: int = 0
    ) -> None:
        self.book, self.policy, self.screening = book, book.policy, screening
        self.mask = screening.mask
        self.hasher = hasher
        self.version = version
        self.by_conversation = self.policy.taint_scope == "conversation"
        self.has_judge = self.policy.judge is not None and self.policy.judge.enabled
        self.weighs = any(rule.match.loses for rule in self.policy.rules)
        self.weighs_writes = self.policy.weighs_writes
        self.own_files = own_files
        self._job = job

    def successor(self, book: Rulebook, screening: Screening) -> "Rules":
        return Rules(book, screening, self.own_files, self.hasher, self._job, self.version + 1)

    def guarding(self, files: set[str]) -> "Rules":
        """These rules, or their successor if some of the files are not yet among wardn's own."""
        own_files = self.own_files.including(files)
        if own_files is self.own_files:
            return self
        successor = self.successor(self.book, self.screening)
        successor.own_files = own_files
        return successor

    def screen(self, arrived: Arrived) -> Screened:
        """Mask the arguments and match the call. It takes time in proportion to their size."""
        call, encoded = arrived.call, arrived.encoded
        if call.conversation:
            call = self.scoped(call)
        masked = self.screening.arguments(call, encoded)
        flags, shown, masking = masked.flags, masked.shown, masked.masking
        call.masked = shown is not call.args
        rulings = self.book.rule(call, encoded, call.masked)
        if not call.veto and (guarded := self._guarded(call, encoded, flags, rulings)):
            call, rulings = guarded, self.book.rule(guarded, encoded, call.masked)
        mask = partial(self.mask, known=call.known) if call.known else self.mask
        disk = call.disk and shown_disk(call, call.disk, rulings, mask)
        inquiry = inquiry_of(self.book, call, rulings, self.hasher) if rulings.fork else None
        screened = Screened(arrived, self.version, call, rulings, shown, masking, "", disk, inquiry)
        if rulings.evidence and rulings.subject:
            screened.grounds = grounds_of(self.book, rulings.subject, rulings.evidence, mask)
        return screened

    def scoped(self, call: Call) -> Call:
        """The call without its conversation, unless the policy tells conversations apart."""
        return call if self.by_conversation else replace(call, conversation="")

    def _guarded(self, call: Call, encoded: bytes, flags: int, rulings: Rulings) -> Call | None:
        """The call with a veto or a hold, if one of the guards that apply under any policy objects."""
        if flags & PLACEHOLDER and rulings.effects != {"read"} and carries_placeholder(call.args):
            names = "" if call.hosted else " and ".join(f"`{name}`" for name in self.book.unmaskable(call))
            return replace(call, veto=wording.NOT_UNMASKED.format(names=names) if names else wording.PLACEHOLDER)
        if veto := self.own_files.veto(call, encoded, rulings, self.book):
            return replace(call, veto=veto)
        if self._job and call.scores is None:
            if has_unknown_command(rulings):
                return replace(call, hold=call.hold or wording.UNJUDGED)
            if is_unknown_tool(self.book, call, rulings):
                return replace(call, hold=call.hold or wording.UNJUDGED_TOOL)
        return None
