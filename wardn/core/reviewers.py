"""Whether the people who have agreed to a held call are those that its rules ask for."""

from collections.abc import Sequence

from wardn.base.terminal import plural
from wardn.core.records import RELEASING, Approval, Reviewer
from wardn.policy.patterns import any_glob
from wardn.policy.schema import Reviewers, listed

OIDC_PREFIX = "oidc:"  # of the names that an OpenID provider gives


def person(name: str) -> str:
    """Names that differ only in case, or in whether a provider signed them in, may be one person's."""
    return name.casefold().removeprefix(OIDC_PREFIX)


def counts_for(reviewer: Reviewer, need: Reviewers, agent: str) -> bool:
    """Nobody counts for a call of their own."""
    names = (reviewer.name, *reviewer.groups)
    return person(reviewer.name) != person(agent) and any(any_glob(listed(need.from_), name) for name in names)


def lacking(needs: Sequence[Reviewers], agreed: Sequence[Reviewer], agent: str) -> list[str]:
    """Who is still needed, in words; empty if nobody is."""
    found = []
    for need in needs:
        has = len({person(reviewer.name) for reviewer in agreed if counts_for(reviewer, need, agent)})
        if has < need.count:
            who = "with a token" if need.from_ == "*" else f"from {' or '.join(listed(need.from_))}"
            short = need.count - has
            found.append(f"{short}{' more' if has else ''} {plural('reviewer', short)} {who}")
    return found


def falls_short(needs: Sequence[Reviewers], approval: Approval, agent: str) -> bool:
    """Whether it would release the call without them."""
    return approval.verdict in RELEASING and bool(lacking(needs, approval.agreed, agent))
