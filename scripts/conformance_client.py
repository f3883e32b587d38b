"""What `scripts/conformance client` runs for each scenario: an agent and its person, with wardn in between.

The official SDK's client talks stdio to `wardn proxy`, so all that the suite's server sees on HTTP is wardn's doing.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, types

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT") or "{}")
MODERN = os.environ["MCP_CONFORMANCE_PROTOCOL_VERSION"] >= "2026-07-28"
WARDN = [sys.executable, "-m", "wardn"]
LOGINS = 3  # how often the person follows wardn's advice to log in
SAMPLES = {"string": "x", "integer": 1, "number": 1, "boolean": True, "object": {}, "array": []}


def log_in():
    """Visit the address that `wardn login` prints, as a browser would."""
    command = [*WARDN, "login", "remote", "--no-browser"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as login:
        for line in login.stdout:
            if line.startswith("http"):
                httpx2.get(line.strip(), follow_redirects=True)
    if login.returncode:
        sys.exit(login.returncode)


async def fill_in(context, params):
    fields = params.requested_schema.get("properties", {})
    defaults = {name: field["default"] for name, field in fields.items() if "default" in field}
    return types.ElicitResult(action="accept", content=defaults or dict.fromkeys(fields, True))


async def sample(context, params):
    return types.CreateMessageResult(role="assistant", content=types.TextContent(type="text", text=""), model="none")


async def no_roots(context):
    return types.ListRootsResult(roots=[])


async def use_everything(log):
    """Returns what the tools said."""
    from mcp.client.stdio import stdio_client

    words = [*WARDN[1:], "proxy", "--servers", "servers.json", "--policy", "observe"]
    gate = stdio_client(StdioServerParameters(command=WARDN[0], args=words, env=dict(os.environ)), errlog=log)
    answers = {"elicitation_callback": fill_in, "sampling_callback": sample, "list_roots_callback": no_roots}
    said = []
    async with Client(gate, mode="auto" if MODERN else "legacy", **answers) as client:
        tools = (await client.list_tools()).tools
        calls = [(call["name"], call.get("arguments") or {}) for call in CONTEXT.get("toolCalls", [])]
        for name, arguments in calls or [(tool.name, _arguments(tool.input_schema)) for tool in tools]:
            with contextlib.suppress(MCPError):
                said.append(str(await client.call_tool(name, arguments)))
        if SCENARIO == "http-standard-headers":
            for resource in (await client.list_resources()).resources:
                await client.read_resource(resource.uri)
            for prompt in (await client.list_prompts()).prompts:
                await client.get_prompt(prompt.name)
    return "\n".join(said)


def _arguments(schema):
    return {name: SAMPLES.get(schema["properties"][name].get("type"), "x") for name in schema.get("required", [])}


def main():
    entry = {"url": sys.argv[-1]}
    if "client_id" in CONTEXT:
        entry["oauth"] = {"clientId": CONTEXT["client_id"], "clientSecret": CONTEXT.get("client_secret") or ""}
    elif SCENARIO == "auth/basic-cimd":
        entry["oauth"] = {"clientId": "https://conformance-test.local/client-metadata.json"}
    Path("servers.json").write_text(json.dumps({"mcpServers": {"remote": entry}}))
    for logins_left in range(LOGINS, -1, -1):
        with open("wardn.log", "w+") as log:
            said = anyio.run(use_everything, log)
        said += Path("wardn.log").read_text()
        print(said, file=sys.stderr)
        if "wardn login" not in said or not logins_left:
            return
        log_in()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["WARDN_HOME"] = f"{folder}/state"
        main()
