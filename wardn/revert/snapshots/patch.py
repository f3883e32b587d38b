"""A run's changes to the project, as a unified diff."""

import io
from collections.abc import Callable, Iterator

from wardn.revert.snapshots import attribution, git
from wardn.revert.snapshots.attribution import Span
from wardn.revert.snapshots.entries import Entry, shown
from wardn.revert.snapshots.store import Store
from wardn.review.preview import hunks

MAX_BYTES = 2_000_000


def patch(store: Store, calls: list[Span], mask: Callable[[str], str]) -> Iterator[str]:
    """Lines, call by call, in the form that `git apply` reads. Inside the store's lock."""
    titles = {span.id: mask(f"# seq {span.seq}  {span.title}").partition("\n")[0] for span in calls}
    for call, _, lines in file_changes(store, calls, mask):
        if call in titles:
            yield titles.pop(call)
        yield from lines


def file_changes(store: Store, calls: list[Span], mask: Callable[[str], str]) -> Iterator[tuple[int, str, list[str]]]:
    """The id of a call, a path that it changed, and that path's part of the patch."""
    root = store.root
    states: dict[tuple[int, bytes], tuple[Entry, Entry]] = {}
    for each in attribution.owned(store, root, [span for span in calls if not span.background]):
        change = each.change
        if change.path and not git.locate(change.path)[0]:
            key = each.span.id, change.path
            states[key] = states.get(key, (change.before,))[0], change.after
    for (call, path), (before, after) in sorted(states.items()):
        old, new = (Entry() if side.is_folder else side for side in (before, after))
        if old.same(new):
            continue
        name, quoted = mask(shown(path, root)), _quoted(mask(shown(path, root, "surrogateescape")).lstrip("/"))
        swapped = old.exists and new.exists and old.is_link != new.is_link
        for one, other in [(old, Entry()), (Entry(), new)] if swapped else [(old, new)]:
            yield call, name, list(_file(store, quoted, one, other, mask))


def _file(store: Store, name: str, old: Entry, new: Entry, mask: Callable[[str], str]) -> Iterator[str]:
    a, b = name.replace("\0", "a/"), name.replace("\0", "b/")
    header = [f"diff --git {a} {b}"]
    if not (old.exists and new.exists):
        header.append(f"{'new' if new.exists else 'deleted'} file mode {_mode(new if new.exists else old)}")
    elif old.mode != new.mode:
        header += f"old mode {old.mode:o}", f"new mode {new.mode:o}"
    a, b = a if old.exists else "/dev/null", b if new.exists else "/dev/null"
    why = old.unsaved or new.unsaved or ("is too large to show" if max(old.size, new.size) > MAX_BYTES else "")
    if old.same_content(new) or not (old.size or new.size or why):
        yield from header
    elif why:
        yield f"Files {a} and {b} differ; it {why}"
    elif b"\0" in b"".join(data := [side.content if side.is_link else store.read(side) for side in (old, new)]):
        yield f"Binary files {a} and {b} differ"
    else:
        # Whole files are masked, since a key's first line may lie outside every hunk.
        before, after = (list(io.StringIO(mask(each.decode(errors="surrogateescape")), "\n")) for each in data)
        if before == after:
            yield f"Files {a} and {b} differ only in what is masked"
        else:
            yield from (*header, f"--- {a}", f"+++ {b}", *hunks(before, after))


def _mode(entry: Entry) -> str:
    if entry.is_link:
        return "120000"
    return "100755" if entry.mode & 0o100 else "100644"


def _quoted(name: str) -> str:
    """A name as git writes it, with a NUL where its prefix goes."""
    if name.isprintable() and not set(name) & set('"\\'):
        return f"\0{name}"
    raw = name.encode(errors="surrogateescape")
    return '"\0' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in raw) + '"'
