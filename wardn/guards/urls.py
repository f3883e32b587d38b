r"""The hosts that URLs and mail addresses name.

Programs disagree about odd text. To a browser `https://a.com\@b.com` is on a.com, and to curl it is on b.com. So a text
has a set of hosts, one for each reading. Each is in the form that the WHATWG URL standard gives it: lower case, in
ASCII, and an IP address in its usual spelling.
"""

import contextlib
import functools
import ipaddress
import itertools
import re
from collections.abc import Iterator

import ada_url

NO_HOST = ""
"""A URL in which no host can be read, such as `file:///x`. No allow rule takes it."""
ANY_HOST = "?"
"""An address that cannot be read, and so may lead anywhere."""
MAX_ADDRESSES = 10_000  # in one text
_MAX_AUTHORITY = 4096

_WEB = r"(?i:https?|wss?|ftp)"
_AFTER_SCHEME = rf"{_WEB}:[/\\]*+|[A-Za-z][A-Za-z0-9+.:-]{{0,64}}://|[/\\]{{2,}}+"
_STARTS_URL = re.compile(_AFTER_SCHEME)
_URL_IN_TEXT = re.compile(rf"(?:(?<=[A-Za-z0-9])://|(?<![A-Za-z0-9]){_WEB}:(?=[/\\])[/\\]*+)(?=([^\s/?#]{{0,4097}}))")
_END_IN_TEXT = re.compile(r"[\"'`<>),;|\\]|(?<![.:!*}])[.:!*}]++$")
_HOST_CONTINUES = re.compile(r"@|[\"'`),;|][\w-]*+\.\w")
_PADDING = "".join(map(chr, range(0x21))) + "\ufeff"
_LINE_BREAKS = str.maketrans("", "", "\t\r\n")
_PLAIN_HOST = re.compile(r"[a-z0-9_.-]*+")
_MAIL_DOMAIN = re.compile(r"([%!][^\s@%!,;<>]*+)?@(\[[^\]@]{0,64}+\]|[^\s@,;<>()\"]*+)")
_MAIL_COMMENT = re.compile(r"\([^()]*+\)")
_NO_MAIL_ITEM = re.compile(r'"[^"]*+"|\([^()]*+\)')  # a name or a comment, which may hold a comma
_MAIL_SPACE = re.compile(r"(?<!\s)\s*+([.@])\s*+")


def hosts_in_text(text: str) -> set[str]:
    """The hosts of the URLs that stand anywhere in a text."""
    if ":" not in text:
        return set()
    authorities = [found[1] for found in itertools.islice(_URL_IN_TEXT.finditer(text), MAX_ADDRESSES + 1)]
    if len(authorities) > MAX_ADDRESSES:
        return {ANY_HOST}
    hosts = set()
    for authority in set(authorities):
        # What ends a URL in prose or code is also allowed before an `@`, and even in a host.
        ended = _END_IN_TEXT.split(authority if "[" in authority else authority.replace("]", ")"), maxsplit=1)[0]
        hosts |= _readings(ended)
        if len(authority) > _MAX_AUTHORITY or _HOST_CONTINUES.search(authority):
            hosts |= _readings(authority)
    url = text.strip(_PADDING)
    if _STARTS_URL.match(url) and url[0].isalpha():
        whole = hosts_of_address(url)
        hosts |= whole - {ANY_HOST, NO_HOST} if re.search(r"\s", url) else whole
    return hosts


def hosts_of_address(text: str) -> set[str]:
    """The hosts of a text that is meant as one address: a URL, `host/path` or `user@host:path`."""
    url = text.strip(_PADDING).translate(_LINE_BREAKS)
    if url == ANY_HOST:
        return {ANY_HOST}
    if url[:7].lower() == "mailto:":
        return mail_hosts(url.replace("%40", "@").replace("?", ",").replace("&", ","))
    scheme = _STARTS_URL.match(url)
    authority = re.split(r"[/?#]", url[scheme.end() if scheme else 0 :], maxsplit=1)[0]
    if not scheme and authority.strip(".~") == "":
        return {NO_HOST} if url else set()  # a path
    if not scheme and (remote := re.fullmatch(r"([^:\[\]]++):(?!\d++$)[^:@]*+", authority)):
        authority = remote[1]
    with contextlib.suppress(ValueError):
        authority = f"[{ipaddress.IPv6Address(authority)}]"
    hosts = _readings(authority)
    if re.search(r"[\t\r\n]", text.strip(_PADDING)):
        hosts |= hosts_of_address(text.strip(_PADDING).split()[0])
    return hosts | {ANY_HOST} if authority and NO_HOST in hosts else hosts


def is_elsewhere(host: str) -> bool:
    """Whether a host may be another machine than this one."""
    return host != NO_HOST and not re.fullmatch(r"(?:.*\.)?localhost|127(?:\.\d++){3}|0\.0\.0\.0|\[?::1\]?", host)


def mail_hosts(text: str) -> set[str]:
    """The domains of the mail addresses in a text, which may have names, comments and several addresses."""
    if "@" not in text:
        return set()
    tidy = _MAIL_SPACE.sub(r"\1", _MAIL_COMMENT.sub("", text))
    found = {*_MAIL_DOMAIN.findall(text), *_MAIL_DOMAIN.findall(tidy)}
    if len(found) > MAX_ADDRESSES:
        return {ANY_HOST}
    # Some mail servers pass `a%b.com@c.com` on to b.com.
    domains = {domain for _, domain in found} | {route[1:] for route, _ in found if route}
    literals = (re.sub(r"^\[([\d.]++)\]$", r"\1", domain) for domain in domains)
    return {host or ANY_HOST for domain in literals for host in _hosts(domain[: _MAX_AUTHORITY + 1], port=False)}


def has_item_without_host(text: str) -> bool:
    """Whether a list of addresses has an item such as `bob`, which a mail server completes as it likes."""
    items = re.split(r"[,;\r\n]", _NO_MAIL_ITEM.sub("x", text))
    return any(item.strip() and "@" not in item and "://" not in item for item in items)


def host_glob(glob: str) -> str:
    """A glob in the form that hosts have here."""
    if not re.search(r"[*?]", glob):
        return min(_hosts(f"[{glob}]" if glob.count(":") > 1 and "[" not in glob else glob), key=_preference) or glob
    labels = glob.encode(errors="backslashreplace").decode().lower().removesuffix(".").split(".")
    return ".".join(label if label.isascii() else ada_url.idna_to_ascii(label).decode() or label for label in labels)


def _preference(host: str) -> tuple[bool, bool]:
    """Lowest for the form that a rule's glob takes: IPv4 before IPv6, and punycode before any other spelling."""
    return ":" in host, "xn--" not in host


def _readings(authority: str) -> set[str]:
    """The standard ends an authority at a backslash, and RFC 3986 does not. Some parsers stop at the first `@`."""
    if len(authority) > _MAX_AUTHORITY:
        return {ANY_HOST}
    hosts = {authority.partition("\\")[0].rpartition("@")[2], *(authority.split("@")[1:] or [authority])}
    return {host for each in hosts for host in _hosts(each)}


@functools.lru_cache(maxsize=1024)
def _hosts(written: str, port: bool = True) -> frozenset[str]:
    """The readings of a host and its port."""
    if len(written) > _MAX_AUTHORITY or re.search(r"[\x00-\x20/?#\\\ud800-\udfff]", written) or not written:
        return frozenset({NO_HOST})
    try:
        url = ada_url.URL(f"http://{written}/")
    except ValueError:
        return frozenset({NO_HOST})
    if not port and ":" in written and written[0] != "[":
        return frozenset({NO_HOST})
    return frozenset(_forms(url.hostname, written))


def _forms(host: str, written: str) -> Iterator[str]:
    if host.startswith("["):
        address = ipaddress.IPv6Address(host[1:-1])
        yield from filter(None, (host[1:-1], address.ipv4_mapped and str(address.ipv4_mapped)))
        return
    plain = _PLAIN_HOST.match(host)
    assert plain
    yield plain[0].rstrip(".")
    if plain[0] != host:  # the standard allows signs such as `;` and `{`, at which other parsers stop or expand
        yield NO_HOST
    if not written.isascii():  # the older rules for international names, which Python uses, turn ß into ss
        with contextlib.suppress(UnicodeError):
            yield from _hosts(written.encode("idna").decode())
