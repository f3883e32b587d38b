"""Reading a name and its value out of env files, YAML, INI, JSON, XML, code, URLs and command lines."""

from re import Match

from wardn.guards.clues import EQUALS, GREATER, QUOTE, Clue, Finding, Pattern
from wardn.guards.secrets.judging import Form, named_secret
from wardn.guards.secrets.names import PASSWORD_ENDING, QUALIFIED, TOKEN_ENDING, kind_of_name, name_ending
from wardn.guards.secrets.values import is_opaque, looks_generated

_BLANK = r"(?>[ \t]|\\+t|\*\*(?=[ \t]))"
_ANNOTATION = r"[\w&\[\]|'\\ ]{1,32} = *"  # the type in `token: str = "..."`
_QUOTED = Pattern(
    rf"(?:(?<=:)=|{GREATER})?{_BLANK}*+(?:{_ANNOTATION}|(?:\r?\n|(?:\\+r)?\\+n)[ \t]+)?[bu@]?"
    r"(?P<quote>(?P<nested>\\+)?(?:[\"'`]|(?<=\\)u002[27]))"
    r"(?P<value>(?>[^\\\"'`\r\n]++|(?!(?P=quote))(?:[\"'`]|(?(nested)\\++|\\).))*+)(?:(?P=quote)|\Z)"
)
_BARE = Pattern(
    rf"(?![=:>]){_BLANK}*+"
    r"(?P<value>(?>[^\s\"'`\\<]++|<(?!/|br)|(?<=[^\s=:])[\"'](?=\w)|\\++(?![nrt\"'\s]|u002[27]|u003[cC]/))++)"
)
# Further from its name, a value counts only if it is long and generated: on the next line, in a block or in a wrapper.
_FURTHER = rf"{_BLANK}*+(?:(?:(?:\||{GREATER})-?)?(?:\r?\n|(?:\\+r)?\\+n) ++|[A-Z]\w{{2,16}}\({QUOTE}|{QUOTE}{{3}})"
_GENERATED = r"(?P<value>(?>[\w+/=.~-]|\\+/|\\+u002[bB]){20,}+)(?![(\[:])"
_LATER_VALUE = Pattern(_FURTHER + _GENERATED)
_SPACED_VALUE = Pattern(rf"(?>[ \t|]|\\+t)*+(?:(?:string )?{EQUALS} *)?{QUOTE}?{_GENERATED}")
_UP_TO_PROSE_VALUE = Pattern(r"(?P<name>(?:\b[A-Za-z]++ )?\b\w++)(?<! is) (?:is )?(?=[A-Za-z0-9]{16}\Z)")
_PROSE_VALUE = Pattern(_GENERATED)
_RANDOM = Pattern(r"(?!0x)(?:[^0-9]*+[0-9]++){2}|(?:[a-z0-9]*+[A-Z]++){6}")
_LINE_END = Pattern(r"[ \t]*(?:\Z|[\r\n]|\\+[nr])|[ \t]+#")
_NEXT_PARAMETER = Pattern(r"(?:&|(?<!\\)\\++u0026)(?:amp;)?[a-z_][\w.-]*=.*")
_ESCAPED_PUNCTUATION = Pattern(r"\\+u00[236][0-9a-fA-F]")
_ESCAPED_SPACE = Pattern(r"(?:\x1b|u001[bB])\\++|\\+[nrt]")  # or the end of a hyperlink's address
_AFTER_A_PAIR = Pattern(r'=(?:"[^"]*+"|[^\s,]*+) \Z')  # host=db password=...
_SHELL_DEFAULT = Pattern(r"-([^\s}]+)\}")
_HAS_DIGIT = Pattern(r"[0-9]")
# Matched against reversed text. A line may start with a list dash, a line number or a diff's sign.
_LINE_START = Pattern(r"(?: -)?[ \t]*(?:(?:[:|]|\x92\x86\xe2)?[0-9]+ *|[+-])?(?:\n|\Z)")


def _assignment(text: bytes, at: int) -> Finding | None:
    lead, name, separator = _left_side(text[max(at - 120, 0) : at])
    kind = kind_of_name(name)
    if kind is None:
        return None
    if lead.endswith(b"${"):  # only ${NAME:-default} holds a value
        match = _SHELL_DEFAULT.match(text, at)
        found = match and named_secret(name, match[1], "setting")
        return Finding(*match.span(1), found.label) if match and found else None
    if separator[-1:] in b":=" and (later := _LATER_VALUE.match(text, at)):
        return _generated(name, later)
    form: Form
    if match := _QUOTED.match(text, at):
        value, form = match["value"], "quoted"
        opening = lead.rstrip(b"\"'\\ ")
        if separator.endswith(b":") and opening.endswith((b"?", b"case")):
            return None
        # define("DB_PASSWORD", "..."), or an option in a list, but not a list of names
        if separator.endswith(b",") and not (
            name.startswith(b"--") or (opening.endswith(b"(") and not name[-1:].isdigit() and _HAS_DIGIT.search(value))
        ):
            return None
        if separator == b"=" and name.isupper() and (lead[-1:] in b"\n" or lead.endswith((b"export ", b"-e ", b'"'))):
            form = "setting"
    elif not separator.endswith(b",") and (match := _BARE.match(text, at)):
        if kind in ("authorization", "cookie"):
            value, form = text[match.start("value") :], "line"
        elif separator.endswith(b">"):
            value, form = (
                match["value"] if lead.endswith(b"<") and lead[-2:-1] not in (b"P", b"?") else b"",
                "quoted",
            )
        else:
            is_tight = separator == b" " or (separator == b"=" and match.start("value") == at)
            value, form = _bare(match["value"], lead, name, is_tight, bool(_LINE_END.match(text, match.end())))
            if separator == b" " and value.rstrip(b":").isalpha():
                form = "code"  # "--token takes a value"
    else:
        return None
    found = named_secret(name, value, form)
    start = match.start("value")
    return found and Finding(start + found.start, start + found.end, found.label)


def _spaced(text: bytes, at: int) -> Finding | None:
    """A name and a value with no separator, as in a Dockerfile, a #define or a table."""
    match = _SPACED_VALUE.match(text, at)
    return match and _generated(_left_side(text[max(at - 120, 0) : at])[1], match)


def _in_prose(text: bytes, at: int) -> Finding | None:
    """`using token S`. In a sentence most words after a name are no value, so only a plainly random one counts."""
    lead = _UP_TO_PROSE_VALUE.search(text, max(at - 80, 0), at)
    match = lead and _PROSE_VALUE.match(text, lead.end())
    if not lead or not match or not is_opaque(match["value"]) or not _RANDOM.match(match["value"]):
        return None
    return _generated(lead["name"].replace(b" ", b"_"), match)


def _generated(name: bytes, match: Match[bytes]) -> Finding | None:
    value = match["value"].rstrip(b".")
    found = named_secret(name, value, "code") if looks_generated(value) else None
    return found and Finding(match.start("value"), match.start("value") + len(value), found.label)


def _left_side(before: bytes) -> tuple[bytes, bytes, bytes]:
    """Split the text before a value into what leads up to the name, the name, and what separates it from the value."""
    if b"\\" in before:
        before = _ESCAPED_SPACE.sub(b"\n", _ESCAPED_PUNCTUATION.sub(_unescaped, before))
    head = before.rstrip(b"=:>,?* \t\"'`\\]")
    separator = before[len(head) :]
    if head.endswith((b"value", b"Value")) and head[-6:-5] in b" \t\n\"'":  # name: DB_PASSWORD, value: ...
        head = head[:-5].rstrip(b", \t\r\n\"'\\")
    name = name_ending(head)
    return head[: len(head) - len(name)], name, separator


def _unescaped(escape: Match[bytes]) -> bytes:
    return bytes([int(escape[0][-2:], 16)])


def _bare(value: bytes, lead: bytes, name: bytes, is_tight: bool, ends_line: bool) -> tuple[bytes, Form]:
    """Where a value without quotes ends, and in which form it is written. Tight is `name=value` or `--name value`."""
    if is_tight:
        if lead.endswith((b"?", b"&", b"&amp;")):
            return value.split(b"&")[0].split(b"\\")[0].split(b"#")[0].rstrip(b").,;>"), "setting"
        if lead.endswith((b";", b"; ")):
            return value.split(b";")[0], "setting"
        if b"&" in value or b"\\" in value:
            value = _NEXT_PARAMETER.sub(b"", value)
        if name.startswith(b"-"):
            is_metavariable = value.rstrip(b".,;)]").replace(b"_", b"").isalpha() and value.isupper()
            return value.rstrip(b".,;)]"), "code" if is_metavariable else "setting"
        is_argument = value.endswith((b",", b")")) and lead[-1:] not in b"\n"
        follows_a_pair = lead.endswith(b" ") and _AFTER_A_PAIR.search(lead[-48:])
        if (name.isupper() or lead[-1:] in b"\n:" or follows_a_pair) and not is_argument:
            return value.removesuffix(b";"), "setting"
    if ends_line and _LINE_START.match(lead[::-1]) and not value.endswith((b",", b";", b")", b"{")):
        return value, "line"
    return value.rstrip(b".,;:)]}"), "code"


# Between a name and its separator: quotes, brackets, spaces and a number, also as escapes.
_GAP = r"""S?[\\"'\]*? \t\r\n0-9_untr]*"""
_SEPARATOR = r"""(?:[:=>]|u003[deDE]|["'27t \t\r\n],)"""
_UP_TO_QUOTE = (
    rf"(?:(?:{EQUALS}|{GREATER})?(?>\s|\\+[nrt])*+|(?<=:)(?:[\w&\[\]|' ]|\\+u002[67]){{1,32}}? {EQUALS} *)"
    rf"[bu@]?{QUOTE}"
)
# Not a comparison, a common type, a call, an attribute or a plain argument.
_UP_TO_BARE = (
    r"(?<!,)(?![=:]|</|[a-z_]{4,}[,)(\[]| +[$@]?[A-Za-z_.]{4,}[,;)(\[]"
    r"| *(?:self|this)\.| *(?:None|null|str|[Tt]rue|[Ff]alse)\b"
    rf"| +(?:string|\w*password)\b){_BLANK}*+(?!\\+[nr\"']|[\"'])"
)
# Unless it is a setting, a token has a digit or a jumble of cases.
_JUMBLE = r"(?=[^ \"]{8})(?:[^ \"]{0,40}?(?:[0-9]|[A-Z][a-z]?[A-Z][a-z]|[a-z][A-Z][a-z]?[A-Z]|[a-z]{24})|[^ \"]{40})"
# In a list, `cookie`, `password` or `authorization` before more words is one name among others, and no option.
_AFTER_A_LISTED_NAME = "|".join(rf"""(?<="[A-Za-z]{{{n}}}\\",)|(?<='[A-Za-z]{{{n}}}',)""" for n in (6, 8, 13))
_MORE_NAMES = rf"""(?<=,)(?:{_AFTER_A_LISTED_NAME})(?> |\\[nt])*+(?P<quote>\\"|')[A-Za-z_ =/-]*+(?P=quote)"""
_MAY_BE_LITERAL = Pattern(
    rf"(?!{_MORE_NAMES})(?:{_UP_TO_QUOTE}(?!{QUOTE})(?:[^\"]|(?<=\\)\"){{4}}"
    rf"|{_UP_TO_BARE}(?:[^ \r\n]{{4}}|(?i:bot|key) )|{_FURTHER}{_JUMBLE})"
)
_MAY_BE_TOKEN = Pattern(
    rf"(?:{_UP_TO_QUOTE}|{_UP_TO_BARE}|{_FURTHER}){_JUMBLE}"
    rf"|(?:(?<=[\w]=)|(?<=u003[dD])){QUOTE}?[\w-]{{8,40}}+(?![,.)(\[])"
)

_SPACED_NAMES = ("_KEY ", "_TOKEN ", "_SECRET ", "_PASSWORD ", "access_key ", "apiKey ")
_MAY_BE_SPACED = Pattern(
    rf"(?>[ \t|]|\\+t)*+(?:string {EQUALS} *)?{QUOTE}?(?![A-Z_]{{8}}|0x)(?:[\w+/=.~-]|\\+[/u]){{20}}"
)

CLUES = (
    *(Clue(name, _spaced, _MAY_BE_SPACED) for name in _SPACED_NAMES),
    Clue("(?i)(?:token |secret |key )(?:is )?[a-z0-9]{16}", _in_prose, Pattern("(?<![a-z]{10})")),
    Clue(f"{PASSWORD_ENDING}{_GAP}{_SEPARATOR}", _assignment, _MAY_BE_LITERAL),
    Clue(f"{TOKEN_ENDING}{_GAP}{_SEPARATOR}", _assignment, _MAY_BE_TOKEN),
    Clue(f"{QUALIFIED}{_GAP}{_SEPARATOR}", _assignment, _MAY_BE_TOKEN),
    Clue(
        rf"(?i)(?:password|secret|token|[i_-]key|authorization)[\\\"', \t\r\n0-9_untr]+value{_GAP}(?:[:=]|u003d)",
        _assignment,
        Pattern(r"(?! *[a-z_]{3,}[.(])"),
    ),
    *(
        Clue(f"-{option} ", _assignment, _MAY_BE_LITERAL)
        for option in ("password", "passphrase", "secret", "token", "api-key")
    ),
)
