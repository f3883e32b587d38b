"""Secrets in printed data frames, and in other tables whose columns only spaces part, lined up or not."""

from collections.abc import Iterable
from itertools import pairwise

from wardn.guards.clues import Finding, Pattern, Reading, bytes_in
from wardn.guards.secrets.judging import named_secret
from wardn.guards.secrets.lines import LINE_NUMBER
from wardn.guards.secrets.names import is_harmless, telling_name
from wardn.guards.secrets.values import is_opaque
from wardn.guards.work import LOOK, Work

Span = tuple[int, int]

MOST_MISFITS = 3  # so many lines that are no rows end a table
_WORD = Pattern(r"[^ ]++")
_NUMBERED = Pattern(rf"(?:(?= ){LINE_NUMBER})?")
_INDEX = Pattern(r"[0-9][0-9:-]*+\Z|\.\.")
_MISSING = Pattern("NaN|None|<NA>")
# Letters and digits, but no mail address. A missing value matches too, so that no worse guess is taken.
_SHORT_VALUE = Pattern(rf"{_MISSING.source}|(?![\w.+-]++@[\w-]++\.[a-z])(?=[^A-Za-z]*+[A-Za-z])[^0-9]*+[0-9].*")
_SENTENCE = Pattern(r"(?i)(?<![^ ])(?:the|your|this|that|is|are|of|for|and|with) [^ ]")
_SETTING = Pattern(r"([\w.-]++)=[^=]")  # with a telling name of its own, it is read as a setting and not as a cell
_LONGEST_ROW = 4096


def frame(text: bytes, header: Span, rows: Iterable[Span], work: Work) -> Reading:
    """A cell may be empty or hold spaces, and an index has no title, so a word's column is only a guess."""
    titles = _words(text, header[0], header[0] + len(text[slice(*header)].rstrip(b"\\")))
    work.spend(3 * LOOK + 4 * len(titles))
    is_indented = bool(titles) and text[titles[0][0] - 1 : titles[0][0]] == b" "
    names = {at: name for at, (_, end) in enumerate(titles) if (name := telling_name(text[titles[0][0] : end]))}
    next_words = ((at, text[one[1] : two[1]]) for at, (one, two) in enumerate(pairwise(titles)))
    # Such as `SECRET NAME`. Over rows with an index, it is two titles.
    about = {at for at, word in next_words if word.count(b" ") == 1 and is_harmless(word)}
    if _SENTENCE.search(text, *header) or (len(titles) < 2 and not is_indented):
        names = {}
    found: list[Finding] = []
    done, misfits = header[1], 0
    for start, end in rows if names else ():
        if misfits == MOST_MISFITS or not (words := _words(text, start, min(end, start + _LONGEST_ROW))):
            break
        work.spend(2 * LOOK * len(names) + 2 * len(words))
        has_index, known, shift = _INDEX.match(text, *words[0]), len(found), start - header[0]
        if text[slice(*words[0])] == text[slice(*titles[0])]:  # such as lines of imports
            break
        # A name that comes first may start a list of fields, but those are not set flush right.
        fits = has_index or _MISSING.search(text, start, end) or (0 <= len(words) - len(titles) <= 1 and 0 not in names)
        fits = fits or (is_indented and any(word[1] == titles[min(names)][1] + shift for word in words))
        for column, name in names.items():
            if has_index or is_indented or column not in about:
                edges = titles[column][0] + shift, titles[column][1] + shift
                found += _under(text, name, words, _guesses(words, edges, column, len(titles)), bool(fits))
        if fits or len(found) > known:
            work.pass_row(end - start, bytes_in(found[known:]))
            done, misfits = end, 0
        else:
            misfits += 1
    return Reading(found, done)


def _guesses(words: list[Span], title: Span, column: int, columns: int) -> list[Span]:
    """The words that may be in a column: those in line with its title, and those counted from the right and left."""
    in_line = [word for word in words if word[1] == title[1] or word[0] == title[0]]
    extra = len(words) - columns
    return [*in_line, words[column + extra], words[column + min(extra, 1)]] if extra >= 0 else in_line


def _under(text: bytes, name: bytes, words: list[Span], guesses: list[Span], is_row: bool) -> list[Finding]:
    """Unless all guesses agree, any long generated word counts. A shorter one must be the best guess that could be."""
    is_certain = len(guesses) == 3 and len(set(guesses)) == 1
    chosen = [word for word in (guesses[:1] if is_certain else words) if is_opaque(text[slice(*word)])]
    if not chosen and is_row:
        chosen = [word for word in guesses if _SHORT_VALUE.fullmatch(text, *word)][:1]
    chosen = [word for word in chosen if not ((pair := _SETTING.match(text, *word)) and telling_name(pair[1]))]
    return [found.moved(start) for start, end in chosen if (found := named_secret(name, text[start:end], "line"))]


def _words(text: bytes, start: int, end: int) -> list[Span]:
    number = _NUMBERED.match(text, start, end)
    return [word.span() for word in _WORD.finditer(text, number.end() if number else start, end)]
