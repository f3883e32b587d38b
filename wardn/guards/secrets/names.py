"""Which names, of variables, keys, headers and options, say that their value is a secret."""

from functools import lru_cache

from wardn.guards.secrets.values import words


def _set(names: str) -> frozenset[bytes]:
    return frozenset(names.encode().split())


# Words that may follow the telling one. Any other, as in TOKEN_URL or password_file, names something else.
SUFFIXES = "base value prod production live dev staging test old new b64 base64 hex"
_SUFFIXES = _set(SUFFIXES)
_KEY_OWNERS = _set(
    "api secret access private signing encryption encrypt master auth account app application client license licence"
    " subscription service role admin shared session hmac jwt aes crypto deploy consumer webhook write functions"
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
    "is has use show hide require requires no invalid missing forgot reset change enter existing bad wrong"
)


@lru_cache(maxsize=1024)
def kind_of_name(name: bytes) -> str | None:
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
