"""Which names, of variables, keys, headers and options, say that their value is a secret."""

from functools import lru_cache

from wardn.guards.clues import Pattern
from wardn.guards.secrets.values import words


def _set(names: str) -> frozenset[bytes]:
    return frozenset(names.encode().split())


_CAMEL_CASE_OWNERS = "api secret access private signing encryption master auth account app client license subscription"
_KEY_OWNERS = _set(
    f"{_CAMEL_CASE_OWNERS} application role admin consumer functions service shared jwt hmac aes deploy webhook write"
    " stripe openai anthropic aws maps sendgrid mailgun"
)
# How every telling name ends, as triggers. Raw JSON is scanned for them, so no other name may count.
PASSWORD_ENDING = "(?:_PW|(?i:password|passwd|passphrase|pass|pwd|authorization|cookie))"
TOKEN_ENDING = (
    "(?:_PAT|(?i:secret|token|credentials?|auth|key_base|secretstring|secretvalue"
    f"|[_.-]key|(?:{_CAMEL_CASE_OWNERS.replace(' ', '|')}|api |secret |access )key))"
)
# The commonest of them, for triggers that would otherwise slow the scan or the start.
COMMON_ENDING = "(?i:password|passwd|passphrase|_pass|pwd|secret|token|credential|[_-]key|(?:api|ss|et|te) ?key)"
_SUFFIXES = _set("base value string")
QUALIFIED = "(?:PASSWORD|SECRET|TOKEN|KEY)_[A-Z0-9_]+"  # as in API_KEY_STAGING
_ENDING = Pattern(rf"(?:{PASSWORD_ENDING}|{TOKEN_ENDING})[0-9_]*\Z")
_PLURAL = Pattern(rf"{COMMON_ENDING}[sS]\Z")
_QUALIFIED = Pattern(rf"{QUALIFIED}\Z")
# Names that end like this are about a secret, and hold none.
_HARMLESS_ENDINGS = _set(
    "id ids name names file path dir url uri host port user username email type mode method region version model"
    " bucket header scope scopes endpoint sock limit ttl timeout prefix provider sha commit hash project org arn"
    " fingerprint digest length size regex pattern chars alphabet field param env var alg algorithm format oid guid"
    " info domain strategy driver backend enabled issuer audience subject callback redirect realm tenant table template"
    " expiry expires expiration in at duration lifetime age ms seconds minutes hours days address checksum shasum etag"
    " rev ref reference uid uuid kid jti sub nonce description title label example pub public cert certificate"
)
_NOT_SECRET_KEYS = _set(
    "public pub publishable anon site primary foreign sort partition cache hash idempotency gpg pgp object s3 routing"
    " storage state project host lock group row range"
)
# Tokens that are cursors, handles or pieces of text. Agents have to pass cursors on.
_NOT_SECRET_TOKENS = _set(
    "page next prev previous continuation continue pagination paging cursor sync resume progress cancel cancellation"
    " idempotency request client delta change scroll start end stop first last bos eos pad unk sep cls mask special"
    " design color theme syntax lexer current expected unexpected key public starting marker lock"
)
_NOT_A_VALUE = _set(
    "is has use show hide require requires no invalid missing forgot reset change enter existing bad wrong hashed"
)


_LONGEST_NAME = 64
_NAME = Pattern(r"(?i)yek (?:ipa|terces|ssecca)|[\w.-]*")  # matched against reversed text


def name_ending(text: bytes) -> bytes:
    """The name that `text` ends with."""
    match = _NAME.match(text[: -_LONGEST_NAME - 1 : -1])
    return match[0][::-1] if match else b""


def telling_name(text: bytes) -> bytes:
    """The name that `text` ends with, if it says that its value is a secret."""
    name = name_ending(text)
    return name if kind_of_name(name) else b""


@lru_cache(maxsize=1024)
def is_harmless(name: bytes) -> bool:
    """Whether the name says that its value is about a secret, and is none."""
    parts = [part for part in words(name) if not part.isdigit()]
    return bool(parts) and parts[-1] in _HARMLESS_ENDINGS


def is_plural(name: bytes) -> bool:
    return name.endswith((b"s", b"S")) and _PLURAL.search(name) is not None and not _ENDING.search(name)


@lru_cache(maxsize=1024)
def kind_of_name(name: bytes) -> str | None:
    """The kind of secret that a name suggests. `pass` and `key` are weak hints, which ask more of the value."""
    if _ENDING.search(name):
        return _kind_by_ending(name)
    if is_plural(name):
        kind = _kind_by_ending(name[:-1])
        return kind and ("pass" if kind == "password" else "key")
    if (qualified := _QUALIFIED.search(name)) and not is_harmless(name):
        kind = _kind_by_ending(name[: name.index(b"_", qualified.start())])
        return kind and ("pass" if kind == "password" else "key")
    return None


def _kind_by_ending(name: bytes) -> str | None:
    parts = words(name)
    while parts and (parts[-1].isdigit() or parts[-1] in _SUFFIXES):
        parts.pop()
    if not parts:
        return None
    last, owner = parts[-1], parts[-2] if len(parts) > 1 else b""
    if owner in _NOT_A_VALUE:
        return None
    if last.endswith((b"password", b"passwd", b"passphrase")):
        return "password"
    if last in (b"pass", b"pwd", b"pw", b"pgpass", b"dbpass"):
        return "pass"
    if parts == [b"auth"]:  # as often the name of a mechanism
        return "key"
    if last.endswith(b"secret") or last in (b"credential", b"credentials", b"auth"):
        return "secret"
    if last.endswith(b"token"):
        return None if owner in _NOT_SECRET_TOKENS or last[:-5] in _NOT_SECRET_TOKENS else "token"
    if last == b"pat" and name.isupper() and owner:
        return "key"
    if last.endswith(b"key"):
        if (last[:-3] or owner) in _KEY_OWNERS:
            return "api-key"
        return "key" if last == b"key" and owner and name.isupper() and owner not in _NOT_SECRET_KEYS else None
    if last in (b"authorization", b"cookie"):
        return last.decode()
    return None
