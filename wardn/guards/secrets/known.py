"""Secrets whose value is known: from a servers file, a policy's variables, an env file or the call itself."""

from collections.abc import Iterable, Iterator, Sequence
from json import dumps
from re import Match
from typing import Any
from urllib.parse import quote, unquote

from wardn.base.utf8 import to_bytes, to_text
from wardn.guards.clues import Literal, Pattern, any_spelling, literal
from wardn.guards.colour import Uncoloured
from wardn.guards.secrets.names import is_harmless, kind_of_name
from wardn.guards.secrets.values import (
    is_example,
    is_location,
    is_opaque,
    looks_generated,
    mixes_letters_and_digits,
    words,
)
from wardn.guards.strings import Leaves

CONFIGURED = "configured"  # the kind of a secret that is known before any call shows it

_SHORTEST = 6  # anything shorter turns up in ordinary text by chance
_LONGEST_REPEAT = 4096
_TELLING_WORDS = frozenset(
    b"password passwd passphrase pass secret token key apikey credential credentials pat auth".split()
)
_COMMON_VALUES = frozenset(
    b"password secret postgres default disabled enabled required optional changeme example bearer production"
    b" development localhost content contents message messages resource assistant".split()
)
_SCHEME = Pattern(r"(?i)(?:bearer|basic|token|bot|api-?key) +(\S+)")
_INNER_SECRETS = Pattern(
    r"(?i)(?:://[^/:\s]*:(?=[^/\s]+@)|://(?=\w{20,}@)|(?:password|pwd|secret|token|key|sig)=|bearer )"
    r"((?<=[:/])[^/\s]+(?=@)|[^\s;&\"']+)"
)
_COOKIE_VALUES = Pattern(r"=([^;\s]{12,})")
_UNEXPANDED = Pattern(r"\$\{.*\}|\$[A-Z_]+|<.*>")
_ONE_WORD = Pattern(r"[A-Za-z0-9_+/=.-]{20,}")
_PAIR_OR_PACKAGE = Pattern(r"=[^=]|[0-9]\.[0-9]+\.[0-9]|\.(?:com|net|org|io|dev)\b")
_PLAIN_NAME = Pattern(r"[a-z]{2,12}(?:[_ ][a-z]{1,12})*")
_STRONG_WORDS = _TELLING_WORDS - {b"key", b"auth"}
_URL_SEGMENTS = Pattern(r"(?<=[^/]/)[\w=-]{24,}")
_ARGUMENT_PAIR = Pattern(r"(?s)([\w.-]+)(?:=|: ?(?!//))(.+)")
_ENCODER_ESCAPES = (
    {ord(each): f"\\u{ord(each):04x}" for each in "<>&"},  # Go
    {ord("/"): "\\/"},  # PHP
)
_DOTNET_ESCAPED = Pattern(r"""\\u[0-9a-f]{4}|\\.|[<>&'+`]""")
_NEVER_RESPELLED = Pattern(r"[\w.-]+")
_NEVER_ESCAPED = Pattern(r"[ !#-%(-*,-.0-;?-\[\]-_a-~]+")


def secret_values(settings: Iterable[tuple[str, str]]) -> list[str]:
    """The values, or the parts of values, that are secret among named settings, such as variables or headers."""
    found = (secret for name, value in settings for secret in _secrets_in(to_bytes(name), to_bytes(value).strip()))
    kept = (
        to_text(secret)
        for secret in found
        if len(secret) >= _SHORTEST and secret.lower() not in _COMMON_VALUES
        if not _UNEXPANDED.fullmatch(secret) and not is_example(secret)
    )
    return list(dict.fromkeys(kept))


def occurring(secrets: Sequence[str], value: Any) -> list[str]:
    """Those of the secrets that a decoded JSON value holds, in any spelling or colour."""
    leaves = Leaves(value, (str, int, float)).all if secrets else ()
    text = Uncoloured(b"\n".join(to_bytes(str(leaf)) for leaf, *_ in leaves)).text
    return [secret for secret in secrets if any(each.spelling in text for each in literals(secret))]


def settings_in(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The names and values on a command line: `--name value`, `--name=value`, `NAME=value` and `Name: value`."""
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        name, value = previous if previous.startswith("-") and "=" not in previous else "", argument
        if value.startswith("-"):
            name, _, value = value.partition("=")
        yield name, value
        if pair := _ARGUMENT_PAIR.fullmatch(to_bytes(value)):
            yield to_text(pair[1]), to_text(pair[2])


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
    if value.startswith((b"http", b"ws")) and b"://" in value:  # some services put the key in the path
        inner += filter(is_opaque, _URL_SEGMENTS.findall(value))
    is_surely_named = kind not in (None, "key")
    if is_location(value) or is_harmless(name) or (value.isdigit() and len(value) < 8 and not is_surely_named):
        return inner
    if not is_surely_named and _PLAIN_NAME.fullmatch(value) and not _STRONG_WORDS & set(parts):
        return inner  # CACHE_KEY=shop_cache
    if kind or not _TELLING_WORDS.isdisjoint(parts):
        return [*inner, value]
    is_generated = _ONE_WORD.fullmatch(value) and looks_generated(value) and (name or is_opaque(value))
    return [*inner, value] if is_generated and not _PAIR_OR_PACKAGE.search(value) else inner


def repeats_of(secret: bytes, kind: str) -> list[Literal]:
    """Clues for a secret that a call has shown once. There are none if ordinary text could hold it by chance."""
    if len(secret) > _LONGEST_REPEAT or b"[masked:" in secret:
        return []
    text = secret.decode(errors="ignore")
    forms = filter(_is_distinct, dict.fromkeys([text, unquote(text), text.replace("\\/", "/")]))
    return [each for form in forms for each in literals(form, kind, is_word=len(form) < 12)]


def _is_distinct(secret: str) -> bool:
    data = to_bytes(secret)
    is_long_enough = len(data) >= _SHORTEST or (len(data) >= 4 and mixes_letters_and_digits(data))
    return is_long_enough and data.lower() not in _COMMON_VALUES


def literals(secret: str, kind: str = CONFIGURED, *, is_word: bool = False) -> list[Literal]:
    """Clues for one known value: as it is, as a URL holds it, and as JSON inside a text does."""
    if _NEVER_RESPELLED.fullmatch(to_bytes(secret)):
        return [_literal(secret, kind, is_word)]
    in_json = dumps(secret, ensure_ascii=False)[1:-1]
    spellings = (
        secret,
        quote(to_bytes(secret), safe=""),
        dumps(secret)[1:-1],
        to_text(_DOTNET_ESCAPED.sub(_dotnet_escape, dumps(secret)[1:-1].encode())),
        in_json,
        *(in_json.translate(escapes) for escapes in _ENCODER_ESCAPES),
    )
    return [_literal(spelling, kind, is_word) for spelling in dict.fromkeys(spellings)]


def _dotnet_escape(match: Match[bytes]) -> bytes:
    if match[0].startswith(b"\\u"):
        return b"\\u" + match[0][2:].upper()
    return b"\\u%04X" % match[0][-1] if len(match[0]) == 1 or match[0] == b'\\"' else match[0]


def _literal(spelling: str, kind: str, is_word: bool) -> Literal:
    """The trigger is the longest part that no encoder escapes, or failing that the start in all its spellings."""
    data = to_bytes(spelling)
    anchor = max(_NEVER_ESCAPED.findall(data), key=len, default=b"")[-32:]
    if len(anchor) >= 4:
        return Literal(literal(anchor), anchor, data, data.index(anchor) + len(anchor), kind, is_word)
    head = spelling[:6]
    return Literal(any_spelling(head), b"", data, len(to_bytes(head)), kind, is_word)
