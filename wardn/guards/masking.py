"""Replacing the secrets of one call with placeholders, in a way that can be undone exactly."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import astuple

from wardn.base.jsontext import dumps, loads
from wardn.base.utf8 import to_bytes, to_text
from wardn.guards.batches import Batches
from wardn.guards.clues import AFTER, Finding
from wardn.guards.colour import Uncoloured
from wardn.guards.crowding import UNREAD, Allowance
from wardn.guards.placeholders import PERSONAL_KINDS, as_number, placeholder
from wardn.guards.repeated_secrets import MANY, search_for, sifted
from wardn.guards.search import PLACEHOLDER, SECRET, ClueSet
from wardn.guards.secrets.known import CONFIGURED
from wardn.guards.secrets.pairs import Name, names_in, secret_under
from wardn.guards.secrets.values import is_published
from wardn.guards.strings import Leaves
from wardn.guards.work import TooMuchWork, Work

if TYPE_CHECKING:
    from wardn.guards.secrets.custom import CustomPatterns
    from wardn.guards.secrets.personal import PersonalData

_REPEAT = 25  # the steps to find one of many secrets again
_SHORT = 256  # equal texts up to this length are examined once
_TYPES, _MASKED = (str, int, float), SECRET | PLACEHOLDER


class _Examined(Struct, gc=False):
    """One text of a value. Places are those in `text`, which has no colour codes."""

    leaf: str | float
    original: bytes
    text: bytes
    uncoloured: Uncoloured | None
    secrets: list[Finding]  # they may overlap
    placeholders: list[Finding]  # those that came with the text, in order


def renumbering(old: int, new: int) -> Callable[[Any], Any]:
    return lambda masked: loads(dumps(masked).replace(b":%d." % old, b":%d." % new))


class Masking:
    """The masking of one call. Its numbers run on over the arguments, the capture and the result.

    All the secrets of a value are found before any is replaced. So one that is found once is replaced wherever that
    value, or a later one of the same call, repeats it.
    """

    def __init__(
        self,
        seq: int,
        clues: ClueSet,
        patterns: "CustomPatterns | None",
        sniff: Callable[[bytes], int],
        personal: "PersonalData | None",
        allowed: frozenset[bytes],
    ) -> None:
        self.found: dict[str, str] = {}  # placeholder -> true text
        self._seq = seq
        self._clues, self._patterns, self._sniff = clues, patterns, sniff
        self._personal, self._allowed = personal, allowed
        self._count = 0
        self._kinds: dict[bytes, str] = {}  # each secret so far, without colour codes
        self._repeats: ClueSet | None = None  # finds them again; of very many, those that the last value may repeat
        self._placeholders: dict[tuple[str, bool], str] = {}  # true text, and whether it was a number -> placeholder
        self._taken: set[str] = set()  # placeholders that came with the text
        self._produced: dict[int, str] = {}  # by identity: the placeholders in these are our own
        self._lock = threading.Lock()

    def learn(self, values: Iterable[str]) -> None:
        """Take these for secrets in this call, wherever they stand."""
        with self._lock:
            secrets = (secret for secret in map(to_bytes, values) if secret not in self._allowed)
            if new := {secret: CONFIGURED for secret in secrets if secret not in self._kinds}:
                self._kinds |= new
                self._repeats = search_for(self._kinds)

    def count_from(self, number: int) -> None:
        """Leave the numbers up to this one to other maskings of the same call."""
        self._count = max(self._count, number)

    def may_repeat(self, raw: Any) -> bool:
        """Whether undecoded JSON may repeat a secret that this call has shown."""
        return len(self._kinds) > MANY or self._has_repeat(raw)

    def _has_repeat(self, raw: Any) -> bool:
        return self._repeats is not None and self._repeats.scanner.hits(raw, 0) is None

    def mask(self, value: Any, name: Name | None = None) -> Any:
        """A decoded JSON value or a text with its secrets replaced; the very same object if it holds none."""
        examined: dict[object, _Examined] = {}
        allowance, batches = Allowance(Work()), Batches(self._sniff)

        def read(also: Callable[[bytes], bool] | None) -> tuple[Leaves, list[object]]:
            """The leaves that are worth it, and the key of each in `examined`."""
            leaves = Leaves(value, _TYPES, names_in, name, lambda items: batches.flagged(items, _MASKED, also))
            keys: list[object] = []
            for leaf, own, _, _, _ in leaves.all:
                key = None
                if id(leaf) not in self._produced and not isinstance(leaf, bool):
                    key = leaf if isinstance(leaf, str) and len(leaf) <= _SHORT else id(leaf), own
                    if key not in examined:
                        examined[key] = self._examine(leaf, own, allowance)
                keys.append(key)
            return leaves, keys

        with self._lock:
            known = len(self._kinds)
            leaves, keys = read(None)
            if len(self._kinds) > MANY:
                self._repeats = search_for(self._repeated_in(examined.values(), batches.passed_over, allowance.work))
            elif len(self._kinds) > known:
                self._repeats = search_for(self._kinds)
            if any(map(self._has_repeat, batches.passed_over)):
                leaves, keys = read(self._has_repeat)
            for_repeats = Allowance(Work())
            new = {
                key: masked
                for key, each in examined.items()
                if (each.secrets or each.placeholders or self._has_repeat(each.text))
                and (masked := self._replace(each, for_repeats))
            }
            return leaves.replaced(map(new.get, keys, (leaf[0] for leaf in leaves.all))) if new else value

    def _repeated_in(self, examined: Collection[_Examined], unexamined: list[bytes], work: Work) -> dict[bytes, str]:
        """The secrets that may stand elsewhere than where they were found. If that is too many, texts are withheld."""

        def sift() -> dict[bytes, str]:
            return sifted(self._kinds, b"\n".join([*unexamined, *chain.from_iterable(map(_gaps, examined))]))

        again = sift()
        try:
            work.spend(_REPEAT * len(again))
        except TooMuchWork:
            for each in examined:
                if len(each.secrets) > MANY:
                    each.secrets = [Finding(0, len(each.text), UNREAD)]
            return sift()
        return again

    def renumber(self, seq: int) -> Callable[[Any], Any]:
        """Go on under the call's true `seq`. Returns what puts that into a JSON value which was masked before."""
        old, new, renumbered = f":{self._seq}.", f":{seq}.", renumbering(self._seq, seq)
        self._seq, self._produced = seq, {}
        self.found = {name.replace(old, new): secret for name, secret in self.found.items()}
        self._placeholders = {secret: name.replace(old, new) for secret, name in self._placeholders.items()}
        return renumbered

    def _examine(self, leaf: str | float, name: Name | None, allowance: Allowance) -> _Examined:
        data = to_bytes(leaf if isinstance(leaf, str) else repr(leaf))
        try:
            scanned = self._clues.scan(data, _MASKED, allowance)
            secrets, placeholders = self._clues.findings(scanned, allowance.work)
        except TooMuchWork:
            return _Examined(leaf, data, data, None, [Finding(0, len(data), UNREAD)], [])
        text = scanned.text
        if name and (named := secret_under(name, text[:AFTER])):
            secrets += [named] if len(text) <= AFTER else filter(None, [secret_under(name, text)])
        if secrets:
            secrets = [
                each for each in secrets if each.label == CONFIGURED or not is_published(text[each.start : each.end])
            ]
        if self._patterns:
            secrets[:0] = self._patterns.findings(text)
        personal = list(self._personal.findings(text)) if self._personal else []
        if self._allowed:
            secrets, personal = (
                [each for each in found if text[each.start : each.end] not in self._allowed]
                for found in (secrets, personal)
            )
        for each in secrets:
            if each.label not in (UNREAD, CONFIGURED):
                self._kinds.setdefault(text[each.start : each.end], each.label)
        secrets += personal  # it needs no name or other context, so its repeats are found like itself
        return _Examined(leaf, data, text, scanned.uncoloured, secrets, placeholders)

    def _replace(self, examined: _Examined, allowance: Allowance) -> str | None:
        """What stands for the leaf, unless it stays."""
        leaf, data, text, uncoloured, secrets, placeholders = astuple(examined)
        is_all_secret = len(secrets) == 1 and secrets[0].end - secrets[0].start == len(data)
        if is_all_secret and not placeholders and isinstance(leaf, str):
            return self._own(self._placeholder_for(leaf, secrets[0].label))
        allowance.add(2 * len(secrets))  # each secret is a hit itself, and may well be named once more
        try:
            if self._repeats:
                scanned = self._repeats.scan(text, SECRET, allowance)
                secrets = secrets + self._repeats.findings(scanned, allowance.work)[0]
        except TooMuchWork:
            secrets = [Finding(0, len(text), UNREAD)]
        if not secrets and not placeholders:
            return None
        if not isinstance(leaf, str):
            return self._own(self._placeholder_for(repr(leaf), secrets[0].label, is_number=True))
        if unread := [each for each in secrets if each.label == UNREAD]:  # it is withheld whole, with its placeholders
            untouched = set(_outside(placeholders, _merged(unread, text)))
            placeholders = [each for each in placeholders if each in untouched]
        secrets = _merged(secrets, text)
        if placeholders:
            secrets = list(_outside(secrets, placeholders))
        if uncoloured:
            secrets, placeholders = ([*map(uncoloured.original, each)] for each in (secrets, placeholders))
        # Text that spells one of our own placeholders would be restored as the secret, so it is masked itself.
        spelled = {each: to_text(data[each.start : each.end]) for each in placeholders}
        clashes = [
            each for each in placeholders if spelled[each] in self.found or as_number(spelled[each]) in self.found
        ]
        self._taken.update(spelled.values())
        view, pieces, position = memoryview(data), list[bytes | memoryview](), 0
        for each in sorted(secrets + clashes):
            stand_in = self._placeholder_for(to_text(data[each.start : each.end]), each.label)
            pieces += view[position : each.start], stand_in.encode()
            position = each.end
        if not pieces:
            return None
        return self._own(to_text(b"".join([*pieces, view[position:]])))

    def _own(self, masked: str) -> str:
        """Remember a text that this masking made, so that its placeholders are not masked in their turn."""
        self._produced[id(masked)] = masked
        return masked

    def _placeholder_for(self, secret: str, kind: str, *, is_number: bool = False) -> str:
        if own := self._placeholders.get((secret, is_number)):
            return own
        while not own or own in self._taken:
            self._count += 1
            own = placeholder(kind, self._seq, self._count)
        self._placeholders[secret, is_number] = own
        self.found[as_number(own) if is_number else own] = secret
        return own


def _gaps(examined: _Examined) -> Iterator[bytes]:
    """The parts of a text that lie between its secrets."""
    position = 0
    for each in sorted(examined.secrets):
        yield examined.text[position : each.start]
        position = each.end if each.end > position else position
    yield examined.text[position:]


def _merged(found: list[Finding], data: bytes) -> list[Finding]:
    """Join findings that overlap, on whole characters. Of equal ones, the first names the kind.

    What has any part of a credential is never named as personal data, which a rule may unmask.
    """
    merged: list[Finding] = []
    for start, end, kind in map(astuple, sorted(found, key=lambda finding: (finding.start, -finding.end))):
        while start and data[start] & 0xC0 == 0x80:
            start -= 1
        while end < len(data) and data[end] & 0xC0 == 0x80:
            end += 1
        if merged and start < merged[-1].end:
            first = merged[-1].label
            outranks = kind == UNREAD or (first in PERSONAL_KINDS and kind not in PERSONAL_KINDS)
            merged[-1] = Finding(merged[-1].start, max(end, merged[-1].end), kind if outranks else first)
        else:
            merged.append(Finding(start, end, kind))
    return merged


def _outside(found: list[Finding], marks: list[Finding]) -> Iterator[Finding]:
    """The parts of the findings that lie outside placeholders. Both lists are in order."""
    index = 0
    for start, end, kind in map(astuple, found):
        while index < len(marks) and marks[index].start < end:
            mark = marks[index]
            if start < mark.start:
                yield Finding(start, mark.start, kind)
            start = max(start, mark.end)
            if mark.end > end:
                break
            index += 1
        if start < end:
            yield Finding(start, end, kind)
