"""How wardn 0.3.0 decided, faults included. It serves only to replay the `/1` ledgers that release wrote."""

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any

from wardn.core.records import Attempt, Tools
from wardn.policy.patterns import compile_glob

Verdict = tuple[str, str, str, str, str, float, str]  # an attempt's fields, from `matched_rule` to `refusal`

_RANK = {"read": 0, "write": 1, "destructive": 2}
_ABSENT = object()
_OPERATORS: dict[str, Callable[[Any, Any], object]] = {
    "equals": lambda value, operand: value == operand,
    "glob": lambda value, operand: isinstance(value, str) and compile_glob(operand)(value),
    "path_prefix": lambda value, operand: isinstance(value, str) and value.startswith(operand),
    "lte": lambda value, operand: type(value) in (int, float) and value <= operand,
    "gte": lambda value, operand: type(value) in (int, float) and value >= operand,
}


class LegacyDecider:
    """Decides a `/1` ledger's attempts in their order, and counts what they spend."""

    def __init__(self, document: dict[str, Any]) -> None:
        default = {"id": "default", "match": {}, "disposition": document["default"], "reason": ""}
        self._rules: list[dict[str, Any]] = [*document["rules"], default]
        self._budget: dict[str, float] = document.get("budget", {})
        self._hints: dict[str, dict[str, dict[str, Any]]] = {}
        self._by_rule: Counter[str] = Counter()
        self._calls = self._writes = 0
        self._spend = 0.0
        self._options = functools.lru_cache(8192)(self._make_options)

    def learn(self, record: Tools) -> None:
        self._hints[record.server] = record.tools
        self._options.cache_clear()

    def decide(self, attempt: Attempt, committed: bool) -> Verdict:
        """The verdict. The call is charged if the ledger says that it went through."""
        for rule, tests, verdict in self._options(attempt.server, attempt.tool):  # noqa: B007  (the default matches)
            if not tests or _all_hold(tests, attempt.args):
                break
        if verdict[6]:
            return verdict
        name, writes, cost = verdict[0], verdict[1] != "read", verdict[5]
        spend = round(self._spend + cost, 10) if cost else self._spend
        if refusal := self._exceeded(rule, writes, spend):
            return (*verdict[:6], refusal)
        if committed:
            self._by_rule[name] += 1
            self._calls += 1
            self._writes += writes
            self._spend = spend
        return verdict

    def _exceeded(self, rule: dict[str, Any], writes: bool, spend: float) -> str:
        if "bound" in rule and self._by_rule[rule["id"]] >= (most := rule["bound"]["max_calls"]):
            return f"rule {rule['id']}: bound max_calls={most} exceeded"
        if self._budget:
            wanted = ("max_calls", self._calls + 1), ("max_writes", writes and self._writes + 1), ("max_spend", spend)
            for limit, amount in wanted:
                if amount > self._budget.get(limit, amount):
                    return f"budget: {limit}={self._budget[limit]} exceeded"
        return ""

    def _make_options(self, server: str, tool: str) -> list[tuple[dict[str, Any], list[Any], Verdict]]:
        """Each rule that names this tool, with its tests on arguments and its verdict, budgets aside."""
        hints = self._hints.get(server, {}).get(tool, {})
        options = []
        for rule in self._rules:
            match, name = rule["match"], rule["id"]
            if match.get("server") in (None, server) and (
                match.get("tool") is None or compile_glob(match["tool"])(tool)
            ):
                tests = [
                    (path.split("."), _OPERATORS[operator], operand)
                    for path, constraint in match.get("args", {}).items()
                    for operator, operand in constraint.items()
                ]
                denial = "default: no rule matched" if name == "default" else f"rule {name}: deny"
                disposition, cost = rule["disposition"], float(rule.get("cost_per_call", 0))
                effect, source = _effect(rule.get("effect"), hints)
                refusal = denial if disposition == "deny" else ""
                verdict = (name, effect, source, disposition, rule["reason"], cost, refusal)
                options.append((rule, tests, verdict))
        return options


def _all_hold(tests: list[Any], args: dict[str, Any]) -> bool:
    for keys, holds, operand in tests:
        value: Any = args
        for key in keys:
            value = value.get(key, _ABSENT) if isinstance(value, dict) else _ABSENT
        if value is _ABSENT or not holds(value, operand):
            return False
    return True


def _effect(declared: str | None, hints: dict[str, Any]) -> tuple[str, str]:
    read_only, destructive = hints.get("readOnlyHint"), hints.get("destructiveHint")
    if read_only is None and destructive is None:
        return (declared, "declared") if declared else ("write", "unclassified")
    hint = "destructive" if destructive else "write"
    if read_only:
        hint = "read"
    if declared is None:
        return hint, "annotation"
    return (hint, "declared+tightened") if _RANK[hint] > _RANK[declared] else (declared, "declared")
