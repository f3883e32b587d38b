"""Secrets in HTML tables and definition lists: in the cell after their name, or under it in a column."""

from wardn.guards.clues import GREATER, LESS, SPACE, Finding, Layout, Pattern, Reading
from wardn.guards.secrets.judging import named_secret
from wardn.guards.secrets.names import COMMON_ENDING, telling_name
from wardn.guards.secrets.values import is_opaque, mixes_letters_and_digits
from wardn.guards.work import APART, LOOK, Work

_TAG_END = rf"(?>(?!{GREATER})[^<]){{0,400}}+{GREATER}"
_INLINE = rf"(?>{LESS}(?!\\*/?(?i:t[dhr]|d[dt]|table)\b){_TAG_END}{SPACE}){{0,8}}+"
_PART = Pattern(
    rf"{LESS}(?:(?P<row>(?i:tr))\b|(?P<end>\\*/(?i:table|dl))\b"
    rf"|(?i:t[dh]|d[dt])\b{_TAG_END}{SPACE}{_INLINE}(?P<text>(?>[^<\\\r\n]++|(?!{LESS})\\++(?![nrt]))*+))"
)
_CLOSES_CELL = Pattern(
    rf"(?:(?:b|strong|code|span|em|p|a|label){GREATER}{SPACE}{LESS}\\*/){{0,4}}(?i:t[dh]|dt){GREATER}"
)
_LONGEST_ROW = 8192


def _table(text: bytes, at: int, floor: int, work: Work) -> Reading:
    """Read from the start of the trigger's row to the end of its table."""
    earliest = max(at - _LONGEST_ROW, floor)
    work.spend((at - earliest) // 16)
    done = max((row.start() for row in _PART.finditer(text, earliest, at) if row["row"]), default=earliest)
    found: list[Finding] = []
    columns: dict[int, bytes] = {}
    column, previous, is_first_row, row_start = 0, b"", True, done
    while (part := _PART.search(text, done, done + _LONGEST_ROW)) and not (part["end"] and part.end() > at):
        work.spend(4 + (LOOK if part["text"] else len(part[0]) // 16))
        done = part.end()
        if part["text"] is None:
            is_first_row = done < at
            if columns and (done - row_start >= APART or not found or found[-1].end < done - 4 * APART):
                work.pass_over(done - row_start)
            column, previous, row_start = 0, b"", done
            continue
        value = part["text"].rstrip()
        for name in filter(None, (previous, columns.get(column))):
            if (is_opaque(value) or mixes_letters_and_digits(value)) and (secret := _secret(name, value)):
                found.append(secret.moved(part.start("text")))
                if is_first_row:  # a name beside its value heads no column
                    columns.pop(column - 1, None)
        previous = telling_name(value.rstrip(b": ")) if value.count(b" ") < 3 else b""
        if previous and is_first_row and (column or b"th" in part[0][:10]):
            columns[column] = previous
        column += 1
    return Reading(found, max(done, at))


def _secret(name: bytes, value: bytes) -> Finding | None:
    """Manuals have tables of names too, with types such as `OAuth2` beside them."""
    return named_secret(name, value) if len(value) >= 7 and b" " not in value else None


ENDS_CELL = Layout(rf"{COMMON_ENDING}:?[ \t\r\n\\nrt]*(?:<|u003[cC])\\*/", _table, _CLOSES_CELL)
