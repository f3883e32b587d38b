"""Which servers cannot go behind the gate. There a server loses its name, and all that the client ties to it."""

import contextlib
import re
from collections import Counter
from typing import Any

from wardn.base.errors import WardnError
from wardn.base.jsontext import strings
from wardn.hooks.config_locations import GATE_NAME, Client, Table, runs_proxy
from wardn.hooks.install.documents import Document, open_document
from wardn.mcp.config.servers_file import check_entry, unapplied_keys

ALLOWED = ["mcp", "allowed"]  # Gemini starts only the servers in this list, if there is one
_ENABLEMENT = "mcp-server-enablement.json"  # where `gemini mcp disable` writes


class Ties:
    """A client's settings as they are before the install."""

    def __init__(self, client: Client) -> None:
        self._host = client.host
        self._settings = {path: open_document(path) for path in client.files()}
        self._names = Counter(
            name for table in client.tables for name in self._settings[table.path].container(table.keys, dict)
        )
        self._further: list[tuple[Document, bool]] = []  # True marks another project's
        user = self._settings[client.tables[0].path]
        for path, foreign in client.host.further_settings(user.path, user.data):
            with contextlib.suppress(WardnError, OSError):  # the client cannot read it either
                if path not in self._settings and (document := open_document(path)).data:
                    self._further.append((document, foreign))

    def reason_to_stay(self, table: Table, name: str, entry: Any) -> str | None:
        """Why moving this server would break it or loosen something. Empty for wardn itself, None if it can move."""
        if GATE_NAME.fullmatch(name) or runs_proxy(entry):
            return ""
        if not isinstance(entry, dict) or not entry.keys() & {"command", "url", "httpUrl", "serverUrl"}:
            return "it has no command or url"
        if entry.get("type") in ("ws", "sdk"):
            return f"wardn does not speak {entry['type']}"
        own = [*self._host.entry_timeouts, *self._host.entry_shared]
        own += [key for key, value in self._host.entry_defaults.items() if entry.get(key) == value]
        if unapplied := [key for key in unapplied_keys(entry) if key not in own]:
            return f"only the client can apply its {', '.join(unapplied)}"
        try:
            check_entry(name, entry)
        except ValueError as error:
            return f"wardn cannot read its entry ({error})"
        login = entry.get("oauth") or entry.get("auth") or {}
        if login.keys() & {"clientId", "client_id", "CLIENT_ID"} and "callbackPort" not in login:
            return "its OAuth client is registered for the client's own redirect address"
        if self._names[name] > 1:
            return "two of its lists have that name, and one is meant to hide the other"
        if entry.get("disabled") is True or entry.get("enabled") is False:
            return "it is switched off"
        further = [document for document, foreign in self._further if table.scope == "user" or not foreign]
        for document in [*self._settings.values(), *further]:
            if _switches_off(document, name):
                return f"it is switched off in {document.path}"
            if what := _what_names(document, name):
                return f"{what} in {document.path} names it"
            if document.get(ALLOWED) and document.path != table.path:
                return f"mcp.allowed in {document.path} would shut wardn out"
        return None

    def odd_ones(self, moving: dict[str, Any], behind: dict[str, Any]) -> dict[str, str]:
        """The servers that differ in a setting which the one entry must have for all of them, each with the reason."""
        odd: dict[str, str] = {}
        for key in self._host.entry_shared:
            first, *others = [entry.get(key) or None for entry in (behind or moving).values()] or [None]
            common = first if all(value == first for value in others) else None
            why = f"its {key} differs from that of the other servers, and the gate has one for all"
            odd |= {name: why for name, entry in moving.items() if (entry.get(key) or None) != common}
        return odd


def _switches_off(document: Document, name: str) -> bool:
    if document.path.name == _ENABLEMENT:
        return document.get([name.lower().strip(), "enabled"]) is False
    allowed = document.get(ALLOWED)
    off = [document.get(["mcp", "excluded"]), document.get(["disabledMcpjsonServers"])]
    for project in document.container(["projects"], dict):
        off += [document.get(["projects", project, key]) for key in ("disabledMcpServers", "disabledMcpjsonServers")]
    return name in strings(off) or bool(allowed and name not in strings(allowed))


def _what_names(document: Document, name: str) -> str:
    """The restriction in this file that finds the server's tools by its name."""
    spelled = re.sub(r"\\\W", ".", re.escape(name))  # hosts turn odd characters into underscores
    mention = re.compile(rf"mcp_(_?){spelled}(?:$|_\1|[^\w-])")
    hooks = document.get(["hooks"])
    groups = [group for event in hooks.values() for group in _objects(event)] if isinstance(hooks, dict) else []
    rules = [rule for rule in _objects(document.get(["rule"])) if rule.get("decision") != "allow"]
    places = {
        "permissions.deny": document.get(["permissions", "deny"]),
        "permissions.ask": document.get(["permissions", "ask"]),
        "tools.exclude": document.get(["tools", "exclude"]),
        "a hook's matcher": [group.get("matcher") for group in groups],
        "a rule": [[rule.get("toolName"), f"mcp_{rule.get('mcpName')}"] for rule in rules],
    }
    return next((what for what, texts in places.items() if any(map(mention.search, strings(texts)))), "")


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
