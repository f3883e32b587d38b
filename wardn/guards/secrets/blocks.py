"""Private keys in PEM, OpenSSH, PGP and PuTTY form, whole or cut short at either end."""

from wardn.guards.clues import Clue, Finding, Pattern

_KIND = "private-key"
_CHAR = r"(?>[A-Za-z0-9+/]|\\+/|\\+u002[bB])"
# Between two lines of a key there may be line numbers, file names, quotes and comment marks.
_GAP = r"(?:(?!-----)[\s\S])"
_LINE = rf"(?=[A-Za-z+/]{{0,70}}[0-9]|MII|AAAA){_CHAR}{{32,}}+=*"
_BREAK = r"""(?>[\s"',+#*>|]|\\+[nr]|[0-9]+(?:\t|\\+t))"""
_BEGIN = Pattern(r"-{4,5} ?BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY\Z")
_END = Pattern(r"-{4,5} ?END [A-Z0-9 ]{0,24}PRIVATE KEY\Z")
_ARMOUR = Pattern(r"(?: BLOCK)? ?-{4,5}")
_FOOTER = r"-{4,5} ?END [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_BODY = Pattern(
    rf"(?:{_GAP}{{0,200}}?{_LINE}|{_BREAK}*+(?![A-Za-z][a-z]{{5}}|[xX]{{6}}){_CHAR}{{16,}}+=*(?!\.\.\.))"
    rf"(?>{_GAP}{{1,100}}?{_LINE}|(?:\r?\n|\\+n)[ \t]*{_CHAR}{{32,}}+=*)*+"
    rf"(?:{_GAP}{{0,160}}?{_FOOTER}|(?:\r?\n|\\+n){_CHAR}++=*(?=[\r\n\\\"]|\Z))?"
)
# Matched against reversed text: a short last line, then whole ones.
_BODY_BACKWARDS = Pattern(
    r"(?:(?>\s|[nr]\\+){1,24}+[A-Za-z0-9+/=]{1,59}+(?!\\)){0,2}(?>(?>\s|[nr]\\+){1,24}+(?>(?!n\\)[A-Za-z0-9+/=]){40,}+)++"
)
_PUTTY = Pattern(r" [0-9]+(?:\s|\\+[nr])+([A-Za-z0-9+/=]{20,}+(?>(?>\s|\\+[nr])++[A-Za-z0-9+/=]++(?!-))*+)")
_ENCODED = Pattern(r"[A-Za-z0-9+/]{0,28}?(?:UFJJVkFURSBLRV|BSSVZBVEUgS0VZ|QUklWQVRFIEtFW)[A-Za-z0-9+/]{40,}=*")


def _armoured(text: bytes, at: int) -> Finding | None:
    armour = _ARMOUR.match(text, at)
    if not armour:
        return None
    if header := _BEGIN.search(text, max(at - 48, 0), at):
        body = _BODY.match(text, armour.end())
        return body and Finding(header.start(), body.end(), _KIND)
    if footer := _END.search(text, max(at - 48, 0), at):
        body = _BODY_BACKWARDS.match(text[: footer.start()][::-1])
        return body and Finding(footer.start() - body.end(), armour.end(), _KIND)
    return None


def _putty(text: bytes, at: int) -> Finding | None:
    match = _PUTTY.match(text, at)
    return match and Finding(*match.span(1), _KIND)


def _encoded(text: bytes, at: int) -> Finding | None:
    """A PEM key in base64 once more, as kubeconfig files and Kubernetes secrets hold it."""
    match = _ENCODED.match(text, at)
    return match and Finding(at - len("LS0tLS1CRUdJTi"), match.end(), _KIND)


CLUES = (Clue("PRIVATE KEY", _armoured), Clue("Private-Lines:", _putty), Clue("LS0tLS1CRUdJTi", _encoded))
