"""Variables in a servers file, in each client's spelling."""

import io
import os
import re
from pathlib import Path
from typing import Any

from wardn.base import log
from wardn.base.files import read_text
from wardn.hooks.hosts import all_hosts, variables

_BRACED = re.compile(r"\$\{(?P<kind>env:|input:)?(?P<name>[\w./-]+)(?::-(?P<default>[^{}]*))?\}")
_BRACED_OR_BARE = re.compile(_BRACED.pattern + r"|\$(?P<bare>[A-Za-z_]\w*)")


class LeftOut(Exception):
    """An entry is well formed, but needs something that is not here. It costs only that server."""


class Variables:
    """Fills in ${NAME}, ${env:NAME}, ${input:NAME} and an editor's own, such as ${workspaceFolder}, for one file."""

    def __init__(self, path: Path, document: dict[str, Any]) -> None:
        self.workspace = Path(os.environ.get("WARDN_WORKSPACE") or _project_of(path))  # `wardn install` sets that
        self._bare = any(
            path.absolute().parent.name == host.folder or path.name.startswith(f"{host.client}-")
            for host in all_hosts()
            if host.bare_variables
        )
        self._known = {
            "userHome": str(Path.home()),
            "workspaceFolder": str(self.workspace),
            "workspaceRoot": str(self.workspace),
            "workspaceFolderBasename": self.workspace.name,
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        section = document.get("mcp")
        inputs = (section if isinstance(section, dict) else document).get("inputs")
        self._defaults = {
            str(item.get("id")): str(item["default"])
            for item in (inputs if isinstance(inputs, list) else ())
            if isinstance(item, dict) and "default" in item
        }

    def expand(self, value: str | float | bool, *, env: bool = False) -> str:
        """The value as text, with its variables filled in. `env` says that it is a value in `env`."""
        if not isinstance(value, str):
            return str(value).lower()
        # To most clients a bare $NAME is a shell's business or part of a password, unless it is the whole value.
        bare = self._bare or (env and value[1:].isidentifier())
        return (_BRACED_OR_BARE if bare else _BRACED).sub(lambda found: self._value(found, env), value)

    def path(self, value: str) -> Path:
        return self.workspace / os.path.expanduser(self.expand(value))

    def _value(self, found: re.Match[str], env: bool) -> str:
        name = found["name"] or found["bare"]
        if found["kind"] == "input:":
            key = variables.for_input(name)
            if (answer := os.environ.get(key, self._defaults.get(name))) is None:
                raise LeftOut(f"it needs the input {name}; set {key}")
            return answer
        if not found["kind"] and name in self._known:
            return self._known[name]
        if found["default"] is not None:
            return os.environ.get(name) or found["default"]
        if name in os.environ:
            return os.environ[name]
        if found["name"]:
            log.warning(f"the servers file uses the variable {name}, which is not set")
        return "" if found["kind"] or (env and self._bare) else found[0]


def _project_of(file: Path) -> Path:
    """The project's folder, if the file is where some host keeps a project's servers. Otherwise the working folder."""
    folder = file.absolute().parent
    in_hosts_folder = any(folder.name == host.folder and "/" in host.project_servers for host in all_hosts())
    if in_hosts_folder and folder.parent != Path.home():
        return folder.parent
    return folder if any(file.name == host.project_servers for host in all_hosts()) else Path.cwd()


def read_env_file(path: Path) -> dict[str, str]:
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(read_text(path, "envFile")), interpolate=False)
    return {name: value for name, value in values.items() if value is not None}
