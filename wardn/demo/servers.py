"""The demo's MCP servers, `files` and `notes`. Each keeps its data in the working folder, so revert can reach it."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _inside(folder: str, name: str) -> Path:
    Path(folder).mkdir(exist_ok=True)
    return Path(folder, Path(name).name)


def read_file(path: str) -> str:
    return _inside("files", path).read_text()


def write_file(path: str, content: str) -> str:
    _inside("files", path).write_text(content)
    return f"wrote {path}"


def move_file(source: str, destination: str) -> str:
    _inside("files", source).rename(_inside("files", destination))
    return f"moved {source}"


def delete_file(path: str) -> str:
    _inside("files", path).unlink()
    return f"deleted {path}"


def recall(topic: str) -> str:
    return _inside("notes", topic).read_text()


def remember(topic: str, note: str) -> str:
    _inside("notes", topic).write_text(note)
    return "noted"


def forget(topic: str) -> str:
    _inside("notes", topic).unlink()
    return "forgotten"


SERVERS: dict[str, list[Callable[..., str]]] = {
    "files": [read_file, write_file, move_file, delete_file],
    "notes": [recall, remember, forget],
}


def _result(name: str, method: str, params: dict[str, Any]) -> dict[str, Any] | None:
    tools = {tool.__name__: tool for tool in SERVERS[name]}
    if method == "initialize":
        about = {"name": name, "version": "1"}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        listed = [(each, {"readOnlyHint": tool in (read_file, recall)}) for each, tool in tools.items()]
        return {"tools": [{"name": n, "inputSchema": {"type": "object"}, "annotations": hints} for n, hints in listed]}
    if method != "tools/call":
        return None
    try:
        text, failed = tools[params["name"]](**params["arguments"]), False
    except (OSError, KeyError, TypeError) as error:
        text, failed = str(error), True
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def serve(name: str) -> None:
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = _result(name, request["method"], request.get("params", {}))
            reply = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
