"""The environment variables that a host must pass on to wardn, and through it to the servers."""

import os
import re

from wardn.base import trace

# Every process gets these.
STANDARD = {
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LC_ALL",
    "TERM",
    "TMPDIR",
    "TZ",
}
# What the proxy uses if it is set. A host that would turn an unset one into "" is asked only for those set at install.
OPTIONAL = (
    *("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "WARDN_SIGN_KEY"),
    *trace.VARIABLES,
)


def used_in(servers: object) -> set[str]:
    """Those that these entries use as $NAME or ${NAME}, less the standard ones."""
    from wardn.base.jsontext import strings

    return set(re.findall(r"\$\{?([A-Za-z_]\w*)", "\n".join(strings(servers)))) - STANDARD


def needed_or_set(own: list[str]) -> list[str]:
    """wardn's own variables, less the optional ones that are not set now."""
    return [name for name in own if name in os.environ or name not in OPTIONAL]


def for_input(name: str) -> str:
    """The variable that brings the proxy what the person answered to `${input:NAME}`."""
    return "WARDN_INPUT_" + re.sub(r"\W", "_", name).upper()
