"""Secrets in a database's rows: in a dump, where `INSERT` or `COPY` names the columns, or printed as Python tuples."""

from functools import lru_cache

from wardn.guards.clues import SPACE, Finding, Layout, Pattern, Reading, bytes_in
from wardn.guards.secrets.lines import Lines
from wardn.guards.secrets.names import COMMON_ENDING, telling_name
from wardn.guards.secrets.pairs import Name, secret_under
from wardn.guards.work import LOOK, Work

_LONGEST_LIST, _LONGEST_VALUE = 4096, 1 << 17
_APOSTROPHE = r"(?:'|\\+u0027)"
_OPENS_ROW = Pattern(rf"{SPACE},?{SPACE}\(")
# A string, or anything else with at most one level of brackets, up to the comma or bracket that ends it.
_VALUE = Pattern(
    rf"{SPACE}(?:[EN]?{_APOSTROPHE}(?P<text>(?>[^'\\]++|{_APOSTROPHE}{{2}}|(?!{_APOSTROPHE})\\++'?)*+){_APOSTROPHE})?"
    r"(?>[^,()]++|\([^()]*+\))*+(?:,|(?P<last>\)))"
)
_OPENS_TUPLE = Pattern(rf"{SPACE},?{SPACE}\[?\(")
_OPENS_LIST = Pattern(rf"\[{SPACE}\Z")
_ITEM = Pattern(
    rf"{SPACE}(?:b?(?P<quote>{_APOSTROPHE}|\\*\")(?P<text>(?>(?!(?P=quote))(?:[^\\\n]|\\++'?))*+)(?P=quote))?"
    r"(?>[^,()\n]++|\([^()]*+\))*+(?:,|(?P<last>\)))"
)
_TITLES = Pattern(rf"(?>{SPACE}{_APOSTROPHE}[\w .-]++{_APOSTROPHE},?)++")
_BEFORE_TUPLE = r"(?:[\r\n ,]|\\+[nr])+\[?\("
_REST_OF_TITLES = Pattern(rf"(?<=\()|(?:(?<=\])|[\w .,'\\-]{{0,{_LONGEST_LIST}}}+[)\]]){_BEFORE_TUPLE}")
_TAB = Pattern(r"\t|\\+t")


@lru_cache(maxsize=64)
def _telling_columns(titles: bytes) -> dict[int, Name]:
    names = (telling_name(title.replace(b"\\u0060", b"").rstrip(b'`"]\\ \r\n')) for title in titles.split(b","))
    return {column: Name(name, "item") for column, name in enumerate(names) if name}


def _columns_before(text: bytes, at: int, work: Work) -> dict[int, Name]:
    end = text.rindex(b")", 0, at)
    start = text.rfind(b"(", max(end - _LONGEST_LIST, 0), end)
    work.spend(LOOK)
    return _telling_columns(text[start + 1 : end]) if start >= 0 else {}


def _inserted(text: bytes, at: int, _floor: int, work: Work) -> Reading:
    return _rows(text, at, _columns_before(text, at, work), _OPENS_ROW, _VALUE, work)


def tuples_under(titles: list[bytes], text: bytes, at: int, work: Work) -> Reading | None:
    """The secrets in the tuples that start at `at`, if any do."""
    if not _OPENS_TUPLE.match(text, at):
        return None
    return _rows(text, at, _telling_columns(b",".join(titles)), _OPENS_TUPLE, _ITEM, work)


def _under_titles(text: bytes, at: int, _floor: int, work: Work) -> Reading:
    """The header is itself a tuple or a list."""
    work.spend(LOOK)
    floor = max(at - _LONGEST_LIST, 0)
    inside = text.rfind(b")", floor, at) if text.endswith(b"(", 0, at) else at  # the trigger may reach the first row
    start = max(text.rfind(mark, floor, inside) for mark in b"([")
    header = _TITLES.match(text, start + 1, at + _LONGEST_LIST) if start >= 0 else None
    if not header or not text.startswith((b")", b"]"), header.end()):
        return Reading([], at)
    titles, end = [title.replace(b"\\u0027", b"").strip(b" '") for title in header[0].split(b",")], header.end() + 1
    # In a list of tuples only the first may be a header, and not if it may as well be a name and its value.
    is_first = _OPENS_LIST.search(text, max(start - 40, 0), start)
    if text.startswith(b",", end) and (not is_first or (len(titles) == 2 and telling_name(titles[0]))):
        return Reading([], at)
    return tuples_under(titles, text, end, work) or Reading([], at)


def _rows(text: bytes, at: int, names: dict[int, Name], opener: Pattern, item: Pattern, work: Work) -> Reading:
    found: list[Finding] = []
    while names and (row := opener.match(text, at)):
        at, column, known = row.end(), 0, len(found)
        while value := item.match(text, at, at + _LONGEST_VALUE):
            work.spend(3 + LOOK if column in names else 2)
            if column in names and value["text"] and (secret := secret_under(names[column], value["text"])):
                found.append(secret.moved(value.start("text")))
            at, column = value.end(), column + 1
            if value["last"]:
                break
        else:
            work.spend(min(len(text) - at, _LONGEST_VALUE) // 100)
        work.pass_row(at - row.start(), bytes_in(found[known:]))
    return Reading(found, at)


def _copied(text: bytes, at: int, floor: int, work: Work) -> Reading:
    names, found = _columns_before(text, at, work), list[Finding]()
    if not names:
        return Reading([], at)
    rows = Lines(text, at, floor, work).downwards(at)
    next(rows, None)
    for start, at in rows:
        tabs = list(_TAB.finditer(text, start, at))
        if text[start:at].lstrip(b"\\") == b"." or len(tabs) < max(names):
            break
        work.spend(len(tabs) + LOOK * len(names))
        starts, ends, known = [start, *(tab.end() for tab in tabs)], [*(tab.start() for tab in tabs), at], len(found)
        for column, name in names.items():
            if secret := secret_under(name, text[starts[column] : ends[column]]):
                found.append(secret.moved(starts[column]))
        work.pass_row(at - start, bytes_in(found[known:]))
    return Reading(found, at)


HEADS_TUPLES = Layout(rf"{COMMON_ENDING}{_APOSTROPHE}\){_BEFORE_TUPLE}", _under_titles, _REST_OF_TITLES)
LAYOUTS = (
    *(Layout(trigger, _inserted, _OPENS_ROW) for trigger in (r"\) VALUES", r"\) values")),
    Layout(r"\) FROM stdin;", _copied),
)
