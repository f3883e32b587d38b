"""Which servers must stay with the client. Behind the gate, the settings that name a server no longer apply to it."""

import contextlib
import re
from collections import Counter
from typing import Any

from wardn.base.errors import WardnError
from wardn.base.jsontext import strings
from wardn.hooks.config_locations import GATE_NAME, Client, Table, runs_proxy
from wardn.hooks.hosts import all_hosts
from wardn.hooks.install.documents import Document, open_document
from wardn.mcp.config.server_entry import as_object, parse_entry, transport_of, unapplied_keys
from wardn.mcp.config.servers_vars import LeftOut


class MoveCheck:
    """Checks servers against a client's settings as they are before the install."""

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
            transport_of(name, parsed := parse_entry(entry))
        except (ValueError, LeftOut) as error:
            return f"wardn cannot read its entry ({error})"
        if parsed.oauth.client_id and not parsed.oauth.callback_port:
            return "its OAuth client is registered for the client's own redirect address"
        if self._names[name] > 1:
            return "two of its lists have that name, and one is meant to hide the other"
        if parsed.disabled or not parsed.enabled:
            return "it is switched off"
        further = [document for document, foreign in self._further if table.scope == "user" or not foreign]
        for document in [*self._settings.values(), *further]:  # in any host's terms, since they borrow each other's
            if any(host.switches_off(document.path, document.data, name) for host in all_hosts()):
                return f"it is switched off in {document.path}"
            if what := _what_names(document, name):
                return f"{what} in {document.path} names it"
            if (keys := self._host.allowlist) and document.get(keys) and document.path != table.path:
                return f"{'.'.join(keys)} in {document.path} would shut wardn out"
        return None

    def differing(self, moving: dict[str, Any], behind: dict[str, Any]) -> dict[str, str]:
        """The servers that differ in a setting which the one entry must have for all of them, each with the reason."""
        odd: dict[str, str] = {}
        for key in self._host.entry_shared:
            first, *others = [entry.get(key) or None for entry in (behind or moving).values()] or [None]
            common = first if all(value == first for value in others) else None
            why = f"its {key} differs from that of the other servers, and the gate has one for all"
            odd |= {name: why for name, entry in moving.items() if (entry.get(key) or None) != common}
        return odd


def _what_names(document: Document, name: str) -> str:
    """The restriction in this file that finds the server's tools by its name."""
    spelled = re.sub(r"\\\W", ".", re.escape(name))  # hosts turn odd characters into underscores
    mention = re.compile(rf"mcp_(_?){spelled}(?:$|_\1|[^\w-])")
    events = (groups for groups in as_object(document.get(["hooks"])).values() if isinstance(groups, list))
    places = {what: texts for host in all_hosts() for what, texts in host.tool_restrictions(document.data).items()}
    places["a hook's matcher"] = [as_object(group).get("matcher") for groups in events for group in groups]
    return next((what for what, texts in places.items() if any(map(mention.search, strings(texts)))), "")
