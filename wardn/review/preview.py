"""What a held write would change: a diff between what its capture reads now and what its arguments say."""

import difflib
import re
from collections.abc import Collection
from typing import Any

from wardn.audit.diff.alignment import marked, numbers, unmatched
from wardn.review.protocol import Preview

CONTEXT = 3

CONTENT_ARGUMENTS = ("content", "contents", "text", "value", "body", "data", "file_text", "new_content")
_EDITS = (("oldText", "newText"), ("old_string", "new_string"), ("old_str", "new_str"), ("old_text", "new_text"))
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def compare(before: str | None, args: dict[str, Any], addressing: Collection[str] = ()) -> Preview:
    """`before` is None where nothing is there yet. The `addressing` arguments say where the call writes, not what."""
    after = _proposed(before or "", {name: value for name, value in args.items() if name not in addressing})
    old = _LINE.findall(before or "")
    if after is None:
        return Preview("new" if before is None else "current", [" " + line.removesuffix("\n") for line in old])
    return Preview("new" if before is None else "change", hunks(old, _LINE.findall(after)))


def _proposed(before: str, args: dict[str, Any]) -> str | None:
    edits = args.get("edits")
    if isinstance(edits, list) or any(old in args for old, _ in _EDITS):
        after: str | None = before
        for edit in edits if isinstance(edits, list) else [args]:
            after = _edited(after, edit) if after is not None and isinstance(edit, dict) else None
        return after
    return next((args[name] for name in CONTENT_ARGUMENTS if isinstance(args.get(name), str)), None)


def _edited(text: str, edit: dict[str, Any]) -> str | None:
    for names in _EDITS:
        old, new = map(edit.get, names)
        if isinstance(old, str) and isinstance(new, str) and old and old in text:
            return text.replace(old, new, -1 if edit.get("replace_all") is True else 1)
    return None


def hunks(old: list[str], new: list[str]) -> list[str]:
    """The body of a unified diff. The given lines have their line breaks, and the returned ones have none."""
    head = _common_start(old, new)
    tail = _common_start(old[head:][::-1], new[head:][::-1])
    start, spare = max(head - CONTEXT, 0), max(tail - CONTEXT, 0)
    old, new = old[start : len(old) - spare], new[start : len(new) - spare]
    lines = []
    for hunk in _LineMatcher(old, new).get_grouped_opcodes(CONTEXT):
        (_, old_from, _, new_from, _), (_, _, old_to, _, new_to) = hunk[0], hunk[-1]
        lines.append(
            f"@@ -{_span(start + old_from, old_to - old_from)} +{_span(start + new_from, new_to - new_from)} @@"
        )
        for tag, i, j, k, m in hunk:
            lines += _prefixed(" ", old[i:j]) if tag == "equal" else _prefixed("-", old[i:j]) + _prefixed("+", new[k:m])
    return lines


class _LineMatcher(difflib.SequenceMatcher[str]):
    """difflib's own search is quadratic and skips common lines. This replaces it, and keeps its grouping into hunks."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self.a, self.b = self._old, self._new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        ids: dict[str, int] = {}
        old, new = (numbers(ids.setdefault(line, len(ids)) for line in side) for side in (self._old, self._new))
        in_old, in_new = (marked(not flag for flag in side) for side in unmatched(old, new, in_order=True))
        blocks: list[list[int]] = []  # where a run of equal lines starts on either side, and its length
        for i, j in zip(in_old, in_new, strict=True):
            if blocks and i - blocks[-1][0] == j - blocks[-1][1] == blocks[-1][2]:
                blocks[-1][2] += 1
            else:
                blocks.append([i, j, 1])
        return [difflib.Match(*block) for block in [*blocks, [len(old), len(new), 0]]]


def _common_start(old: list[str], new: list[str]) -> int:
    return next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def _span(start: int, length: int) -> str:
    return f"{start + bool(length)},{length}"


def _prefixed(mark: str, lines: list[str]) -> list[str]:
    prefixed = [mark + line.removesuffix("\n") for line in lines]
    return [*prefixed, "\\ No newline at end of file"] if lines and not lines[-1].endswith("\n") else prefixed
