"""Telling a secret value from a name, a reference or an example."""

from itertools import pairwise, starmap
from operator import ne

from wardn.guards.clues import Pattern

HEAD = 200  # bytes: so much of a value is enough to judge it

_CAPITALS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ"
_WORDS = Pattern(r"[a-z]++|[0-9]++|[A-Z](?:[a-z]++|[A-Z]*(?![a-z]))")
_REFERENCE = Pattern(
    # variables and format strings
    r"\$[{(]|\$[A-Za-z_]+[0-9]?(?:$|[/:.\[-])|\$[A-Z_][A-Z0-9_]*$|\$[0-9@*]$|%\w+%$|%[({]|%[sdvqr](?!\w)"
    r"|@[a-z_]+$|@\w+@$"
    r"|__\w+__$|[<{\[(].*[>}\])]$|[<{][A-Za-z_%{]+$|\\+[(w]|![A-Za-z_][a-z_]*$|[:@]?[a-z_]+:$"
    # the code between two strings, and the next option
    r"|[+.,;)&%]+ ?[$@]?\w.*[+.,(\[&=: ]$|--[a-z]"
    # secrets kept elsewhere, encrypted or hashed
    r"|(?:op|vault|env|file|arn|ref\+\w+):|ENC[\[(]|pbkdf2[_:]|sha(?:1|256|384|512)[-:]"
    r"|\$(?:2[abxy]|[156y]|argon2\w*|apr1|scrypt|pbkdf2[\w-]*)\$"
)
# Each alternative of a search starts with a literal, since `re` then skips all other characters at once.
_TEMPLATE = Pattern(r"\$\{|\{\{|\{\w*\}|#\{|\$\(|<[A-Za-z_ -]+>|%\(\w+\)s|\[masked:")
_BLANKED = Pattern(r"xxxx|XXXX|\*\*\*|\.\.\.|\xe2\x80[\xa6\xa2]|EXAMPLE(?:KEY)?$")
# These two see lower case.
_TO_FILL_IN = Pattern(
    r"your(?<![a-z]your)|_here$|-here$|change[_-]?(?:me|this|it)(?![a-z0-9])|"
    + "|".join(rf"{word}(?<![a-z]{word})(?![a-z])" for word in ("placeholder", "redacted", "replace", "insert", "todo"))
)
_MADE_UP = Pattern(
    r"(?:[a-z]*+[ _.-])*(?:my)?(?:example|sample|dummy|fake)[a-z _.-]*$"
    r"|(?:wrong|invalid|incorrect|bad|fake|dummy|mock|not_?a)[a-z0-9_-]{0,8}?(?:pass(?:word)?|secret|token|key)[0-9!]{0,4}$"
    r"|(?:my|test)?[_-]?(?:token|api[_-]?key)[0-9]{1,3}$"
)
_EXAMPLE_PASSWORD = Pattern(
    r"(?i)(?:my|the|user|db|proxy)?[_-]?(?:pass(?:word|wd)?|pwd?|secret|token|bar|x-oauth-basic)"
)
# How the samples in widely copied documents end: RFCs 6749, 6750, 7617 and 7515, jwt.io, and Stripe's manual.
_PUBLISHED = tuple(
    b"czZCaGRSa3F0MzpnWDFmQmF0 2YotnFZFEjr1zCsicMWpAA tGzv3JOkF0XG5Qx2TlKWIA mF_9.B5f-4.1JqM"
    b" QWxhZGRpbjpvcGVuIHNlc2FtZQ== dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"
    b" SflKxwRJSMeKKF2QT4fwpMeJf36POk6yJV_adQssw5c 4eC39HqLyjWDarjtT1zdp7dc".split()
)
_OPAQUE = Pattern(r"(?![0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-)[A-Za-z0-9_+/=.-]{20,}")
_LETTER_AND_DIGIT = Pattern(r"(?=[^A-Za-z]*+[A-Za-z])[^0-9]*+[0-9]")
_LOCATION = Pattern(r"(?:~|\.\.?|[A-Za-z]:|\$\w+)[/\\]|/[a-z0-9_.-]+(?:/|$)|/(?:Users|Volumes)/|[a-z][a-z0-9+]*:\\*/")
_FILE_NAME = Pattern(r"[\w./-]+\.(?:pem|key|crt|pub|json|ya?ml|txt|p12|pfx|jks|gpg|html?|[jt]sx?|py|go|rs|md|conf)")


def words(name: bytes) -> list[bytes]:
    """`dbPassword2` and `DB_PASSWORD_2` both give db, password, 2."""
    return b" ".join(_WORDS.findall(name)).lower().split()


def is_stand_in(value: bytes) -> bool:
    """Whether the value only points to a secret, or shows where one would go."""
    value = value[:HEAD]
    return bool(len(set(value)) < 3 or _REFERENCE.match(value) or _TEMPLATE.search(value) or is_example(value))


def is_published(value: bytes) -> bool:
    return len(value) < 256 and value.endswith(_PUBLISHED)


def is_example(value: bytes) -> bool:
    lowered = value[:HEAD].lower()
    return bool(_BLANKED.search(value, 0, HEAD) or _TO_FILL_IN.search(lowered) or _MADE_UP.match(lowered))


def is_example_password(value: bytes) -> bool:
    return is_stand_in(value) or bool(_EXAMPLE_PASSWORD.fullmatch(value))


def is_opaque(value: bytes) -> bool:
    """Whether the value is one long generated word, other than a UUID."""
    return bool(_OPAQUE.fullmatch(value[:HEAD])) and looks_generated(value)


def mixes_letters_and_digits(value: bytes) -> bool:
    return _LETTER_AND_DIGIT.match(value[:HEAD]) is not None


def is_location(value: bytes) -> bool:
    return bool(_LOCATION.match(value) or (b"." in value and _FILE_NAME.fullmatch(value)))


def _mixes_cases_evenly(value: bytes) -> bool:
    """In one word of code, far fewer letters are capitals, or all are."""
    upper, lower = (len(value) - len(value.translate(None, each)) for each in (_CAPITALS, _CAPITALS.lower()))
    return value.isalnum() and upper >= 9 and lower < 2.4 * upper < 10 * lower


def looks_generated(value: bytes) -> bool:
    """Whether letter case and digits alternate too often for the value to be made of words."""
    value = value[:HEAD]
    pieces = _WORDS.findall(value)
    size = len(b"".join(pieces))
    if size < 8:
        return False
    if size < 3 * len(pieces) or any(piece.isalpha() for piece in pieces if len(piece) >= 24):
        return True
    if size >= 24 and len(pieces) >= 5 and _mixes_cases_evenly(value):
        return True
    vowels = len(value) - len(value.translate(None, b"aeiouyAEIOUY"))
    if size >= 16 and size < 4 * len(pieces) and vowels < 0.3 * size:
        return True
    return size < 4.5 * len(pieces) and sum(starmap(ne, pairwise(map(bytes.isdigit, pieces)))) >= 3
