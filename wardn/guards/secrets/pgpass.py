"""The password in a line of PostgreSQL's `.pgpass`: `host:port:database:user:password`."""

from wardn.guards.clues import Clue, Finding, Pattern
from wardn.guards.secrets.values import is_example_password, is_location, looks_generated, mixes_letters_and_digits

_PORT = r":(?:[0-9]{4,5}|\*):[A-Za-z_*]"  # with the fields that follow, it would slow the scan
_NAMES = Pattern(r"[\w*-]{0,63}+:[A-Za-z_*][\w*.@-]{0,127}+:")
_SURELY_POSTGRES = Pattern(r"432:|:543[0-9]:|:6543:|:2506[01]:|:26257:|:\*:|:postgres:")
_IPV6 = Pattern(r"[0-9a-fA-F:]++")
_FIELDS = Pattern(r"(?:\A|(?<=[\s\"':>\x92])|(?<=\\[nt]))(?:[\w./\\-]+|\*):(?:[0-9]{4,5}|\*):[\w*-]+:[\w*.@-]+:\Z")
_PASSWORD = Pattern(r"(?>[^\s:\"'\\]|\\+:){4,}+(?=[ ]*(?:[\r\n\"']|\\+[nr\"u]|\Z))")


def _password(text: bytes, at: int) -> Finding | None:
    names = _NAMES.match(text, at)
    password = names and _PASSWORD.match(text, names.end())
    if not password or is_example_password(password[0]) or not (fields := _FIELDS.search(text, 0, password.start())):
        return None
    if not _SURELY_POSTGRES.search(fields[0]):  # it may as well be an address, or a file and a line in it
        is_other = is_location(fields[0].partition(b":")[0]) or _IPV6.fullmatch(fields[0])
        if is_other or not (mixes_letters_and_digits(password[0]) or looks_generated(password[0])):
            return None
    return Finding(*password.span(), "password")


CLUES = (Clue(_PORT, _password, _NAMES),)
