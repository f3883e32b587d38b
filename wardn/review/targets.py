"""List the targets of a call, and say whether a job's clearances cover its tool."""

from collections.abc import Iterator
from typing import Any

from wardn.base.terminal import clipped, first_few
from wardn.policy.patterns import names_tool
from wardn.policy.schema import Policy
from wardn.policy.subjects import Subject
from wardn.review.items import as_text, summary

NAMED = 10


def is_cleared(policy: Policy, job: str, server: str, tool: str) -> bool:
    return any(clearance.job == job and names_tool(clearance.tools, server, tool) for clearance in policy.clearances)


def targets_of(subject: Subject) -> list[str]:
    """Never empty: a call that lists nothing is its own one target."""
    args = subject.call.args
    if subject.command is None:
        found = [*_listed(args), *reversed(subject.named_paths)]
    else:
        acting = [part.command for part in subject.parts() if part.command and part.effect != "read"]
        found = [target for command in acting for target in command.changes or [command.text]]
    if not found and len(args) == 1:
        found = [as_text(*args.values())]
    return list(dict.fromkeys(found)) or [summary(args) or subject.call.tool]


def short_list(targets: list[str]) -> str:
    return first_few([clipped(target, 80) for target in targets[:NAMED]], NAMED, len(targets))


def _listed(args: dict[str, Any]) -> Iterator[str]:
    for value in args.values():
        if isinstance(value, list):
            yield from map(as_text, value)
        elif isinstance(value, dict):
            yield from _listed(value)
