"""`wardn snapshots`, and what other commands say of the snapshots."""

import contextlib
import os
import re
import sys
from collections.abc import Callable
from typing import Annotated

import msgspec
from cyclopts import App, Parameter

from wardn.audit.calls import Ledger
from wardn.base.errors import WardnError
from wardn.base.terminal import printable
from wardn.cli.output import complain
from wardn.policy.schema import Policy, Secrets
from wardn.revert.snapshots import upkeep
from wardn.revert.snapshots.finding import store_here
from wardn.revert.snapshots.store import Store, store_folders

app = App(
    name="snapshots",
    help="Manage the copies that `wardn revert` restores files from.\n\nExample: `wardn snapshots forget .env`",
)


@app.command
def forget(*globs: str, everywhere: Annotated[bool, Parameter(name="--all")] = False) -> None:
    """Purge every copy of the files that match. To keep them out from now on, add them to `snapshots.exclude`.

    Example: `wardn snapshots forget '*.pem' secrets/`

    Parameters
    ----------
    globs
        Paths from the project's root. One without a slash matches a name at any depth.
    everywhere
        Purge from every project's store, not only from this one's.
    """
    if not globs:
        raise WardnError("name what to forget, such as `wardn snapshots forget .env`; '*' is everything")
    here = None if everywhere else store_here()
    if not (here or everywhere):
        raise WardnError("this folder is in no project that has snapshots; --all purges from every project")
    count = 0
    for folder in [here] if here else store_folders():
        with upkeep.opened(folder) as store:
            count += upkeep.forget(store, list(globs))
    print(f"purged the copies of {count} file(s)")


def statuses() -> list[upkeep.Status]:
    """That of this project's store. Outside any project, those of all."""
    here = store_here()
    found = []
    for folder in [here] if here else store_folders():
        try:
            with upkeep.opened(folder) as store:
                found.append(upkeep.status(store))
        except WardnError as error:
            complain(f"{error}; if that lasts, delete the folder")
    return found


def describe(status: upkeep.Status) -> str:
    progress = "" if status.complete else "; the first copy is not complete"
    limits = f"{status.max_gb:g} GB, kept for {status.keep_days:g} days"
    lines = [
        f"snapshots of {status.project}",
        f"  {'store':9}{status.store}",
        f"  {'size':9}{status.bytes / 1e6:,.1f} MB of {limits}; {status.files:,} files{progress}",
    ]
    for gap in status.not_covered:
        more = f" and {gap.count - len(gap.examples):,} more" * (gap.count > len(gap.examples))
        lines.append(f"  not covered: {', '.join(gap.examples)}{more} ({'each' if gap.count > 1 else 'it'} {gap.why})")
    return "\n".join(map(printable, [*lines, *(f"  note: {note}" for note in status.notes)]))


def project_mask(store: Store, secrets: Secrets | None = None) -> Callable[[str], str]:
    """It also knows the secrets in the project's env files, and in their earlier versions. Inside the store's lock."""
    from wardn.core.screening import Screening
    from wardn.guards.secrets.known import secret_values
    from wardn.run.env_files import is_env_file, project_secrets, settings_in

    known = list(project_secrets(os.fsdecode(store.recall("root", bytes) or b"")))
    paths = [path for (path,) in store.run("SELECT DISTINCT path FROM changes")]
    for path in (path for path in paths if is_env_file(os.fsdecode(os.path.basename(path)))):
        sides = (side for change in store.changes("path = ?", path) for side in (change.before, change.after))
        for entry in {side.content: side for side in sides if side.is_file and not side.unsaved}.values():
            with contextlib.suppress(WardnError):  # a damaged copy shows nothing either
                known += secret_values(settings_in(store.read(entry)) or ())
    policy = Policy(format="wardn-policy/1", default="deny", rules=[], secrets=secrets or Secrets())
    return Screening(policy, tuple(dict.fromkeys(known))).mask


def print_patch(source: Ledger, since: float) -> None:
    """A run's changes as a diff, masked by the run's own patterns even where its policy turned masking off."""
    from wardn.revert.snapshots import attribution, patch
    from wardn.revert.snapshots.finding import store_of_run

    if source.legacy or (found := store_of_run(source.path)) is None:
        raise WardnError("no snapshots of this run are here; they stay on the agent's machine, for its keep_days")
    secrets = msgspec.structs.replace(source.policy(source.header).secrets, enabled=True)
    with upkeep.opened(found[0]) as store:  # all at once, so that a pager does not keep the store from a live session
        calls = [span for span in attribution.spans(store) if found[1](span) and span.started >= since]
        lines = list(patch.patch(store, calls, project_mask(store, secrets)))
    for line in lines:
        if sys.stdout.isatty():
            print(re.sub(r"[^\t]+", lambda part: printable(part[0]), line))
        else:  # `git apply` needs each byte
            sys.stdout.buffer.write(line.encode(errors="surrogateescape") + b"\n")
