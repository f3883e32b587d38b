"""Secrets in a database's dump, where `INSERT` or `COPY` names the columns of the rows that follow."""

from functools import lru_cache

from wardn.guards.clues import SPACE, Finding, Layout, Pattern, Reading, bytes_in
from wardn.guards.secrets.lines import Lines
from wardn.guards.secrets.names import telling_name
from wardn.guards.secrets.pairs import Name, Tie, secret_under
from wardn.guards.work import LOOK, Work

_LONGEST_LIST, _LONGEST_VALUE = 4096, 1 << 17
_APOSTROPHE = r"(?:'|\\+u0027)"
_OPENS_ROW = Pattern(rf"{SPACE},?{SPACE}\(")
# A string, or anything else with at most one level of brackets, up to the comma or bracket that ends it.
_VALUE = Pattern(
    rf"{SPACE}(?:[EN]?{_APOSTROPHE}(?P<text>(?>[^'\\]++|{_APOSTROPHE}{{2}}|(?!{_APOSTROPHE})\\++'?)*+){_APOSTROPHE})?"
    r"(?>[^,()]++|\([^()]*+\))*+(?:,|(?P<last>\)))"
)
_TAB = Pattern(r"\t|\\+t")


@lru_cache(maxsize=64)
def _telling_columns(titles: bytes) -> dict[int, Name]:
    names = (telling_name(title.replace(b"\\u0060", b"").rstrip(b'`"]\\ \r\n')) for title in titles.split(b","))
    return {column: Name(name, Tie.ITEM) for column, name in enumerate(names) if name}


def _columns_before(text: bytes, at: int, work: Work) -> dict[int, Name]:
    end = text.rindex(b")", 0, at)
    start = text.rfind(b"(", max(end - _LONGEST_LIST, 0), end)
    work.spend(LOOK)
    return _telling_columns(text[start + 1 : end]) if start >= 0 else {}


def _inserted(text: bytes, at: int, _floor: int, work: Work) -> Reading:
    names, found = _columns_before(text, at, work), list[Finding]()
    while names and (row := _OPENS_ROW.match(text, at)):
        at, column, known = row.end(), 0, len(found)
        while value := _VALUE.match(text, at, at + _LONGEST_VALUE):
            work.spend(LOOK if column in names else 2)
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


LAYOUTS = (
    *(Layout(trigger, _inserted, _OPENS_ROW) for trigger in (r"\) VALUES", r"\) values")),
    Layout(r"\) FROM stdin;", _copied),
)
