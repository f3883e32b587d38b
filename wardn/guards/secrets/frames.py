"""Secrets in printed data frames, and in other tables whose columns only spaces part, lined up or not."""

from collections.abc import Iterable

from wardn.guards.clues import Finding, Pattern, Reading, bytes_in
from wardn.guards.secrets.judging import named_secret
from wardn.guards.secrets.lines import LINE_NUMBER
from wardn.guards.secrets.names import is_harmless, telling_name
from wardn.guards.secrets.values import is_opaque, mixes_letters_and_digits
from wardn.guards.work import LOOK, Work

MOST_MISFITS = 3  # so many lines that are no rows end a table
_WORD = Pattern(r"[^ ]++")
_NUMBERED = Pattern(rf"(?:(?= ){LINE_NUMBER})?")
_INDEX = Pattern(r"[0-9][0-9:-]*+\Z|\.\.")
_SENTENCE = Pattern(r"(?i)(?<![^ ])(?:the|your|this|that|is|are|of|for|and|with) [^ ]")
_LONGEST_ROW = 4096


def frame(text: bytes, header: tuple[int, int], rows: Iterable[tuple[int, int]], work: Work) -> Reading:
    """A cell may be empty or hold spaces, and an index has no title. So each word that could be under a name is."""
    titles = _words(text, header[0], header[0] + len(text[slice(*header)].rstrip(b"\\")))
    is_indented = bool(titles) and text[titles[0][0] - 1 : titles[0][0]] == b" "
    names: dict[int, bytes] = {}
    for column, (_, end) in enumerate(titles):
        following = text[end : titles[column + 1][1]] if column + 1 < len(titles) else b""
        is_longer_title = following[1:2] != b" " and is_harmless(following) and not is_indented  # SECRET NAME
        if (name := telling_name(text[titles[0][0] : end])) and not is_longer_title:
            names[column] = name
    found: list[Finding] = []
    done, misfits = header[1], 0
    for start, end in rows if names and not _SENTENCE.search(text, *header) else ():
        if misfits == MOST_MISFITS or not (words := _words(text, start, min(end, start + _LONGEST_ROW))):
            break
        work.spend(LOOK * len(names) + 2 * len(words))
        extra, shift, known = len(words) - len(titles), start - header[0], len(found)
        has_index = _INDEX.match(text, *words[0])
        fits = has_index or (extra in (0, 1) and 0 not in names)  # a name that comes first may start a list of fields
        for column, name in names.items():
            left, right = (edge + shift for edge in titles[column])
            in_line = [word for word in words if word[0] == left or word[1] == right]
            # From the right and from the left. A word more than there are titles is the index.
            counted = [words[at] for at in sorted({column + extra, column + min(extra, 1)})] if extra >= 0 else []
            likely = sorted({*in_line, *(counted if has_index or not in_line else ())}) if fits else []
            secrets = _secrets(text, name, [word for word in likely if mixes_letters_and_digits(text[slice(*word)])])
            if not secrets and not (in_line and in_line == counted):
                unplaced = words if has_index or extra < 3 else []
                secrets = _secrets(text, name, [word for word in unplaced if is_opaque(text[slice(*word)])])
            found += secrets
        if fits or len(found) > known:
            work.pass_row(end - start, bytes_in(found[known:]))
            done, misfits = end, 0
        else:
            misfits += 1
    return Reading(found, done)


def _words(text: bytes, start: int, end: int) -> list[tuple[int, int]]:
    number = _NUMBERED.match(text, start, end)
    return [word.span() for word in _WORD.finditer(text, number.end() if number else start, end)]


def _secrets(text: bytes, name: bytes, words: list[tuple[int, int]]) -> list[Finding]:
    return [found.moved(start) for start, end in words if (found := named_secret(name, text[start:end], "line"))]
