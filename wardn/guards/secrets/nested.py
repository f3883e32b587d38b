"""Reading nested data out of a text: JSON, YAML, HCL or a program's literals, also cut short or with line numbers.

The readers never fail. They build dicts and lists of what they understand, whose strings know their place in the text.
"""

from re import Match
from typing import Any

from wardn.guards.clues import Pattern
from wardn.guards.secrets.judging import Form
from wardn.guards.secrets.lines import LINE_NUMBER, QUOTED_TEXT, Lines
from wardn.guards.work import Work

_TOKEN = Pattern(
    rf"(?:{QUOTED_TEXT}|(?P<word>[\w+/.~$-][\w+/.~$@!#%^&*-]*+(?:=+(?=[\s,\]}}]))?))(?P<names> ?(?:[:=]|\\+u003[dD]))?"
    r"|(?P<opens>[{\[(])|(?P<closes>[}\])])|\\++[nrt]?"
)
_BRACE = Pattern(r"[{}]")
_FIELD = Pattern(
    rf"{LINE_NUMBER}(?P<lead>[ \t+-]*+)(?:\\*[\"']?(?P<key>[\w./-]++)\\*[\"']?(?::(?![^ \t\\\r\n])| +=(?= ))[ \t]*)?"
)
_SCALAR = Pattern(rf"{QUOTED_TEXT}|(?P<word>[^\s#](?>[^\s]++|[ ](?![ #]))*+)")
_BLOCK_SCALAR = Pattern(r"(?:\||>|\\+u003[eE])[+-]?[0-9]?")
# Fields that go on for so long, and no deeper than this, are a list of records, and no flood of small ones.
_LONG_DATA, _USUAL_DEPTH = 4096, 32
_WINDOW = 1 << 17  # the most that one regular expression is given, since it holds the GIL


class Placed(str):
    """A string that was read from `start` to `end` of a text. Its own characters are only the first of them."""

    start: int
    end: int
    form: Form


def _placed(text: bytes, start: int, end: int, form: Form) -> Any:
    if form != "quoted" and text[start:end] in (b"true", b"True", b"true,"):
        return True
    value = Placed(text[start : min(end, start + 200)].decode("latin-1"))
    value.start, value.end, value.form = start, end, form
    return value


def _scalar(text: bytes, match: Match[bytes], bare: Form) -> Any:
    return _placed(text, *match.span("word"), bare) if match["word"] else _placed(text, *match.span("text"), "quoted")


def _add(container: Any, key: str | None, value: Any) -> None:
    """Where a key comes again, its values make a list."""
    if isinstance(container, list):
        container.append(value)
    elif key is None:
        if not isinstance(value, str | bool):
            _add(container, "", value)
    elif key not in container:
        container[key] = value
    elif isinstance(container[key], list):
        container[key].append(value)
    else:
        container[key] = [container[key], value]


def bracketed(text: bytes, start: int, work: Work) -> tuple[Any, int]:
    """The mapping or list whose bracket opens at `start`, and where it ends."""
    root: list[Any] = []
    stack: list[Any] = [root]
    key, at, field_start = None, start, start
    while token := _TOKEN.search(text, at, at + _WINDOW):
        work.spend(6 if token["opens"] else 3)
        at = token.end()
        if token["opens"]:
            child: Any = {} if token["opens"] == b"{" else []
            _add(stack[-1], key, child)
            stack.append(child)
        elif token["closes"]:
            stack.pop()
            if len(stack) == 1:
                break
        elif token["names"]:
            key = (token["word"] or token["text"])[-200:].decode("latin-1")
            field_start = token.start()
            continue
        elif token["quote"] or token["word"]:
            is_field = len(stack) > 2 if key else len(stack) > 3 and bool(stack[-1])  # of a record, or of a row
            if is_field and at - start > _LONG_DATA and len(stack) < _USUAL_DEPTH:
                work.pass_over(at - field_start + 4 if key else len(token[0]) + 12)
            _add(stack[-1], key, _scalar(text, token, "code"))
        else:
            continue
        key = None
    return root[0], at


def open_brace(text: bytes, at: int, floor: int, work: Work) -> int | None:
    """The innermost brace after `floor` that is still open at `at`."""
    depth = 0
    work.spend(min(at - floor, 8 * _WINDOW) // 1000)
    for brace in _BRACE.finditer(text[max(floor, at - 8 * _WINDOW) : at][::-1]):
        work.spend(1)
        depth += 1 if brace[0] == b"}" else -1
        if depth < 0:
            return at - brace.end()
    return None


def indented(text: bytes, at: int, floor: int, work: Work, *, with_siblings: bool) -> tuple[Any, int]:
    """The field on the line that holds `at`, alone or with the rest of its mapping, and where that ends."""
    lines = Lines(text, at, floor, work)
    first = _FIELD.match(text, lines.start, lines.start + 400)
    if not first or not first["key"] or at > first.end() + 100:
        return {}, at
    start, column = first.start(), len(first["lead"])
    if with_siblings and not _starts_item(first):
        for line_start, line_end in lines.upwards():
            field = _FIELD.match(text, line_start, line_end)
            assert field
            if _is_blank(text, field, line_end):
                continue
            if _is_outside(field, column):
                break
            if field["key"] and len(field["lead"]) == column:
                start = line_start
                if _starts_item(field):
                    break
    return _mapping(text, lines, start, column, with_siblings)


def _is_blank(text: bytes, field: Match[bytes], line_end: int) -> bool:
    """Whether the line is empty or a comment."""
    return b"---" not in field["lead"] and (field.end("lead") == line_end or text.startswith(b"#", field.end("lead")))


def _is_outside(field: Match[bytes], column: int) -> bool:
    """Whether the line is no part of a mapping whose keys start at `column`."""
    depth, is_field = len(field["lead"]), field["key"] or _starts_item(field)
    return depth < column or (depth == column and not is_field) or field["lead"].startswith(b"---")


def _starts_item(field: Match[bytes]) -> bool:
    return field["lead"].endswith(b"- ")


def _mapping(text: bytes, lines: Lines, start: int, column: int, with_siblings: bool) -> tuple[Any, int]:
    """Read lines from `start` on. `done` is where the last value ended, and `block` a value of many lines, if open."""
    root: dict[str, Any] = {}
    stack: list[list[Any]] = [[column, root, None]]  # each open mapping: its column, itself and its latest key
    done, block, block_column, has_items = start, None, 0, False
    for line_start, line_end in lines.downwards(start):
        field = _FIELD.match(text, line_start, line_end)
        assert field
        depth, is_item = len(field["lead"]), _starts_item(field)
        if line_end <= done:
            continue
        if block is not None and depth > block_column and field.end("lead") < line_end:
            block.start, block.end, done = block.start or field.end("lead"), line_end, line_end
            continue
        if _is_blank(text, field, line_end):
            continue
        is_sibling = depth == column and line_start > start
        if _is_outside(field, column) or (is_sibling and (is_item or not with_siblings)):
            break
        lines.work.spend(4)
        has_items |= is_item
        if field["key"] and line_start - start > _LONG_DATA and (has_items or len(stack) > 2):
            lines.work.pass_over(line_end - line_start)
        block, done = None, line_end
        if not field["key"] and not is_item:  # a value on the line after its key
            _, mapping, key = stack[-1]
            scalar = _SCALAR.match(text, field.end(), min(line_end, field.end() + _WINDOW))
            if scalar and key not in mapping:
                _add(mapping, key, [_scalar(text, scalar, "line")])
            continue
        while len(stack) > 1 and stack[-1][0] >= depth + (not is_item):
            stack.pop()
        if field["key"]:
            if stack[-1][0] < depth:
                child: dict[str, Any] = {}
                _add(stack[-1][1], stack[-1][2], child)
                stack.append([depth, child, None])
            stack[-1][2] = field["key"].decode()
        _, mapping, key = stack[-1]
        if text.startswith((b"{", b"["), field.end(), line_end):
            value, end = bracketed(text, field.end(), lines.work)
            done = max(done, end)
        elif _BLOCK_SCALAR.fullmatch(text, field.end(), line_end):
            value = block = _placed(text, 0, 0, "quoted")
            block_column = depth
        elif scalar := _SCALAR.match(text, field.end(), min(line_end, field.end() + 8 * _WINDOW)):
            value = _scalar(text, scalar, "line")
        else:
            continue
        _add(mapping, key, value if field["key"] else [value])
    return root, done
