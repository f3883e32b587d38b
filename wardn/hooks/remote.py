"""`wardn hook --connect URL`: the visit goes to a `wardn serve`, with what only this machine knows."""

import http.client
import json
import os
import time
from typing import Any
from urllib.parse import urlsplit

import msgspec

from wardn.base.errors import WardnError
from wardn.base.home import state_path
from wardn.hooks import link, workstation
from wardn.hooks.events import Reply
from wardn.hooks.visits import read_visit


def send(url: str, document: dict[str, Any], until: float) -> Reply:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise WardnError(f"--connect {url}: write the address of a `wardn serve`, such as http://127.0.0.1:8000/mcp")
    headers = {"Content-Type": "application/json"}
    if token := os.environ.get("WARDN_TOKEN", "").strip():
        if not (token.isascii() and token.isprintable()):
            raise WardnError("WARDN_TOKEN is not a token from `wardn token add`")
        headers["Authorization"] = f"Bearer {token}"
    visit = read_visit(document)
    if not workstation.prepare(visit):
        return {}
    visit.own_files = list(map(str, workstation.own_files(visit.project)))
    visit.state = [str(state_path())]
    visit.wait_s = until - time.monotonic()
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    path = parts.path.rstrip("/").removesuffix("/mcp").removesuffix("/hook") + "/hook"
    try:
        connection = kind(parts.hostname, parts.port, timeout=link.SILENCE_S)
        connection.request("POST", path, json.dumps(msgspec.to_builtins(visit)).encode(), headers)
        response = connection.getresponse()
        answer = response.read()
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise WardnError(f"no answer from {url} ({error}); check that `wardn serve` runs there") from None
    if response.status in (401, 403):
        raise WardnError(f"{url} refuses the token; set WARDN_TOKEN to an agent's token from `wardn token add`")
    if response.status != 200:
        raise WardnError(f"{url} answered {response.status} {response.reason}; check that it is a `wardn serve`")
    return link.unpack(answer)
