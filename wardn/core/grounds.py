"""Saying which parts of a call a rule stopped, what they would lose, and whether it comes back."""

from collections.abc import Callable
from typing import Any

import msgspec

from wardn.base.terminal import cut, printable
from wardn.policy import risks
from wardn.policy.calls import Evidence, Loss
from wardn.policy.rulebook import Rulebook
from wardn.policy.schema import Rule, listed
from wardn.policy.subjects import Part, Subject

MAX_NAMED = 3  # parts of one call
WIDTH = 160


class Grounds(msgspec.Struct, frozen=True, gc=False):
    text: str = ""  # masked, in full sentences
    undoable: bool = False  # the snapshots hold all that the stopped parts would lose


NO_GROUNDS = Grounds()


def grounds_of(book: Rulebook, subject: Subject, evidence: list[Evidence], mask: Callable[[Any], Any]) -> Grounds:
    if not any(found.rules for found in evidence):
        return NO_GROUNDS
    parts = subject.parts()
    rules = [book.stopping_rule(found) for found in evidence]
    stopped = [(part, rule) for part, rule in zip(parts, rules, strict=True) if rule]
    if denied := [(part, rule) for part, rule in stopped if rule.disposition == "deny"]:
        stopped = [each for each in denied if _needs_words(*each)]
    elif len(parts) == 1:
        stopped = [(part, rule) for part, rule in stopped if part.effect == "destructive" or _needs_words(part, rule)]
    if not stopped:
        return NO_GROUNDS
    lines = [[_text(subject, part), _stakes(subject, part, rule)] for part, rule in stopped[:MAX_NAMED]]
    # With the arguments, so that a secret that they name is also masked where it stands bare.
    _, lines = mask([subject.call.args, lines])
    sentences = list(dict.fromkeys(printable(f"`{cut(text, WIDTH)}` {stakes}") for text, stakes in lines))
    if len(stopped) > MAX_NAMED:
        sentences.append(f"The rules also stop {len(stopped) - MAX_NAMED} more of its commands.")
    at_stake = [part for part in parts if part.effect == "destructive"] + [part for part, _ in stopped]
    undoable = all(
        part.effect == "destructive" and risks.loss_of(subject, part).level != "unsaved" for part in at_stake
    )
    return Grounds(" ".join(sentences), undoable)


def _needs_words(part: Part, rule: Rule) -> bool:
    """Other rules say it all themselves."""
    match = rule.match
    return bool(match.loses or match.sends or match.secret or match.opens or _sql_doubt(part, rule))


def _sql_doubt(part: Part, rule: Rule) -> str:
    """Why a rule on tables or columns stops a statement that may name none of them."""
    if not (rule.match.table or rule.match.column):
        return ""
    from wardn.guards.sql.names import doubt_about

    return next(filter(None, (doubt_about(each, listed(rule.match.column)) for each in part.statements)), "")


def _text(subject: Subject, part: Part) -> str:
    if command := part.command:
        return command.written.strip() or command.text.removeprefix("? ")
    return (part.statement and part.statement.text) or subject.call.tool


def _stakes(subject: Subject, part: Part, rule: Rule) -> str:
    if release := risks.release_in(part):
        return f"{release}. wardn cannot take that back."
    if (part.effect != "destructive" or rule.disposition == "deny") and (doubt := _sql_doubt(part, rule)):
        return doubt
    if part.effect == "destructive" or rule.match.loses:
        return _what_it_loses(subject, part, risks.loss_of(subject, part))
    if rule.match.secret:
        what = "a secret in the call" if subject.call.masked else "the environment's variables"
        return f"may give away {what}. wardn cannot take that back."
    if rule.match.opens and part.command and part.command.loads:
        return (
            "uses such a file, in a line that may send its secrets to another machine or show them unmasked. "
            "wardn cannot take that back."
        )
    if rule.match.opens:
        return "may show, copy or change such a file. wardn cannot take back a secret that is out."
    return f"is held by rule {rule.id}."


def _what_it_loses(subject: Subject, part: Part, loss: Loss) -> str:
    if loss.level == "nothing":
        return "loses nothing."
    if loss.level == "saved":
        return f"would lose {loss.what or 'work'}. wardn has a copy, so it can be undone with `wardn revert`."
    if loss.key:
        return f"would lose {loss.what}. wardn cannot bring that back."
    harms = [harm.reason for harm in part.command.harms if harm.targets is None] if part.command else []
    # A reason cuts long words short, and half a secret could not be masked.
    what = next((f": {reason}" for reason in harms if "..." not in reason or not subject.call.masked), "")
    return f"may lose work or data{what}. wardn cannot bring that back, since {loss.what or 'it has no copy'}."
