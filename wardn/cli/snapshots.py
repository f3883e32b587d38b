"""`wardn snapshots`, and what other commands say of the snapshots."""

from typing import Annotated

from cyclopts import App, Parameter

from wardn.base.errors import WardnError
from wardn.base.terminal import printable
from wardn.cli.output import complain
from wardn.revert.snapshots import upkeep
from wardn.revert.snapshots.locating import store_here
from wardn.revert.snapshots.store import store_folders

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
    """The status of this project's store. Outside any project, that of every store."""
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
        more = f" and {gap.count - len(gap.examples):,} more" if gap.count > len(gap.examples) else ""
        lines.append(f"  not covered: {', '.join(gap.examples)}{more} ({'each' if gap.count > 1 else 'it'} {gap.why})")
    return "\n".join(map(printable, [*lines, *(f"  note: {note}" for note in status.notes)]))
