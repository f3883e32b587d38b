"""Secrets in tables: beside their name in a row, under it in a column, or in the last field of a `.pgpass` line."""

from wardn.guards.clues import Clue, Finding, Layout, Pattern, Reading
from wardn.guards.secrets.judging import Form, named_secret
from wardn.guards.secrets.lines import LINE_NUMBER, Lines
from wardn.guards.secrets.names import COMMON_ENDING, kind_of_name, name_ending
from wardn.guards.secrets.values import is_example_password, is_opaque, mixes_letters_and_digits

_BAR = r"(?:\||\xe2\x94[\x82\x83]|\\+u250[23])"
_TAB = r"(?:\t|\\+t)"
_QUOTE = r'(?:\\*"|\\+u0022)?'
_NAME_THEN_CELL = rf"{COMMON_ENDING}(?:{_QUOTE}|\*\*)(?:[,;]{_QUOTE}[A-Za-z]|  |{_TAB}| ?{_BAR})"
_NAME_ENDS_ROW = rf"{COMMON_ENDING}{_QUOTE} ?(?:[\r\n]|\\+[nr])"
# Matched against reversed text: that name, a separator, and the end of another cell.
_AFTER_A_CELL = Pattern(
    r"(?:[\r\n]|[nr]\\++) ?(?:(?:\"|2200u)\\*+)?(?i:yek )?\w+?"
    r"(?:(?:(?:\"|2200u)\\*+)?[,;][\w\"]|(?:\t|t\\++|  ++)\w(?!\\)| *+(?:\||[\x82\x83]\x94\xe2|[23]052u\\))"
)
_IS_NO_OPERATOR = Pattern(r"(?>[ \t]|\\+t)*+(?![=:|/#-][ =|/]|\*[a-z]+\.|(?:string|None|null|undefined)\b|\[\])")

_LINE_NUMBER = Pattern(LINE_NUMBER)
# Each separator, with what matches a cell up to the next one. The first that a header holds is the table's.
_CELLS = tuple(
    (Pattern(separator), Pattern(rf'[ ]*+(?:\\*"((?:[^"\\]|""|\\++(?!"))*+)\\*"|(.*?))[ ]*?(?:{separator}|\Z)'))
    for separator in (_BAR, rf"{_TAB}+", "  +", ",", ";")
)
_HEADING = Pattern(r"(?:#|[A-Za-z_][A-Za-z0-9_. -]{0,40})?")
_RULE = Pattern(r"(?:[-=+|: \t]|\xe2[\x94\x95].|\\+u25..)++")
_LONGEST_HEADER, _LONGEST_ROW = 1024, 65536

# The usual ports or the usual user, since a trigger for any port would slow the scan by a fifth.
_PGPASS_START = r"(?:432|:543[0-9]+|:6543|:2506[01]|:26257|:\*):[\w*-]+:[\w*.@-]+:|:postgres:"
_PGPASS = Pattern(r"(?:\A|(?<=[\s\"':>\x92])|(?<=\\[nt]))(?:[\w./\\-]+|\*):(?:[0-9]{4,5}|\*):[\w*-]+:[\w*.@-]+:\Z")
_PGPASS_PASSWORD = Pattern(r"(?:[^\s:\"'\\]|\\+:){4,}+(?=[ ]*(?:[\r\n\"']|\\+[nr\"u]|\Z))")


def _table(text: bytes, at: int, floor: int) -> Reading:
    at -= 1  # the trigger may end with the line's break
    lines = Lines(text, at - (text[at - 1 : at] == b"\\"), max(floor, at - _LONGEST_HEADER))
    rows = lines.downwards(lines.start)
    start, end = next(rows, (at, at))
    shape = _shape(text, start, end) if end - start <= _LONGEST_HEADER else None
    if shape is None:
        return Reading([], end)
    header = _cells(shape, text, start, end)
    titles = [text[start:end] for start, end in header]
    names = {column: name for column, title in enumerate(titles) if (name := _telling(title))}
    beside = [_secret(name, text, header[column + 1], True) for column, name in names.items() if titles[column + 1 :]]
    if any(beside) or not names or not all(map(_HEADING.fullmatch, titles)):
        return Reading([each for each in beside if each], end)
    found: list[Finding | None] = []
    first_column = next(column for column, title in enumerate(titles) if title)
    for start, row_end in rows:
        if _RULE.fullmatch(text, _content(text, start, row_end), row_end):
            continue
        cells = _cells(shape, text, start, row_end) if row_end - start <= _LONGEST_ROW else []
        if len(cells) < 2 or len(cells) > len(header):
            break
        # A name in the first column may as well head a list of names and values.
        if first_column in names and (name := _telling(text[slice(*cells[first_column])])):
            break
        for column, name in names.items():
            is_doubtful = column == first_column or len(cells) < len(header)
            found.append(_secret(name, text, cells[min(column, len(cells) - 1)], is_doubtful))
        if first_column not in names or any(found[-len(names) :]):
            end = row_end
        else:
            break
    return Reading([each for each in found if each], end)


def _content(text: bytes, start: int, end: int) -> int:
    number = _LINE_NUMBER.match(text, start, end)
    return number.end() if number and text[start : start + 1] == b" " and b"|" not in number[0] else start


def _shape(text: bytes, start: int, end: int) -> Pattern | None:
    line = text[_content(text, start, end) : end].strip()
    return next((cell for separator, cell in _CELLS if separator.search(line)), None)


def _cells(shape: Pattern, text: bytes, start: int, end: int) -> list[tuple[int, int]]:
    cells = shape.finditer(text, _content(text, start, end), end)
    return [cell.span(cell.lastindex or 0) for cell in cells if cell.start() < end]


def _telling(title: bytes) -> bytes:
    name = name_ending(title.strip(b"*`"))
    return name if title.count(b" ") < 3 and kind_of_name(name) else b""


def _secret(name: bytes, text: bytes, cell: tuple[int, int], is_doubtful: bool) -> Finding | None:
    value = text[slice(*cell)]
    if is_doubtful and (value.endswith(b",") or not (is_opaque(value) or mixes_letters_and_digits(value))):
        return None
    found = named_secret(name, value, Form.LINE)
    return found and found.moved(cell[0])


def _pgpass(text: bytes, at: int) -> Finding | None:
    password = _PGPASS_PASSWORD.match(text, at)
    if not password or is_example_password(password[0]) or not _PGPASS.search(text, 0, at):
        return None
    return Finding(*password.span(), "password")


CLUES = (Clue(_PGPASS_START, _pgpass),)
LAYOUTS = (Layout(_NAME_THEN_CELL, _table, _IS_NO_OPERATOR), Layout(_NAME_ENDS_ROW, _table, lead=_AFTER_A_CELL))
