"""Whether the value under a telling name is a secret, or only code, a label or an example."""

from typing import Literal

from wardn.guards.clues import Finding, Pattern
from wardn.guards.secrets import headers
from wardn.guards.secrets.names import kind_of_name
from wardn.guards.secrets.values import HEAD, is_location, is_stand_in, looks_generated, words

# How a value was written, which says how likely it is to be a literal.
Form = Literal[
    "quoted",  # a literal for sure, but perhaps a label or the name of something
    "setting",  # NAME=value in an env file, a connection string, a query or an option
    "line",  # name: value on a line of its own, in YAML or in code
    "code",  # anywhere else without quotes, so most likely an expression
]

_EXPRESSION = Pattern(
    r"[*&!@$:+-]{0,2}[A-Za-z_][\w$]*(?:[(\[{<)]|(?:[?!]?\.|->|::)[A-Za-z_#(\[$]|[,;|][A-Za-z_]|=[A-Za-z_])|[(\[{/|]"
)
_CALL_OR_LOOKUP = Pattern(r"(?i)(?:self|this|os|process|settings|config|env|args|var|local|data)\.|[\w.$]*[(\[{]")
_ATTRIBUTE = Pattern(r"[a-z_]{3,}\.[a-z_]{3}|\w+\.\w+(?:Key|Token|Secret)\Z")
_BRACKET = Pattern(r"[(){}\[\]]")
_IDENTIFIER = Pattern(r"[*&!@$:+-]{0,2}[A-Za-z_]\w*[?!]?")
_LETTERS = Pattern(r"[A-Za-z_.:/ \x80-\xff-]+[!?*]?")
_NUMBER = Pattern(r"-?(?:0x[0-9a-fA-F]{1,8}|[0-9._]+)[uUlL]*|[\^~<>=v]*[0-9]+\.[0-9]+\.[0-9x]+(?:[ +-].*)?")
_TYPE = Pattern(
    r"(?i)u?int[0-9]|base[0-9]|utf|sha[0-9]|x509|oauth|pkcs|[ui](?:8|16|32|64)$|^(?:arg|param|val|var|str|buf)s?[0-9]$"
)
_NAMING_WORDS = frozenset(
    b"password passwords passwd passphrase pass passe pwd pw secret token key auth credentials".split()
)
_MOST_WORDS = 8  # in the name of a variable; random text falls into more
_PLAIN_WORDS = frozenset(
    b"none null nil true false undefined string text bytes bool boolean required optional empty unset hidden default"
    b" unknown object number value test user username name input prompt auto disabled enabled include omit masked"
    b" encrypted plain with from must this that void char self never always same blank array field foobar invalid"
    b" incorrect valid wrong new old current hashed bad my the some mock a an is to of not".split()
)
# A bare word that ends like this is a variable, as in `password = argon2Hash`.
_CODE_WORDS = (
    *_NAMING_WORDS,
    *b"hash hashed hasher digest value input field str string bytes buffer buf text data encoded encrypted".split(),
    *b"result param arg var plain salt".split(),
)
# Plain words run together, as in "wrongpassword".
_ONLY_PLAIN_WORDS = Pattern(
    f"(?:{b'|'.join(sorted(word for word in _PLAIN_WORDS | _NAMING_WORDS if len(word) > 1)).decode()}"
    "|correct|right|other|another|different|strong|weak|short|long|good|fake|dummy|sample|example|expired|real){2,4}"
)
_FOR_A_TEST = Pattern(r"(?i)(?:test|new|old)[_-]?pass(?:word)?[0-9!]{0,4}")
_LABELS = {"pass": "password", "key": "api-key"}


def named_secret(name: bytes, value: bytes, form: Form = "quoted") -> Finding | None:
    """The part of a value that its name makes a secret."""
    kind = kind_of_name(name)
    if kind is None:
        return None
    if kind == "cookie":
        return headers.cookies(value)
    if kind == "authorization" or (kind != "password" and value[:7].lower() == b"bearer "):
        return headers.authorization(value)
    if kind == "pass" and (form == "setting" or name.isupper()):
        kind = "password"
    return Finding(0, len(value), _LABELS.get(kind, kind)) if _is_secret(kind, value[:HEAD], form) else None


def _is_secret(kind: str, value: bytes, form: Form) -> bool:
    is_password = kind == "password"
    if len(value) < (4 if is_password else 8) or _is_code(value, form) or is_location(value) or is_stand_in(value):
        return False
    if _NUMBER.fullmatch(value):
        return value.isdigit() and len(value) >= (6 if is_password else 16) and form != "code"
    if b" " in value:
        return (is_password and form == "setting") or _is_phrase(value, is_password)
    if kind == "key":
        return len(value) >= 16 and looks_generated(value)
    is_identifier = form in ("line", "code") and _IDENTIFIER.fullmatch(value)
    if is_identifier and _is_variable(value):
        return False
    if len(value) >= 12 and looks_generated(value):
        return True
    if form != "setting" and _FOR_A_TEST.fullmatch(value):
        return False
    parts = words(value)
    names_itself = not _NAMING_WORDS.isdisjoint(parts)
    if _LETTERS.fullmatch(value):
        if all(part in _PLAIN_WORDS or part in _NAMING_WORDS for part in parts):
            return False
        if form == "setting":
            return not (names_itself and value.isupper())
        if _ONLY_PLAIN_WORDS.fullmatch(b"".join(parts)):
            return False
        if not is_password or names_itself or form == "code" or len(value) < 5 or not value.isascii():
            return False
        return not value.istitle() if form == "quoted" else value.islower() and b"_" not in value
    if is_identifier:
        if _TYPE.search(value) or (b"_" in value and not looks_generated(value)):
            return False
        return not (names_itself and len(parts[-1]) < 2) and (is_password or form == "line")
    return is_password or (any(part.isdigit() for part in parts) and form != "code")


def _is_variable(identifier: bytes) -> bool:
    """Whether it is a few words that end as a variable's name does, such as `Ed25519PrivateKey`."""
    if not identifier.lower().rstrip(b"_?!").endswith(_CODE_WORDS):
        return False
    parts = words(identifier)
    return len(parts) <= _MOST_WORDS and parts[-1] in _CODE_WORDS


def _is_code(value: bytes, form: Form) -> bool:
    if form == "quoted":
        return False
    is_expression = (_CALL_OR_LOOKUP if form == "setting" else _EXPRESSION).match(value)
    if (form != "setting" and _ATTRIBUTE.match(value)) or (form == "code" and _BRACKET.search(value)):
        return True
    # A generated password may hold any punctuation, but source code closes its brackets or has none.
    is_random = form != "code" and len(value) >= 10 and not value.endswith((b")", b"]", b"(", b"[", b"{"))
    return bool(is_expression) and not (is_random and looks_generated(value))


def _is_phrase(value: bytes, is_password: bool) -> bool:
    """Whether a value with spaces is a secret. Most are labels or messages."""
    parts = words(value)
    if not value.isascii() or not _NAMING_WORDS.isdisjoint(parts):
        return False
    if any(len(piece) >= 24 and looks_generated(piece) for piece in value.split()) and value.count(b" ") < 4:
        return True
    is_words = value.replace(b" ", b"").isalpha() and value.islower() and len(parts) >= 4
    return is_password and _PLAIN_WORDS.isdisjoint(parts) and (is_words or any(map(looks_generated, value.split())))
