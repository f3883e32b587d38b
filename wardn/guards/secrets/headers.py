"""Credentials in URLs, HTTP headers and the short options of well-known programs."""

from binascii import a2b_base64
from functools import partial

from wardn.guards.clues import BEFORE, QUOTE, Clue, Finding, Pattern
from wardn.guards.secrets.values import is_example_password, is_opaque, is_stand_in, looks_generated, words

_IN_URL = r"""[^\s/"`<>\\]"""
_USERINFO = Pattern(
    rf"""\\*/\\*/(?:[^\s/:"`<>\\\[?#]{{0,100}}:((?:{_IN_URL}|\\+u00(?:26|2[bB]|3[dD])){{1,}})|([A-Za-z0-9_-]{{20,}}))"""
    r"@(?=[A-Za-z0-9\[$%{_/])"
)
_SCHEME_BEFORE = Pattern(r":\\*/\\*/[^/]*\Z")
_LONG_PASSWORD = Pattern(r"[\w.%+=-]+@")
_PORT_THEN_MORE = Pattern(r"[0-9]{2,5}[?#,;')]")
_REAL_ACCOUNT = Pattern(
    r"(?i)[\\/]+(?!(?:my|proxy)?(?:user|name|foo|login|me:))\w+:(?!x-)[^@]+@(?![\w.-]*(?:example|host|127\.))\w[\w-]*\."
)
_CREDENTIAL = r"((?>[A-Za-z0-9._~+/=|:!$%-]|\\+/|\\+u00(?:2[bB]|3[dD]))++)"
_BEARER = Pattern(rf" *{_CREDENTIAL}")
_AUTHORIZATION = Pattern(
    rf"(?i)(?:(basic|bearer|token|bot|api-?key|key|negotiate|ntlm|ssws|oauth|splunk) +)?{_CREDENTIAL}"
)
_SIGNED = Pattern(r"""(?i)(?:AWS4|digest|oauth|sharedkey)[^\n]*?(?:signature=|response=)\\*"?([A-Za-z0-9%+/=]{16,})""")
_COOKIES = Pattern(
    r"""[\w.%\[\]-]+=[^\s;"'\\]*(?>; ?(?!(?i:path|domain|expires|max-age|samesite)=)[\w.%\[\]-]+=[^\s;"'\\]*)*+"""
)
_COOKIE_VALUES = Pattern(r"=([^;]{8,})")
_WORDLIKE = Pattern(r"[A-Za-z_.$:|/-]+(?:[0-9]{0,2}|=)|[0-9.]+")
_BASIC = Pattern(r"(?>[A-Za-z0-9+/]{4}){2,}+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?(?![\w+/=])")
_USER_AND_PASSWORD = Pattern(r"[ -9;-~]*:[ -~]*")


def _url(text: bytes, at: int) -> Finding | None:
    scheme = _SCHEME_BEFORE.search(text, 0, at)
    if not scheme and at >= BEFORE and _LONG_PASSWORD.fullmatch(text, 0, at):
        return Finding(0, at - 1, "password")  # it starts out of sight
    match = scheme and _USERINFO.match(text, scheme.start() + 1)
    if not match:
        return None
    if match[2]:
        return Finding(*match.span(2), "token") if looks_generated(match[2]) and not is_stand_in(match[2]) else None
    is_example = is_example_password(match[1]) and not _REAL_ACCOUNT.match(text, match.start())
    if is_example or match[0].lstrip(b"\\/") == b"%s:%s@" % (match[1], match[1]):  # postgres:postgres hides nothing
        return None
    if is_stand_in(match[1]) or _PORT_THEN_MORE.match(match[1]):
        return None
    return Finding(*match.span(1), "password")


def _bearer(text: bytes, at: int) -> Finding | None:
    match = _BEARER.match(text, at)
    if not match:
        return None
    token = match[1].rstrip(b".:!")
    if len(token) < 16 or is_stand_in(token) or (_WORDLIKE.fullmatch(token) and not looks_generated(token)):
        return None
    return Finding(match.start(1), match.start(1) + len(token), "authorization")


def authorization(value: bytes) -> Finding | None:
    """The credential in the value of an Authorization header."""
    if signed := _SIGNED.match(value):
        return Finding(*signed.span(1), "authorization")
    match = _AUTHORIZATION.match(value)
    if not match or len(match[2]) < 6 or is_stand_in(match[2]) or value[match.end() :].startswith((b"(", b"{", b"[")):
        return None
    if match[1] and not value.startswith((b'"', b'\\"'), match.end()):  # else a parameter, as in realm="..."
        is_secret = (
            not _WORDLIKE.fullmatch(match[2])
            or looks_generated(match[2])
            or (len(match[2]) >= 16 and not {b"token", b"key", b"credentials"} & set(words(match[2])))
        )
    else:
        is_secret = len(match[2]) >= 16 and looks_generated(match[2])
    return Finding(*match.span(2), "authorization") if is_secret else None


def cookies(value: bytes) -> Finding | None:
    """The cookies in the value of a Cookie or Set-Cookie header, if any of them could be a session."""
    match = _COOKIES.match(value)
    if match and any(
        not is_stand_in(each) and (looks_generated(each) or not _WORDLIKE.fullmatch(each))
        for each in _COOKIE_VALUES.findall(match[0])
    ):
        return Finding(value.index(b"=") + 1, match.end(), "cookie")
    return None


def _option(pattern: Pattern, text: bytes, at: int) -> Finding | None:
    match = pattern.match(text, at)
    if not match or is_example_password(match[1]):
        return None
    return Finding(*match.span(1), "password")


def _basic(text: bytes, at: int) -> Finding | None:
    match = _BASIC.match(text, at)
    if match and _USER_AND_PASSWORD.fullmatch(a2b_base64(match[0][:200])):
        return Finding(*match.span(), "authorization")
    return None


def _go_dsn(text: bytes, at: int) -> Finding | None:
    colon = _GO_DSN.search(text, 0, at)
    return colon and _option(_GO_DSN_PASSWORD, text, colon.end())


def _signature(text: bytes, at: int) -> Finding | None:
    match = _SIGNATURE.match(text, at)
    return Finding(*match.span(1), "signature") if match and looks_generated(match[1]) else None


def _after_password(text: bytes, at: int) -> Finding | None:
    """The word `password`, a space and a value: in SQL, in a .netrc file or in a sentence."""
    is_netrc = _NETRC.search(text, max(at - 100, 0), at)
    if is_netrc or ((word := _NETRC_VALUE.match(text, at)) and is_opaque(word[1]) and b"." not in word[1]):
        return _option(_NETRC_VALUE, text, at)
    return _option(_STATED_VALUE, text, at)


_OPTIONS = r"(?:(?!\\n)[^\n|;&]|(?<=\\)\n){0,200}?"
_ARGUMENT = rf"""{QUOTE}?([^\s"'`\\-][^\s"'`\\]{{3,}})"""
_MIXED = r"""(?=[^\s"'`\\]*[0-9])(?=[^\s"'`\\]*[a-z])"""
_GO_DSN = Pattern(r"""\w:(?=[^\s:"'`]+@tcp\(\Z)""")
_GO_DSN_PASSWORD = Pattern(r"(\S{4,}?)@tcp\(")
_SIGNATURE = Pattern(r"=([A-Za-z0-9%+/=]{32,})")
_NETRC = Pattern(r"(?:machine \S+|default)(?:\s|\\+n)+login \S+(?:\s|\\+n)+password \Z")
_NETRC_VALUE = Pattern(_ARGUMENT)
_STATED_VALUE = Pattern(rf"""(?:is:? {QUOTE}?|{QUOTE}){_MIXED}([^\s"'`\\(\[]{{5,}}[^\s"'`\\.,;)])(?![\w(\[])""")
_PROGRAMS = (
    ("curl ", rf"{_OPTIONS}(?<= )(?:-u ?|--user[ =]){QUOTE}?[^\s:]{{1,64}}:{_ARGUMENT}"),
    *((name, rf"{_OPTIONS}(?<= )-p(?!assword|ort|ath|ro){_ARGUMENT}") for name in ("mysql ", "mysqldump ")),
    (r"setPassword\(", rf"(?={QUOTE}{_MIXED}){_ARGUMENT}"),
    ("smbclient ", rf"{_OPTIONS}(?<= )(?:-U ?|--user[ =]){QUOTE}?[^\s%]{{1,64}}%{_ARGUMENT}"),
    ("user-secrets set ", rf"\S++ {_ARGUMENT}"),
    ("sshpass ", rf"-p ?{_ARGUMENT}"),
    ("docker login ", rf"{_OPTIONS}(?<= )-p {_ARGUMENT}"),
    ("redis-cli ", rf"{_OPTIONS}(?<= )-a {_ARGUMENT}"),
    ("requirepass ", rf"(?=[A-Za-z]*[0-9\"']){_ARGUMENT}"),
    ("IDENTIFIED BY ", rf"(?={QUOTE}){_ARGUMENT}"),
    ("identified by ", rf"(?={QUOTE}{_MIXED}){_ARGUMENT}"),
)
# The option must be near. An escape takes up to six bytes, and so the gate looks further than the pattern does.
_GATES = {
    program: Pattern(rf"(?s)(?:{option}|.{{0,1200}} {option})")
    for program, option in (("curl ", "--?u"), ("mysql ", "-p"), ("mysqldump ", "-p"))
}

CLUES = (
    Clue(r"(?:://|:/\\+/|\\/\\*/)[^\s/@]+@", _url, Pattern("(?<!/git@)")),  # a lone colon would slow the scan
    Clue("(?i)bearer ", _bearer, Pattern(r" *(?![a-z_]+=|[$<{])[\w.~+/=|:!$%\\-]{16}")),
    Clue(r"@tcp\(", _go_dsn),
    *(Clue(name, _signature) for name in (r"\?sig", "&sig", "u0026sig", "X-Amz-Signature", "X-Goog-Signature")),
    Clue("Basic ", _basic, Pattern(r"(?![A-Z]?[a-z]+\b)[^ ]{12}")),
    Clue("(?i)password ", _after_password, Pattern(r"""(?:is:? )?(?![a-z']+[ ,.)]|[0-9*/}]{1,2}\\n)[^ ]{4}""")),
    *(Clue(program, partial(_option, Pattern(rest)), _GATES.get(program)) for program, rest in _PROGRAMS),
)
