"""Secrets whose value is known: those in a server's `env` and `headers`."""

from collections.abc import Mapping
from functools import partial
from json import dumps
from re import Match
from urllib.parse import quote, unquote

from wardn.guards.clues import Clue, Finding, Pattern, any_spelling, literal, to_bytes, to_text
from wardn.guards.secrets.names import HARMLESS_ENDINGS, kind_of_name
from wardn.guards.secrets.values import is_location, looks_generated, words

_SHORTEST = 6  # anything shorter turns up in ordinary text by chance
_TELLING_WORDS = frozenset(
    b"password passwd passphrase pass secret token key apikey credential credentials pat auth".split()
)
_COMMON_VALUES = frozenset(
    b"password secret postgres default disabled enabled required optional changeme example bearer production"
    b" development localhost".split()
)
_SCHEME = Pattern(r"(?i)(?:bearer|basic|token|bot|api-?key) +(\S+)")
_INNER_SECRETS = Pattern(
    r"(?i)(?:://[^/:\s]*:(?=[^/\s]+@)|://(?=\w{20,}@)|(?:password|pwd|secret|token|key|sig)=|bearer )"
    r"((?<=[:/])[^/\s]+(?=@)|[^\s;&\"']+)"
)
_COOKIE_VALUES = Pattern(r"=([^;\s]{12,})")
_UNEXPANDED = Pattern(r"\$\{.*\}|\$[A-Z_]+|<.*>")
_OPAQUE = Pattern(r"[A-Za-z0-9_+/=.-]{20,}")
_ENCODER_ESCAPES = (
    {ord(each): f"\\u{ord(each):04x}" for each in "<>&"},  # Go
    {ord("/"): "\\/"},  # PHP
)
_DOTNET_ESCAPED = Pattern(r"""\\u[0-9a-f]{4}|\\.|[<>&'+`]""")
_NEVER_ESCAPED = Pattern(r"[ !#-%(-*,-.0-;?-\[\]-_a-~]+")


def secret_values(settings: Mapping[str, str]) -> list[str]:
    """The values, or the parts of values, that are secret among environment variables or HTTP headers."""
    found = (
        secret for name, value in settings.items() for secret in _secrets_in(to_bytes(name), to_bytes(value).strip())
    )
    kept = (
        to_text(secret)
        for secret in found
        if len(secret) >= _SHORTEST and secret.lower() not in _COMMON_VALUES and not _UNEXPANDED.fullmatch(secret)
    )
    return list(dict.fromkeys(kept))


def _secrets_in(name: bytes, value: bytes) -> list[bytes]:
    kind, parts = kind_of_name(name), words(name)
    if scheme := _SCHEME.fullmatch(value):
        return [scheme[1]]
    if kind == "cookie":
        return _COOKIE_VALUES.findall(value) or [value]
    inner = _INNER_SECRETS.findall(value)
    inner += [to_bytes(unquote(to_text(secret))) for secret in inner]
    if b"://" in value and b"webhook" in parts:
        return [*inner, value]
    if (
        is_location(value)
        or (parts and parts[-1] in HARMLESS_ENDINGS)
        or (value.isdigit() and len(value) < 8 and not kind)
    ):
        return inner
    if kind or not _TELLING_WORDS.isdisjoint(parts) or (_OPAQUE.fullmatch(value) and looks_generated(value)):
        return [*inner, value]
    return inner


def known_clues(secret: str) -> list[Clue]:
    """Clues for one known value: as it is, as a URL holds it, and as JSON inside a text does."""
    in_json = dumps(secret, ensure_ascii=False)[1:-1]
    spellings = (
        secret,
        quote(to_bytes(secret), safe=""),
        dumps(secret)[1:-1],
        to_text(_DOTNET_ESCAPED.sub(_dotnet_escape, dumps(secret)[1:-1].encode())),
        in_json,
        *(in_json.translate(escapes) for escapes in _ENCODER_ESCAPES),
    )
    return [_known(spelling) for spelling in dict.fromkeys(spellings)]


def _dotnet_escape(match: Match[bytes]) -> bytes:
    if match[0].startswith(b"\\u"):
        return b"\\u" + match[0][2:].upper()
    return b"\\u%04X" % match[0][-1] if len(match[0]) == 1 or match[0] == b'\\"' else match[0]


def _known(secret: str) -> Clue:
    data = to_bytes(secret)
    anchor = max(_NEVER_ESCAPED.findall(data), key=len, default=b"")[-32:]
    if len(anchor) >= 4:
        return Clue(literal(anchor), partial(_at_offset, data, data.index(anchor) + len(anchor)))
    head = secret[:6]
    return Clue(any_spelling(head), partial(_at_offset, data, len(to_bytes(head))))


def _at_offset(secret: bytes, offset: int, text: bytes, at: int) -> Finding | None:
    start = at - offset
    return Finding(start, start + len(secret), "configured") if start >= 0 and text.startswith(secret, start) else None
