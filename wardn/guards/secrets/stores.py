"""What a command line hands to a secret store or a login, which is a secret whatever it is called."""

from collections.abc import Iterator
from functools import partial
from re import Match

from wardn.guards.clues import Clue, Finding, Layout, Pattern, Reading, only_flags
from wardn.guards.secrets.lines import QUOTED_TEXT
from wardn.guards.secrets.names import kind_of_name
from wardn.guards.secrets.values import is_example_password, is_location, looks_generated, mixes_letters_and_digits
from wardn.guards.work import Work

# Commands that take nothing but secrets.
_SECRET_STORES = (
    *(
        f"secret{s}{verb}"
        for s in ("", "s")
        for verb in (" set", " put", " add", " create", ":set", ":create", " import", " versions add")
    ),
    *("create secret", "secret update", "create-secret", "put-secret-value", "update-secret", "kv put", "kv patch"),
    *(
        "add-generic-password",
        "add-internet-password",
        "secret-tool store",
        "pass insert",
        "keyring set",
        "add-authtoken",
    ),
    *("config set --secret", "encrypt_string", "systemd-creds encrypt"),
)
# Commands that take settings too, so a plain word is none.
_SETTING_STORES = (
    *("env add", "env update", "env set", "env:set", "env:create", "config:set", "config set", "configure set"),
    *("variable set", "variables set", "variables --set", "put-parameter", "vault write"),
)
_LOGINS = (
    *(
        f"{tool} login"
        for tool in ("docker", "podman", "registry", "az", "oc", "cf", "vault", "auth", "cargo", "npm", "wandb")
    ),
    *("login -", "-stdin", "sudo -S", "chpasswd", "htpasswd -", "mongosh ", "ldapsearch "),
)
_PAYLOAD_OPTIONS = frozenset(b"--body -b -v --value --secret-string --secret-value --data --plaintext -w".split())
_LOGIN_OPTIONS = frozenset(b"-p -t -w --with-token".split())
_PAIR_OPTIONS = (b"--from-literal", b"--set")

_WORD = rf"(?:{QUOTED_TEXT}|(?P<bare>[^\s|;&\"'`\\<>()]++))"
_NEXT_WORD = Pattern(
    r"(?>[ \t]|\\+\r?\n)++(?P<input>(?:<|\\+u003[cC]){3} *)?"
    rf"(?P<name>--?[\w-]++=(?:[\w.-]++=(?!=))?|[\w.-]++=(?![=\s]))?{_WORD}"
)
_PIPED = Pattern(
    rf"\b(?:echo|printf)(?: -[neE]+| \\*[\"']?%s(?:\\+n)?\\*[\"']?)* +{_WORD} *\|(?:[^|;\n]*\|)?[^|;&\n]*\Z"
)
_HERE_DOCUMENT = Pattern(r"(?<!<)<<-? ?[\"']?(\w+)[\"']?[^\n]*\n[ \t]*((?s:.+?))\n[ \t]*\1\b")
_TRAILING_BREAK = Pattern(r"(?:\\+[nr])+\Z")
_VARIABLE_NAME = Pattern(r"[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+|[A-Z]{3,}")
_LONGEST = 8192


def _command(
    text: bytes, at: int, floor: int, work: Work, *, takes_settings: bool = False, is_login: bool = False
) -> Reading:
    earliest, latest = max(at - _LONGEST, floor), at + _LONGEST
    line_start = max(text.rfind(b"\n", earliest, at), earliest)
    last_space = text.rfind(b" ", at - 2, at) if text[at - 1] in b" -" else at  # some triggers reach into an option
    words = _words(text, last_space, latest, work)
    found = []
    for start, end in (*_input(text, line_start, at, latest, work), *_arguments(words, is_login)):
        value = _TRAILING_BREAK.sub(b"", text[start:end])
        is_setting = takes_settings and not (len(value) >= 8 and mixes_letters_and_digits(value))
        is_harmless = is_example_password(value) or is_location(value) or (is_setting and not looks_generated(value))
        if len(value) >= 4 and not is_harmless:
            found.append(Finding(start, start + len(value), "password" if is_login else "secret"))
    return Reading(found, at)


def _input(text: bytes, line_start: int, at: int, latest: int, work: Work) -> Iterator[tuple[int, int]]:
    """What is piped into the command, or given in a here-document."""
    if b"|" in text[line_start:at] and (piped := _PIPED.search(text, line_start, at)):
        yield _span(piped)
    mark = text.find(b"<<", line_start, max(text.find(b"\n", at, latest), 0))
    work.spend(3 + (at - line_start) // 32 + (100 if mark >= 0 else 0))
    if mark >= 0 and (document := _HERE_DOCUMENT.match(text, mark, latest)):
        yield document.span(2)


def _words(text: bytes, at: int, end: int, work: Work) -> Iterator[Match[bytes]]:
    for _ in range(64):
        if not (word := _NEXT_WORD.match(text, at, end)):
            return
        work.spend(5 + len(word[0]) // 64)
        yield word
        at = word.end()


def _arguments(words: Iterator[Match[bytes]], is_login: bool) -> Iterator[tuple[int, int]]:
    options = _LOGIN_OPTIONS if is_login else _PAYLOAD_OPTIONS
    previous = b""
    for word in words:
        name, value = word["name"] or b"", word["bare"] or word["text"]
        option = name.partition(b"=")[0]
        if word["input"] or option in options or (previous in options and not value.startswith(b"-")):
            yield _span(word)
        elif value[:2] in options and len(value) > 12:  # -bVALUE
            yield _span(word)[0] + 2, _span(word)[1]
        elif name:
            is_pair = name.count(b"=") == 2 and option in _PAIR_OPTIONS
            if not is_login and (is_pair or (name[:1] != b"-" and (previous[:1] != b"-" or previous in _PAIR_OPTIONS))):
                yield _span(word)
        elif b"=" in value.rstrip(b"=") and not is_login and (previous[:1] != b"-" or previous in _PAIR_OPTIONS):
            yield _span(word)[0] + value.index(b"=") + 1, _span(word)[1]  # the whole pair is in quotes
        elif b"-" not in (previous[:1], value[:1]) and not _VARIABLE_NAME.fullmatch(value) and b" " not in value:
            is_named = kind_of_name(previous) or _VARIABLE_NAME.fullmatch(previous)
            if (is_named and mixes_letters_and_digits(value)) or (len(value) >= 16 and looks_generated(value)):
                yield _span(word)
        previous = b"" if name else value


def _span(word: Match[bytes]) -> tuple[int, int]:
    return word.span("bare" if word["bare"] else "text")


_setting_store = partial(_command, takes_settings=True)
_login = partial(_command, is_login=True)
_ENDS_WORD = Pattern(r"(?<=[ -])|(?![\w.,(-])")
# Comments often speak of "a variable set to 3", and each would have a whole result decoded.
_IS_NO_PROSE = Pattern(rf"(?! (?:to|by|in|as|on|for|from|with|and|or|is)\b(?![=.-]))(?:{_ENDS_WORD.source})")
LAYOUTS = (
    *(Layout(phrase, _command, _ENDS_WORD) for phrase in _SECRET_STORES),
    *(Layout(phrase, _setting_store, _IS_NO_PROSE) for phrase in _SETTING_STORES),
    *(Layout(phrase, _login, _ENDS_WORD) for phrase in _LOGINS),
)
# The same commands as a list of words, which `pairs` reads once it is decoded.
CLUES = tuple(Clue(word, only_flags, Pattern(r"\s*,")) for word in ('"secret"', '"secretsmanager"'))
