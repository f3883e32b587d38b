"""A key-value MCP server that starts at once. With a file as its argument, it keeps its data there."""

import json
import os
import sys

TOOLS = {"get": {"readOnlyHint": True}, "put": {}, "drop": {"destructiveHint": True}, "pay": {"readOnlyHint": False}}


def call(data, tool, args):
    key = str(args.get("key"))
    if tool == "put":
        data[key] = args.get("text", "")
    elif tool in ("get", "drop") and key not in data:
        return {"content": [{"type": "text", "text": "no such key"}], "isError": True}
    elif tool == "drop":
        del data[key]
    return {"content": [{"type": "text", "text": data[key] if tool == "get" else "ok"}]}


def main(path=None):
    data = {}
    if path and os.path.exists(path):
        with open(path) as file:
            data = json.load(file)
    for line in sys.stdin:
        message = json.loads(line)
        method, params = message.get("method"), message.get("params", {})
        if method == "initialize":
            about = {"name": "kv", "version": "1"}
            answer = {"result": {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}}, "serverInfo": about}}
        elif method == "tools/list":
            tools = [{"name": n, "inputSchema": {"type": "object"}, "annotations": a} for n, a in TOOLS.items()]
            answer = {"result": {"tools": tools}}
        elif method == "tools/call":
            answer = {"result": call(data, params["name"], params.get("arguments", {}))}
            if path:
                with open(path, "w") as file:
                    json.dump(data, file)
        else:
            answer = {"error": {"code": -32601, "message": "no such method"}}
        if "id" in message:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
