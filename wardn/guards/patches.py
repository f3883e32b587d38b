"""The files that a patch touches, so that path rules can judge it."""

import codecs
import re

_ENVELOPE = ("*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:")
_GIT_MOVES = ("rename from ", "rename to ", "copy from ", "copy to ")
_HUNK = re.compile(r"@@ -\d{1,12}(?:,(\d{1,12}))? \+\d{1,12}(?:,(\d{1,12}))? @@")
_QUOTED = re.compile(r'"(?>[^"\\]|\\.)*+"')
_TIMESTAMP = re.compile(r" \d{4}-\d\d-\d\d \d\d:\d\d:\d\d[\d.]{0,12}(?: [-+]\d{4})?$")


def patch_targets(text: str) -> list[str]:
    """Every path that a Codex `apply_patch` envelope or a unified diff adds, changes, moves or deletes, in order."""
    lines = [line.removesuffix("\r") for line in text.removeprefix("\ufeff").split("\n")]
    targets = _envelope_targets(lines)
    # Inside an envelope, "--- x" is the removed line "-- x", not a header.
    if not targets or next((line.strip() for line in lines if line.strip()), "") != "*** Begin Patch":
        targets += _diff_targets(lines)
    return [path for path in dict.fromkeys(targets) if path and path != "/dev/null"]


def _envelope_targets(lines: list[str]) -> list[str]:
    # Codex trims a header line before it reads it.
    return [line.partition(":")[2].strip() for line in lines if line.lstrip().startswith(_ENVELOPE)]


def _diff_targets(lines: list[str]) -> list[str]:
    targets: list[str] = []
    old = new = 0  # lines that the current hunk still holds
    for line, following, third in zip(lines, [*lines[1:], ""], [*lines[2:], "", ""], strict=False):
        pair = line.startswith("--- ") and following.startswith("+++ ")
        # Models miscount hunks and lenient tools recount them, so a whole header counts even inside a hunk.
        if pair and (third.startswith("@@") or (old <= 0 and new <= 0)):
            targets += _without_prefixes(_header_path(line[4:]), _header_path(following[4:]))
            old = new = 0
        elif line.startswith("*** ") and following.startswith("--- ") and third.startswith("****"):  # a context diff
            targets += _without_prefixes(_header_path(line[4:]), _header_path(following[4:]))
        elif hunk := _HUNK.match(line):
            old, new = int(hunk[1] or 1), int(hunk[2] or 1)
        elif line.startswith("diff --git "):
            targets += _git_header_paths(line.removeprefix("diff --git "))
            old = new = 0
        elif line.startswith(_GIT_MOVES):
            targets.append(_header_path(line.split(" ", 2)[2]))
        elif line.startswith("Index: "):
            targets.append(_header_path(line.removeprefix("Index: ")))
        elif line.startswith("+++ ") and new <= 0 and not targets:
            targets += _without_prefixes("/dev/null", _header_path(line[4:]))
        else:
            old -= not line.startswith(("+", "\\"))
            new -= not line.startswith(("-", "\\"))
    return targets


def _header_path(field: str) -> str:
    if quoted := _QUOTED.match(field):
        # Git writes unusual names as C strings, with each byte beyond ASCII in octal.
        escaped = re.sub(r'\\([0-3][0-7]{2}|[abfnrtv"\\])|\\', _known_escape, quoted[0][1:-1])
        return codecs.escape_decode(escaped.encode(errors="replace"))[0].decode(errors="replace")
    return _TIMESTAMP.sub("", field.partition("\t")[0].strip())


def _known_escape(match: re.Match[str]) -> str:
    return match[0] if match[1] else "\\\\"


def _git_header_paths(field: str) -> list[str]:
    """The names in `diff --git OLD NEW`: the only place where a binary, empty or mode-only change names its file."""
    if quoted := _QUOTED.match(field):
        old, new = quoted[0], field[quoted.end() + 1 :]
    else:
        middle = len(field) // 2
        old, new = field[:middle], field[middle + 1 :]
        if old[2:] != new[2:]:
            return []  # a rename or copy, whose own lines name both files without ambiguity
    return _without_prefixes(_header_path(old), _header_path(new))


def _without_prefixes(old: str, new: str) -> list[str]:
    if (old.startswith("a/") or old == "/dev/null") and (new.startswith("b/") or new == "/dev/null"):
        return [old.removeprefix("a/"), new.removeprefix("b/")]
    return [old, new]
