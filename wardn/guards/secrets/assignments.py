"""Values that are secret because of the name that they are given."""

from enum import Enum, auto

from wardn.guards.clues import EQUALS, GREATER, LESS, QUOTE, SPACE, Clue, Finding, Pattern
from wardn.guards.secrets import headers
from wardn.guards.secrets.names import SUFFIXES, kind_of_name
from wardn.guards.secrets.values import is_location, is_stand_in, looks_generated, words

LONGEST_NAME = 64


class Form(Enum):
    """How a value was written, which says how likely it is to be a literal."""

    QUOTED = auto()  # a literal for sure, but perhaps a label or the name of something
    SETTING = auto()  # NAME=value in an env file, a connection string, a query or an option
    LINE = auto()  # name: value on a line of its own, in YAML or in code
    CODE = auto()  # anywhere else without quotes, so most likely an expression


_BLANK = r"(?:[ \t]|\\+t)"
_QUOTED = Pattern(
    rf"(?:[=>]|{GREATER})?{_BLANK}*+(?:[\w&\[\]|' ]{{1,24}} = *|\r?\n[ \t]+)?[bu@]?(?P<quote>(?P<nested>\\+)?(?:[\"'`]|(?<=\\)u002[27]))"
    r"(?P<value>(?:[^\\\"'`\r\n]++|(?!(?P=quote))(?:[\"'`]|(?(nested)\\++|\\).))*+)(?:(?P=quote)|\Z)"
)
_BARE = Pattern(rf"(?![=:>]){_BLANK}*+(?P<value>(?:[^\s\"'`\\<]|\\++(?![nrt\"']|u002[27]|u003[cC]))++)")
_LINE_END = Pattern(r"[ \t]*(?:\Z|[\r\n]|\\+[nr])|[ \t]+#")
_ESCAPED_PUNCTUATION = Pattern(r"\\+(?:u00[236][0-9a-fA-F]|t(?![A-Za-z]))")
_LINE_ESCAPE = Pattern(r"\\+[nrt]")
_TRAILING_NAME = Pattern(r"[\w.-]*")
_LINE_START = Pattern(r"(?:- )?[ \t]*(?:\Z|\n|[0-9]+ *(?:\n|\Z)|[+-](?:\n|\Z))")  # matched against reversed text
_EXPRESSION = Pattern(r"[*&!@$:+-]{0,2}[A-Za-z_][\w$]*(?:[(\[{]|(?:\??\.|->|::)[A-Za-z_#(\[$])|[(\[{/]")
_IDENTIFIER = Pattern(r"[*&!@$:+-]{0,2}[A-Za-z_]\w*[?!]?")
_LETTERS = Pattern(r"[A-Za-z_.:/ \x80-\xff-]+[!?*]?")
_NUMBER = Pattern(r"-?(?:0x[0-9a-fA-F]{1,8}|[0-9.]+)[uUlL]*")
_TYPE = Pattern(
    r"(?i)u?int[0-9]|base[0-9]|utf|sha[0-9]|x509|[ui](?:8|16|32|64)$|^(?:arg|param|val|var|str|buf)s?[0-9]$"
)
_NAMING_WORDS = frozenset(b"password passwords passwd passphrase pass pwd pw secret token key auth credentials".split())
_PLAIN_WORDS = frozenset(
    b"none null nil true false undefined string text bytes bool boolean required optional empty unset hidden default"
    b" unknown object number value test user username name input prompt auto disabled enabled include omit masked"
    b" encrypted plain with from must this that void char self never always same blank array field foobar".split()
)


def is_secret(kind: str, value: bytes, form: Form) -> bool:
    """Whether a value, under a name of that kind, is a secret."""
    value = value[:200]
    is_password = kind == "password" or (kind == "pass" and form is Form.SETTING)
    if len(value) < (4 if is_password else 8) or is_location(value) or is_stand_in(value):
        return False
    if form is not Form.QUOTED and _EXPRESSION.match(value) and not (form is Form.SETTING and looks_generated(value)):
        return False
    if b" " in value:
        return is_password and _is_passphrase(value)
    parts = words(value)
    if kind == "key":
        return len(value) >= 16 and looks_generated(value)
    if len(value) >= 12 and looks_generated(value):
        return True
    if _NUMBER.fullmatch(value):
        return is_password and value.isdigit() and len(value) >= 6 and form is not Form.CODE
    names_itself = not _NAMING_WORDS.isdisjoint(parts)
    if _LETTERS.fullmatch(value):
        if all(part in _PLAIN_WORDS or part in _NAMING_WORDS for part in parts):
            return False
        if form is Form.SETTING:
            return not (names_itself and _IDENTIFIER.fullmatch(value))
        if not is_password or names_itself or form is Form.CODE or len(value) < 6 or not value.isascii():
            return False
        return not value.istitle() if form is Form.QUOTED else value.islower() and b"_" not in value
    if _IDENTIFIER.fullmatch(value) and form in (Form.LINE, Form.CODE):
        if _TYPE.search(value) or (b"_" in value and not looks_generated(value)):
            return False
        return not (names_itself and len(parts[-1]) < 2) and (is_password or form is Form.LINE)
    return is_password or (any(part.isdigit() for part in parts) and form is not Form.CODE)


def _is_passphrase(value: bytes) -> bool:
    """Words with spaces between them are mostly a label or a message."""
    parts = words(value)
    if not value.isascii() or not _NAMING_WORDS.isdisjoint(parts) or not _PLAIN_WORDS.isdisjoint(parts):
        return False
    return (
        value.replace(b" ", b"").isalpha()
        and value.islower()
        and len(parts) >= 4
        or any(looks_generated(each) for each in value.split())
    )


def named_secret(name: bytes, value: bytes, form: Form = Form.QUOTED) -> Finding | None:
    """The part of a whole value that its name makes a secret."""
    kind = kind_of_name(name)
    if kind is None:
        return None
    if kind == "authorization":
        return headers.authorization(value)
    if kind == "cookie":
        return headers.cookies(value)
    if kind != "password" and value[:7].lower() == b"bearer ":
        return headers.authorization(value)
    if not is_secret(kind, value, form):
        return None
    return Finding(0, len(value), {"pass": "password", "key": "api-key"}.get(kind, kind))


def name_ending(text: bytes) -> bytes:
    """The name that `text` ends with."""
    match = _TRAILING_NAME.match(text[: -LONGEST_NAME - 1 : -1])
    return match[0][::-1] if match else b""


def _assignment(text: bytes, at: int) -> Finding | None:
    before = text[max(at - 120, 0) : at]
    if b"\\" in before:
        before = _LINE_ESCAPE.sub(b"\n", _ESCAPED_PUNCTUATION.sub(b'"', before))
    head = before.rstrip(b"=:>, \t\n\"'`\\]")
    gap = before[len(head) :]
    if head.endswith((b"value", b"Value")) and head[-6:-5] in b' \t\n"':
        head = head[:-5].rstrip(b", \t\r\n\"'\\")
    name = name_ending(head)
    kind = kind_of_name(name)
    if kind is None:
        return None
    lead = head[: -len(name)]
    if text[at - 1 : at] in b"\"'":
        at -= 1
    if match := _QUOTED.match(text, at):
        if lead.rstrip(b"\\").endswith((b"? '", b'? "', b"case '", b'case "')):
            return None
        value, form = match["value"], Form.QUOTED
        if gap == b"=" and name.isupper():
            form = Form.SETTING if b" " not in value and not _EXPRESSION.match(value) else form
    elif b"," not in gap and (match := _BARE.match(text, at)):
        if kind in ("authorization", "cookie"):
            value, form = text[match.start("value") :], Form.LINE
        else:
            value, form = _bare(match["value"], name, lead, gap, text, match.start("value") > at, match.end())
    else:
        return None
    found = named_secret(name, value, form)
    start = match.start("value")
    return found and Finding(start + found.start, start + found.end, found.label)


def _bare(
    value: bytes, name: bytes, lead: bytes, gap: bytes, text: bytes, spaced: bool, end: int
) -> tuple[bytes, Form]:
    """Where a value without quotes ends, and in which form it is written."""
    if gap == b">":
        return (value, Form.QUOTED) if text.startswith((b"</", b"\\"), end) else (b"", Form.CODE)
    starts_line = _LINE_START.match(lead[::-1])
    ends_line = _LINE_END.match(text, end)
    if gap == b" " or (gap == b"=" and not spaced):
        if lead.endswith((b"?", b"&")):
            return value.split(b"&")[0].split(b"#")[0].rstrip(b").,;"), Form.SETTING
        if lead.endswith((b";", b"; ")) or (b";" in value[:-1] and b"=" in value):
            return value.split(b";")[0], Form.SETTING
        if name.startswith(b"-"):
            is_prose = value.isupper() or (gap == b" " and value.rstrip(b".,:)").isalpha())
            return value.rstrip(b".,;)]"), Form.CODE if is_prose else Form.SETTING
        if (name.isupper() or lead[-1:] in b"\n:") and not value.endswith((b",", b")")):
            return value.removesuffix(b";"), Form.SETTING
    if starts_line and ends_line and not value.endswith((b",", b";", b")", b"{")):
        return value, Form.LINE
    return value.split(b"&")[0].rstrip(b".,;:)]}"), Form.CODE


_ENDINGS = (
    "(?:passw(?:or)?d|passphrase|pass|pwd?|secret|token|credentials?|auth|authorization|cookie|_pat|[a-z0-9][_.-]?key)"
)
_NAME = rf"(?i){_ENDINGS}(?:[_-]?(?:[0-9]|{SUFFIXES.replace(' ', '|')}))?"
_CLOSING = r"""(?:[\\"'\] \t]|u002[27]|\\t)*"""

CLUES = (
    Clue(rf"{_NAME}{_CLOSING}(?:[:=>]|u003[de])", _assignment),
    Clue(r"(?i)-(?:password|passphrase|secret|token|api-?key) ", _assignment),
)
