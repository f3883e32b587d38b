"""What a call would lose, as a door finds it out before the verdict. The answer becomes part of the call."""

import re
import time

import trio
from msgspec.structs import replace

from wardn.base.terminal import plural
from wardn.guards.questions import Target
from wardn.policy import risks
from wardn.policy.calls import Call, Disk, Loss
from wardn.policy.risks import Wanted
from wardn.policy.subjects import Subject
from wardn.revert.snapshots.actor import ProjectSnapshots
from wardn.revert.snapshots.holdings import Group, Holdings

PATIENCE_S = 12.0  # after this, no further part of a call is looked at, so that the hook's deadline is kept
_NAMED = 3


async def with_losses(call: Call, wanted: Wanted, snapshots: ProjectSnapshots) -> Disk:
    """The call's `disk`, with what each of the wanted parts loses."""
    losses, until = [], time.monotonic() + PATIENCE_S
    for targets, destroys in wanted.items():
        if time.monotonic() < until:
            loss = await _loss(Subject(call, None), targets, destroys, snapshots)
            losses.append(replace(loss, key=risks.key_of(targets)))
    return replace(call.disk or Disk(), losses=tuple(losses))


async def _loss(subject: Subject, targets: tuple[Target, ...], destroys: bool, snapshots: ProjectSnapshots) -> Loss:
    from wardn.revert.snapshots.endangered import Doubt, endangered

    try:
        found = await trio.to_thread.run_sync(endangered, targets, subject, snapshots.root, destroys)
    except Doubt as doubt:
        return Loss("unsaved", str(doubt))
    except (OSError, ValueError):
        return Loss("unsaved", "files that wardn could not look at")
    held = await snapshots.holdings(found.files + found.edited)
    if held.unsaved.count:
        others = held.unsaved.count - 1
        return Loss(
            "unsaved", f"{held.unsaved.paths[0]}, which {held.why_unsaved}" + (f", and {others} more" if others else "")
        )
    in_git = list(dict.fromkeys(found.in_git))
    if in_git and (repository := await snapshots.holdings([found.repository])).unsaved.count:
        return Loss("unsaved", f"{in_git[0]}, and the repository {repository.why_unsaved}")
    edited = await snapshots.holdings(found.edited) if found.files else held
    lost = [*_work(held, edited if found.edited else Holdings(), only_edits=not found.files), *in_git]
    return Loss("saved", ", and ".join(lost)) if lost else Loss("nothing")


def _work(held: Holdings, edited: Holdings, only_edits: bool) -> list[str]:
    """Where git is about to drop staged changes, it is no comfort that the index holds them."""
    work = Group(held.work.count + edited.in_git.count, held.work.paths + edited.in_git.paths)
    if not work.count:
        return []
    shown = (re.sub(r"(?<![^/])\.git/.*", ".git/ (the repository itself)", path, count=1) for path in work.paths)
    names = list(dict.fromkeys(shown))[:_NAMED]
    more = work.count - len(names)
    listed = ", ".join(names) + (f" and {more:,} more {plural('file', more)}" if more else "")
    return [f"the uncommitted changes to {listed}" if only_edits else listed]
