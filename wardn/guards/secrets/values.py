"""Telling a secret value from a name, a reference or an example."""

from itertools import pairwise, starmap
from operator import ne

from wardn.guards.clues import Pattern

_WORDS = Pattern(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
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
_TEMPLATE = Pattern(r"\$\{|\{\{|\{\w*\}|#\{|\$\(|<[A-Za-z_ -]+>|%\(\w+\)s|\[masked:")
_EXAMPLE = Pattern(
    r"(?i)(?:^|[^a-z])(?:your|(?:placeholder|redacted|replace|insert|todo)(?![a-z]))|[_-]here$|xxxx|\*\*\*|\.\.\."
    r"|\xe2\x80[\xa6\xa2]|change[_-]?(?:me|this|it)(?![a-z0-9])"
    r"|^(?:[a-z]*[ _.-])*(?:my)?(?:example|sample|dummy|fake)[a-z _.-]*$"
)
_LOCATION = Pattern(r"(?:~|\.\.?|[A-Za-z]:|\$\w+)[/\\]|/[a-z0-9_.-]+(?:/|$)|/(?:Users|Volumes)/|[a-z][a-z0-9+]*:\\*/")
_FILE_NAME = Pattern(r"[\w./-]+\.(?:pem|key|crt|pub|json|ya?ml|txt|p12|pfx|jks|gpg|html?|[jt]sx?|py|go|rs|md|conf)")


def words(name: bytes) -> list[bytes]:
    """`dbPassword2` and `DB_PASSWORD_2` both give db, password, 2."""
    return b" ".join(_WORDS.findall(name)).lower().split()


def is_stand_in(value: bytes) -> bool:
    """Whether the value only points to a secret, or shows where one would go."""
    value = value[:200]
    return bool(len(set(value)) < 3 or _REFERENCE.match(value) or _TEMPLATE.search(value) or _EXAMPLE.search(value))


def is_location(value: bytes) -> bool:
    return bool(_LOCATION.match(value) or _FILE_NAME.fullmatch(value))


def looks_generated(value: bytes) -> bool:
    """Whether letter case and digits alternate too often for the value to be made of words."""
    pieces = _WORDS.findall(value[:200])
    size = sum(map(len, pieces))
    if size < 8:
        return False
    if size < 3 * len(pieces) or any(piece.isalpha() for piece in pieces if len(piece) >= 24):
        return True
    vowels = len(value[:200]) - len(value[:200].translate(None, b"aeiouyAEIOUY"))
    if size >= 16 and size < 4 * len(pieces) and vowels < 0.3 * size:
        return True
    return size < 4.5 * len(pieces) and sum(starmap(ne, pairwise(map(bytes.isdigit, pieces)))) >= 3
