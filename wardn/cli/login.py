"""`wardn login`."""

import contextlib
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from wardn.base.errors import WardnError
from wardn.base.terminal import printable
from wardn.hooks.hosts import all_hosts

if TYPE_CHECKING:
    from wardn.mcp.config.spec import ServerSpec

_USUAL_FILES = (
    "servers.json",
    *(host.project_servers for host in all_hosts() if host.project_servers.endswith("mcp.json")),
)


def login(server: str, /, *, servers: Path | None = None, no_browser: bool = False, forget: bool = False) -> None:
    """Log in to a remote server with OAuth. Running gates pick the login up, and refresh it.

    Example: `wardn login linear --servers servers.json`

    Parameters
    ----------
    server
        The server's name in the servers file, or its URL.
    servers
        The servers file. Default: servers.json, .mcp.json or an editor's, in this folder.
    no_browser
        Only print the address to visit.
    forget
        Delete the login instead.
    """
    from wardn.mcp.transports.oauth import store
    from wardn.mcp.transports.oauth.login import log_in

    spec = _find(server, servers)
    if forget:
        if not store.login_path(spec.url).exists():
            raise WardnError(f"there is no login to {server}")
        store.login_path(spec.url).unlink()
        print(f"Forgot the login to {printable(server)}.")
        return
    if any(name.lower() == "authorization" for name in spec.headers):
        raise WardnError(f"server {server} has its own Authorization header; remove that to log in instead")

    def invite(url: str, arrived: Callable[[str], bool]) -> None:
        print(f"To log in, visit:\n\n{printable(url)}\n", flush=True)
        print("If the browser is on another machine, paste the address where it ends up here.", flush=True)
        threading.Thread(target=_read_pasted, args=[arrived], daemon=True).start()
        if not no_browser:
            import webbrowser

            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    log_in(spec, invite)
    print(f"Logged in to {printable(server)}.")


def _read_pasted(arrived: Callable[[str], bool]) -> None:
    # Not sys.stdin: a daemon thread stuck inside its lock would abort the interpreter at exit.
    with contextlib.suppress(OSError, ValueError), open(0, "rb", buffering=0, closefd=False) as keyboard:
        for line in keyboard:
            if line.strip() and not arrived(line.decode().strip()):
                print("That is not where this login ends.", file=sys.stderr)


def _find(server: str, path: Path | None) -> "ServerSpec":
    from wardn.mcp.config.servers_file import load_servers
    from wardn.mcp.config.spec import ServerSpec, checked_url

    if server.startswith(("https://", "http://")):
        try:
            checked_url(server)
        except ValueError:
            raise WardnError(f"{server} is no address of a server; write it as https://HOST/PATH") from None
        return ServerSpec(name=server, transport="http", url=server)
    path = path or next((Path(name) for name in _USUAL_FILES if Path(name).is_file()), None)
    if path is None:
        raise WardnError(f"say where {server} is described, with --servers FILE, or give its URL")
    remote = {spec.name: spec for spec in load_servers(path) if spec.url}
    if server not in remote:
        raise WardnError(f"{path} has no remote server named {server}; it has: {', '.join(remote) or 'none'}")
    return remote[server]
