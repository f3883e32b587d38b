"""Calls whose effect is unknown, and which may destroy something. The judge rates them, and a job runs none unrated."""

from msgspec.structs import replace

from wardn.policy.calls import Call
from wardn.policy.rulebook import Rulebook
from wardn.policy.rulings import STRICTNESS, Ruling, Rulings
from wardn.policy.schema import listed


def has_unknown_command(rulings: Rulings) -> bool:
    return any(part.effect == "unknown" and part.source == "shell" for part in rulings.evidence or ())


def is_unknown_tool(book: Rulebook, call: Call, rulings: Rulings) -> bool:
    """Whether nothing says what the tool does, while the policy would be stricter with it if it were destructive.

    A rule that names the tool or declares its effect shows that the policy's author knows it.
    """
    if all(ruling.source != "unclassified" for ruling in rulings.possible()):
        return False
    worst = book.rule(replace(call, irreversible=True, hold=""))
    return any(
        as_is.source == "unclassified"
        and not _names_a_tool(as_is)
        and STRICTNESS[if_destructive.disposition] > STRICTNESS[as_is.disposition]
        for as_is, if_destructive in rulings.paired(worst)
    )


def _names_a_tool(ruling: Ruling) -> bool:
    patterns = listed(ruling.rule.match.tool) if ruling.rule else []
    return any(pattern.rpartition("/")[2].strip("*") for pattern in patterns)
