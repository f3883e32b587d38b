"""An explanation as lines for people."""

from collections.abc import Iterator

from wardn.base.jsontext import dumps
from wardn.base.terminal import clipped
from wardn.policy.authoring.explain import Explanation

_OUTCOMES = {
    "decides": "MATCHES -> {}",
    "warns": "MATCHES -> {}",
    "lifts": "MATCHES -> {}, if the rule that it lifts decides",
    "tightens": "MATCHES -> {}, if that is stricter",
}


def as_lines(found: Explanation, default: str) -> Iterator[str]:
    yield f"{found.server}/{found.tool}  {dumps(found.args).decode()}"
    for part in found.parts:
        command = "" if part.command is None else f"command `{part.command}`: "
        command += "" if part.statement is None else f"statement `{clipped(' '.join(part.statement.split()), 200)}`: "
        yield f"{command}effect {part.effect} ({part.effect_source})"
        if part.effect == "destructive" or part.loses == "saved":
            yield f"  loses {part.loses}" + (f": {part.lost}" if part.lost else "")
        if part.uses:
            yield f"  uses {', '.join(part.uses)}"
        width = min(max((len(tried.rule) for tried in part.rules), default=0), 40)
        for tried in part.rules:
            outcome = _OUTCOMES.get(tried.outcome, tried.outcome).format(tried.disposition)
            yield f"  {tried.rule:{width}}  {outcome}: {tried.why}"
        if part.decider == "default":
            yield f"  no rule decides, so the default applies -> {default}"
    yield f"verdict: {found.disposition} (rule {found.matched_rule})" + (f" — {found.reason}" if found.reason else "")
    facts = [f"effect {found.effect} ({found.effect_source})", *([f"cost {found.cost:g}"] if found.cost else [])]
    if found.effect != "read" and not found.refusal:
        facts.append("has an undo" if found.undo else "cannot be undone")
    facts += [*(f"brings the mark {mark}" for mark in found.taints), *(f"adds to {name}" for name in found.remembers)]
    facts += [f"unmasks {name}" for name in found.unmasks]
    yield "  " + ", ".join(facts)
    if found.over:
        yield f"  HELD, since it would pass a limit: {found.over}"
    if found.needs and not found.refusal:
        yield f"  a hold needs {', and '.join(found.needs)}"
    if found.refusal:
        yield f"  REFUSED: {found.refusal}"
