"""Secrets in tables: beside their name in a row, or under it in a column."""

from collections.abc import Iterator
from itertools import islice

from wardn.guards.clues import Finding, Layout, Pattern, Reading, bytes_in
from wardn.guards.secrets.dumps import tuples_under
from wardn.guards.secrets.frames import MOST_MISFITS, Span, frame
from wardn.guards.secrets.judging import Form, named_secret
from wardn.guards.secrets.lines import LINE_NUMBER, Lines
from wardn.guards.secrets.names import COMMON_ENDING, kind_of_name, telling_name
from wardn.guards.secrets.values import (
    is_opaque,
    looks_generated,
    mixes_letters_and_digits,
)
from wardn.guards.work import LOOK, Work

_BAR = r"(?:\||\xe2\x94[\x82\x83\x86]|\\+u250[236])"
_TAB = r"(?:\t|\\+t)"
_QUOTE = r'(?:\\*"|\\+u0022)?'
_NAME_THEN_CELL = rf"{COMMON_ENDING}(?:{_QUOTE}|\*\*)(?:[,;]{_QUOTE}[A-Za-z]|  |{_TAB}| ?{_BAR})"
_NAME_THEN_ROW_END = rf"{COMMON_ENDING}{_QUOTE}(?:[,;] [\\\"\w][\\\"\w,; ]*| [\w. ]*\\*)?(?:[\r\n]|\\+[nr])"
# Matched against reversed text: that name, a separator, and the end of another cell.
_AFTER_A_CELL = Pattern(
    r"(?:[\r\n]|[nr]\\++) ?(?:(?:\"|2200u)\\*+)?(?i:yek )?\w+?"
    r"(?:(?:(?:\"|2200u)\\*+)?[,;][\w\")\x80-\xbf]|(?:\t|t\\++|  ++)\w(?!\\)"
    r"| *+(?:\||[\x82\x83\x86]\x94\xe2|[236]052u\\))"
)
# With a space after each comma, a header looks like a list in code, so the whole line must be titles.
_TITLES_BACKWARDS = (
    r"(?:[\r\n]|[nr]\\++)(?:(?:\"|2200u)\\*+)?\w+?(?:(?:(?:\"|2200u)\\*+)? [,;](?:(?:\"|2200u)\\*+)?\w+?){1,40}"
    r"(?:\n|n\\|\"|2200u|\Z)"
)
_ALONE_BACKWARDS = r"(?:[\r\n]|[nr]\\++)(?: \w{3,40} *+|\w{3,40}? {0,2}+)(?:\n|n\\|\"|2200u|\Z)"
_IS_NO_OPERATOR = Pattern(r"(?>[ \t]|\\+t)*+(?![=:|/#-][ =|/]|\*[a-z]+\.|(?:string|None|null|undefined)\b|\[\])")
# Single spaces may part a data frame's titles. Then the next line must have an index, a long word or a missing value.
_WORDS_BACKWARDS = r"(?:[\r\n]|[nr]\\++)\\*+ *+[\w.]++ [\w. ]*+(?:(?<![0-9])[\n\"\t\x92]|(?<=[^0-9][nt])\\|(?<=u)\\|\Z)"
_FRAME_ROW = (
    rf"(?:\n|\\+n)?{LINE_NUMBER}(?:(?:[\w ]*+(?:\r?\n|(?:\\+r)?\\+n){LINE_NUMBER})? *+[0-9][0-9:-]*+ "
    r"|(?>[^\n\\ ]++| ++|\\++(?!n).){0,2000}?"
    r"(?:(?![a-z_]{12})(?>[\w+/=.-]|\\++[/u]){20}|(?<=  )(?:NaN|None|\S{1,9}NA)))"
)

_LINE_NUMBER = Pattern(LINE_NUMBER)
_UNQUOTED = r"((?>[^\s\\|,;\xe2]++|.)*?)"  # up to a separator, in leaps over what starts none
# Each separator, with what matches a cell up to the next one. The first that a header holds is the table's.
_CELLS = tuple(
    (Pattern(separator), Pattern(rf'[ ]*+(?:\\*"((?>[^"\\]|""|\\++(?!"))*+)\\*"|{_UNQUOTED})[ ]*?(?:{separator}|\Z)'))
    for separator in (_BAR, rf"{_TAB}+", "  +", ",", ";")
)
_, _TABBED, _SPACED, *_CSV = (cell for _, cell in _CELLS)
# Several tabs may line a column up, but in an export each one ends a cell.
_ONE_TAB = Pattern(rf'[ ]*+(?:\\*"([^"\\]*+)\\*"|{_UNQUOTED})[ ]*?(?:{_TAB}|\Z)')
_SEPARATORS = {cell: separator for separator, cell in _CELLS} | {_TABBED: Pattern(_TAB)}
_LETTER = r"(?:[A-Za-z_\x80-\xff]|\\+u(?!00[0-7])[0-9a-fA-F]{4})"  # of any script
_HEADING = Pattern(rf"(?:#|{_LETTER}(?:{_LETTER}|[0-9. -]){{0,40}}(?: \([\w%$]{{1,8}}\))?)?")
_TITLE_WORDS = Pattern(rf" *+(?>(?>{_LETTER}|[0-9.:#-])++ *+)++\\*")  # a frame that is wrapped ends in a backslash
_BOM = Pattern(r"\xef\xbb\xbf|\\+u(?:feff|FEFF)")
_NOTHING = Pattern(r"(?i)(?:null|none|nan|\\+N)?")
_OPEN_QUOTE = Pattern(r'(?:\A|[,;])\\*"(?>[^"]|"\\*")*+\Z')
_RULE = Pattern(r"(?>[-=+|: \t]|\xe2[\x94\x95].|\\+u25..)++")
_CLOSES_CELL = Pattern(r'(?>[^"]++|"\\*")*+"(?:[,;\r\n]|\\+[nr]|\Z)')
_LONGEST_HEADER, _LONGEST_ROW = 4096, 65536


def _table(text: bytes, at: int, floor: int, work: Work) -> Reading:
    """The trigger's line is either a row that holds a name and its value, or the header of the rows below."""
    at -= 1  # the trigger may end with the line's break
    lines = Lines(text, at - (text[at - 1 : at] == b"\\"), max(floor, at - _LONGEST_HEADER), work)
    rows = lines.downwards(lines.start)
    start, end = next(rows, (at, at))
    if end - start > _LONGEST_HEADER:
        return Reading([], end)
    shape = _shape(text, start, end)
    if shape is not None:
        found, done = _in_cells(text, rows, shape, start, end, work)
    else:
        title = text[_content(text, start, end) : end].strip(b' \\"')
        name = _telling(title) if _HEADING.fullmatch(title) else b""
        found, done = _only_column(text, rows, name, end, work) if name else ([], end)
    is_pair = found and found[0].start < end
    if shape in (None, _SPACED) and not is_pair and _TITLE_WORDS.fullmatch(text, _content(text, start, end), end):
        more, last = frame(text, (start, end), islice(lines.downwards(start), 1, None), work)
        found, done = [*dict.fromkeys(found + more)], max(done, last)
    return Reading(found, done)


def _in_cells(text: bytes, rows: Iterator[Span], shape: Pattern, start: int, end: int, work: Work) -> Reading:
    cells = _cells(shape, text, start, end)
    work.spend(2 * LOOK + 5 * len(cells))
    titles = [text[start:end] for start, end in cells]
    names = {column: name for column, title in enumerate(titles) if (name := _telling(title))}
    pairs = [(name, cells[column + 1]) for column, name in names.items() if column + 1 < len(cells)]
    beside = [found for name, cell in pairs if (found := _secret(name, text, cell, None))]
    is_header = bool(names) and all(map(_HEADING.fullmatch, titles))
    if is_header and not beside and (tuples := tuples_under(titles, text, end, work)) and tuples.findings:
        return tuples
    if is_header and (not beside or (shape in _CSV and len(cells) > 2)):
        below, last = _columns(text, rows, shape, titles, names, work)
        return Reading(below, max(end, last))
    return Reading(beside, end)


def _only_column(text: bytes, rows: Iterator[Span], name: bytes, done: int, work: Work) -> Reading:
    """Under a name on a line of its own, as under a heading, only generated words count."""
    found: list[Finding] = []
    for start, end in rows:
        work.spend(LOOK if end - start >= 8 else 2)
        content = _content(text, start, end)
        value = text[content:end].strip(b' \\"')
        at = text.find(value, content, end)
        if (
            b" " not in value
            and looks_generated(value)
            and (secret := _secret(name, text, (at, at + len(value)), None))
        ):
            found.append(secret)
        elif start == end or not (_NOTHING.fullmatch(value) or _RULE.fullmatch(value)):
            break
        else:
            work.pass_row(end - start, 0)
        done = end
    return Reading(found, done)


def _whole_rows(text: bytes, lines: Iterator[Span]) -> Iterator[Span]:
    """A quoted cell of a CSV file may hold line breaks."""
    for start, end in lines:
        is_open = end - start < _LONGEST_ROW and text.count(b'"', start, end) % 2 == 1
        if is_open and _OPEN_QUOTE.search(text[start:end]) and _CLOSES_CELL.match(text, end, start + _LONGEST_ROW):
            while is_open and (line := next(lines, None)):
                end, is_open = line[1], text.count(b'"', *line) % 2 == 0
        yield start, end


def _columns(
    text: bytes, rows: Iterator[Span], shape: Pattern, titles: list[bytes], names: dict[int, bytes], work: Work
) -> Reading:
    """The secrets under the `names` of a header, down to an empty line or a few that are no rows."""
    first = next(column for column, title in enumerate(titles) if title)
    may_be_list = first in names and shape not in _CSV  # of names and values, or a struct's fields
    found: list[Finding] = []
    harmless: set[tuple[object, ...]] = set()  # most rows of a long table repeat what an earlier one had under `names`
    split, done, misfits, is_ruled = _SEPARATORS[shape].split, 0, 0, False
    for start, end in _whole_rows(text, rows) if shape in _CSV else rows:
        parts = split(text[start:end]) if end - start <= _LONGEST_ROW else []
        telling = tuple([parts[column] for column in names]) if 0 <= len(parts) - len(titles) <= 1 else ()
        if (len(parts), telling) in harmless:
            work.pass_over((end - start) // 4)
            done, misfits = end, 0
            continue
        content = _content(text, start, end)
        if content == end or misfits == MOST_MISFITS:
            break
        if end - start <= _LONGEST_ROW and _RULE.fullmatch(text, content, end):
            is_ruled = is_ruled or not done
            continue
        cells = _cells(shape, text, start, end) if end - start <= _LONGEST_ROW else []
        if shape is _TABBED and len(cells) < len(parts) == len(titles):
            cells = _cells(_ONE_TAB, text, start, end)
        if len(cells) + 1 == len(parts) == len(titles) and not parts[-1]:
            cells.append((end, end))
        work.spend(5 + len(cells) + (end - start) // 32 + (LOOK - 2) * len(names))
        if not 2 <= len(cells) <= len(titles):
            if shape is _SPACED and len(cells) == 1 and not may_be_list and b" " not in text[slice(*cells[0])]:
                work.pass_row(end - start, 0)  # its other cells are empty
            else:
                misfits += 1
            continue
        is_csv = shape in _CSV and text[cells[1][0] - 1] != ord(" ")  # with spaces, it may be code
        form: Form | None = None if may_be_list or len(cells) != len(titles) else "setting" if is_csv else "line"
        under = [(name, cells[min(column, len(cells) - 1)]) for column, name in names.items()]
        in_row = [_secret(name, text, cell, form) for name, cell in under]
        if not any(in_row):
            if may_be_list and not is_ruled and not _NOTHING.fullmatch(text, *cells[min(first, len(cells) - 1)]):
                break
            if telling and len(cells) == len(titles) and _splits_alike(text, telling, under):
                harmless.add((len(parts), telling))
        work.pass_row(end - start, bytes_in(in_row))
        found += filter(None, in_row)
        done, misfits = end, 0
    return Reading(found, done)


def _splits_alike(text: bytes, parts: tuple[bytes, ...], under: list[tuple[bytes, Span]]) -> bool:
    """Whether a plain split, which knows nothing of quotes, has found the true cells."""
    return all(part.strip(b' \\"') == text[slice(*cell)] for part, (_, cell) in zip(parts, under, strict=True))


def _content(text: bytes, start: int, end: int) -> int:
    if mark := _BOM.match(text, start, end):
        return mark.end()
    number = _LINE_NUMBER.match(text, start, end)
    return number.end() if number and text[start : start + 1] == b" " and b"|" not in number[0] else start


def _shape(text: bytes, start: int, end: int) -> Pattern | None:
    line = text[_content(text, start, end) : end].strip()
    return next((cell for separator, cell in _CELLS if separator.search(line)), None)


def _cells(shape: Pattern, text: bytes, start: int, end: int) -> list[Span]:
    cells = shape.finditer(text, _content(text, start, end), end)
    return [cell.span(cell.lastindex or 0) for cell in cells if cell.start() < end]


def _telling(title: bytes) -> bytes:
    return telling_name(title.strip(b"*`")) if title.count(b" ") < 3 else b""


def _secret(name: bytes, text: bytes, cell: Span, form: Form | None) -> Finding | None:
    """Without a `form`, it is doubtful that the name is the cell's, so a plain word is no secret."""
    value = text[slice(*cell)]
    if not form and (value.endswith(b",") or not (is_opaque(value) or mixes_letters_and_digits(value))):
        return None
    if form == "setting" and not mixes_letters_and_digits(value) and kind_of_name(name) == "token":
        form = "line"  # a column of tokens is as often one of words
    found = named_secret(name, value, form or "line")
    return found and found.moved(cell[0])


BEFORE_CELL = Layout(_NAME_THEN_CELL, _table, _IS_NO_OPERATOR)
HEADS_FRAME = Layout(_NAME_THEN_ROW_END, _table, Pattern(_FRAME_ROW), Pattern(_WORDS_BACKWARDS))
IN_LAST_CELLS = Layout(
    _NAME_THEN_ROW_END, _table, lead=Pattern(f"{_AFTER_A_CELL.source}|{_TITLES_BACKWARDS}|{_ALONE_BACKWARDS}")
)
