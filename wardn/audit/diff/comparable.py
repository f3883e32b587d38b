"""A run's calls in the form in which they are compared: without what differs from machine to machine."""

import functools
import hashlib
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from wardn.audit.calls import Ledger, outcome
from wardn.audit.totals import effect_of
from wardn.audit.v1.masking import DEFAULTS
from wardn.base.jsontext import dumps
from wardn.core.answers import stored, text_kept
from wardn.core.recorded import RecordedCall
from wardn.core.records import Result
from wardn.guards.placeholders import without_numbers
from wardn.guards.strings import rewrite_strings
from wardn.policy.rulebook import Rulebook

RESULT_HEAD = 80
UNSEEN_IN_1 = ("resources/read", "prompts/get")  # 0.3.0 passed these on without a record


class Criteria(msgspec.Struct):
    order: bool = False
    results: bool = False
    ignored_args: tuple[str, ...] = ()
    writes_only: bool = False


class Row(msgspec.Struct, omit_defaults=True, gc=False):
    server: str
    tool: str
    args: dict[str, Any]
    matched_rule: str
    effect: str
    effect_source: str
    disposition: str
    reason: str
    cost: float
    refusal: str
    verdict: str | None
    agent: str = ""
    warnings: tuple[str, ...] = ()
    result: str | None = None


class Variables:
    """Puts `${NAME}` where a variable's value stands as a whole word.

    Either run's values count on both sides. So a `/1` ledger needs none of its own, and a call that is the same
    in both runs stays the same, even if it happens to mention one run's value.
    """

    def __init__(self, *runs: dict[str, str]) -> None:
        self.names: dict[str, str] = {}
        for values in runs:
            self.learn(values)

    def learn(self, values: dict[str, str]) -> None:
        for name, value in sorted(values.items()):
            if value := value.rstrip("/"):
                self.names.setdefault(value, f"${{{name}}}")
        words = (
            (r"(?<!\w)" if value[0].isalnum() else "") + re.escape(value) + (r"(?!\w)" if value[-1].isalnum() else "")
            for value in sorted(self.names, key=len, reverse=True)
        )
        self._replace = functools.partial(re.compile("|".join(words)).sub, lambda found: self.names[found[0]])

    def named(self, value: Any) -> Any:
        return rewrite_strings(value, lambda text, _: self._replace(text)) if self.names else value


class Rows:
    """Turns one ledger's calls into rows."""

    def __init__(self, ledger: Ledger, other: Ledger, criteria: Criteria, variables: Variables) -> None:
        self.variables = variables
        self._ledger = ledger
        self._criteria = criteria
        self._structured = not (ledger.legacy or other.legacy)  # `/1` never recorded structured content
        self._mixed = ledger.legacy != other.legacy
        older, newer = (ledger, other) if ledger.legacy else (other, ledger)
        servers = older.header.provenance.servers
        self._only_server = servers[0] if len(servers) == 1 else ""  # where 0.3.0 sent a tool that nobody offers
        self.policy = newer.policy(newer.header) if self._mixed else DEFAULTS  # says what to mask in `/1`
        self._is_shell = functools.lru_cache(1024)(Rulebook(self.policy).shell_argument)

    def compared(self, calls: list[RecordedCall]) -> list[RecordedCall]:
        """The calls that count. Against `/1`, what 0.3.0 could not know is left out on both sides."""
        if self._mixed:
            calls = [call for call in calls if call.attempt.tool not in UNSEEN_IN_1 or not call.committed]
            for call in calls:
                call.attempt.server = call.attempt.server or self._only_server
                if self._is_shell(call.attempt.tool):  # 0.3.0 did not classify commands
                    call.attempt.effect, call.attempt.effect_source = "unknown", "unclassified"
        return [call for call in calls if call.attempt.effect != "read"] if self._criteria.writes_only else calls

    def lines(self, calls: list[RecordedCall]) -> list[bytes]:
        """Each call's row as JSON, equal exactly where the calls count as equal."""
        rows = [
            Row(
                (attempt := call.attempt).server, attempt.tool, attempt.args, attempt.matched_rule, effect_of(attempt),
                attempt.effect_source, attempt.disposition, attempt.reason, attempt.cost, attempt.refusal,
                call.approval.verdict if call.approval else None, attempt.agent, attempt.warnings,
            )
            for call in calls
        ]  # fmt: skip
        if self._criteria.ignored_args or self._criteria.results or self.variables.names:
            for row, call in zip(rows, calls, strict=True):
                self._refine(row, call)
        return [_unnumbered(line) if b"[masked:" in line else line for line in map(_canonical, rows)]

    def _refine(self, row: Row, call: RecordedCall) -> None:
        for name in self._criteria.ignored_args:
            _drop([row.args], name)
        named = self.variables.named
        row.server, row.args, row.reason = named(row.server), named(row.args), named(row.reason)
        if self._criteria.results and call.committed:
            late = self._late.get(call.attempt.seq) if call.attempt.hosted else None
            row.result = late or self._summary(call.result)

    @functools.cached_property
    def _late(self) -> dict[int, str]:
        """A hosted call's result may stand anywhere after it, so this takes a pass of its own."""
        results = (
            item for item in Ledger(self._ledger.path, earlier=self._ledger.earlier).items() if isinstance(item, Result)
        )
        return {result.seq: self._summary(result) for result in results}

    def _summary(self, result: Result | None) -> str:
        if result is None or result.outcome != "answered":
            return outcome(result)
        content = msgspec.to_builtins(stored(result.content)) if self._ledger.legacy else result.content
        content, structured = self.variables.named([content, result.structured if self._structured else None])
        digest = hashlib.sha256(_unnumbered(_canonical([content, structured]))).hexdigest()
        return f"{outcome(result)} {without_numbers(text_kept(content))[:RESULT_HEAD]!r} (sha256 {digest[:32]})"


def _canonical(value: Any) -> bytes:
    return dumps(value, sort=True)


def _unnumbered(line: bytes) -> bytes:
    return without_numbers(line.decode()).encode()


def _drop(values: Iterable[Any], name: str) -> None:
    """Remove an argument. A dotted name leads through objects, and through each item of a list."""
    first, _, rest = name.partition(".")
    for value in values:
        if isinstance(value, list):
            _drop(value, name)
        elif isinstance(value, dict):
            value.pop(name, None)
            if rest:
                _drop([value.get(first)], rest)
