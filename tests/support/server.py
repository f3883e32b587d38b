"""A scriptable MCP server on stdio, in either era, that uses only the standard library and starts in milliseconds.

    scripted("--era", "modern", "--log", path)      # its entry for a servers file; `--help` lists the flags
    received(path, "tools/call")                    # the messages that it got

Each `tool_*` method is a tool. Calls run side by side.
"""

import argparse
import itertools
import json
import os
import queue
import sys
import threading
import time

MODERN = "2026-07-28"
IO = "io.modelcontextprotocol/"
READS = {"echo", "get", "sleep", "big", "env", "progress", "say"}


def scripted(*flags, **entry):
    return {"command": sys.executable, "args": ["-SI", os.path.abspath(__file__), *map(str, flags)], **entry}


def received(log, method=None):
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [message for message in map(json.loads, lines) if method in (None, message.get("method"))]


def text(value):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def pause(seconds, until):
    """`until` names a file: the call then runs until the test makes it, however slow the machine is."""
    while until and not os.path.exists(until):
        time.sleep(0.01)
    time.sleep(0 if until else seconds)


class Failure(Exception):
    def __init__(self, code, message):
        self.body = {"code": code, "message": message}


class Server:
    def __init__(self, flags):
        self.flags = flags
        self.modern = flags.era == "modern"
        self.store, self.tasks, self.answers, self.streams, self.subscribed = {}, {}, {}, {}, set()
        self.ids, self.writing = itertools.count(), threading.Lock()
        self.tools = {
            name: {"name": name, "description": f"The {name} tool.", "inputSchema": {"type": "object"}}
            | ({"annotations": {"readOnlyHint": True}} if name in READS else {})
            for name in (flags.only or [key[5:] for key in vars(Server) if key.startswith("tool_")])
        }
        if flags.define:
            with open(flags.define) as file:
                self.tools |= {tool["name"]: tool for tool in json.load(file)}

    def tool_echo(self, call, **args):
        return text(args)

    def tool_put(self, call, key="", value=None, seconds=0, until=None):
        pause(seconds, until)
        self.store[key] = value
        return text("stored")

    def tool_get(self, call, key=""):
        return text(self.store[key]) if key in self.store else text(f"{key} not found") | {"isError": True}

    def tool_delete(self, call, key=""):
        self.store.pop(key, None)
        return text("deleted")

    def tool_sleep(self, call, seconds=3600, until=None):
        pause(seconds, until)
        return text("awake")

    def tool_big(self, call, size):
        return text("lorem ipsum " * (size // 12))

    def tool_env(self, call, name):
        return text(os.environ.get(name, ""))

    def tool_progress(self, call, steps=2, message="working"):
        for step in range(steps):
            token = call["params"]["_meta"]["progressToken"]
            self.notify("progress", {"progressToken": token, "progress": step, "total": steps, "message": message})
        return text("done")

    def tool_say(self, call, level="info", data="hello", times=1):
        for _ in range(times):
            self.notify("message", {"level": level, "data": data})
        return text("said")

    def tool_result(self, call, result):
        return result

    def tool_fail(self, call, code=-32000, message="failed"):
        raise Failure(code, message)

    def tool_raw(self, call, latin1, slowly=False):
        """Writes these bytes in place of a reply, with `$ID` filled in."""
        data = latin1.replace("$ID", json.dumps(call["id"])).encode("latin-1") + b"\n"
        for piece in [data[at : at + 1] for at in range(len(data))] if slowly else [data]:
            self.write(piece)
            time.sleep(0.001 * slowly)

    def tool_stderr(self, call, line, times=1):
        sys.stderr.write(f"{line}\n" * times)
        sys.stderr.flush()
        return text("written")

    def tool_crash(self, call):
        os._exit(3)

    def tool_spawn(self, call, detach=False):
        """Starts a child that ignores SIGTERM. Returns both process ids."""
        import subprocess

        quiet = dict.fromkeys(("stdin", "stderr"), subprocess.DEVNULL)
        command = ["sh", "-c", "trap '' TERM; echo; exec sleep 60"]
        child = subprocess.Popen(command, start_new_session=detach, stdout=subprocess.PIPE, **quiet)
        child.stdout.readline()
        return text([os.getpid(), child.pid])

    def tool_define(self, call, tool, announce=True):
        self.tools[tool["name"]] = tool
        if announce:
            self.announce("tools/list_changed", {}, lambda wanted: wanted.get("toolsListChanged"))
        return text("defined")

    def tool_touch(self, call, uri):
        if self.modern or uri in self.subscribed:
            self.announce(
                "resources/updated", {"uri": uri}, lambda wanted: uri in wanted.get("resourceSubscriptions", ())
            )
        return text("touched")

    def tool_ask(self, call, method="elicitation/create", params=None, times=1):
        """Puts a question to the client, in its era's way. Returns the answers."""
        question = {"method": method, "params": params or {}}
        if not self.modern:
            return text([self.ask(question) for _ in range(times)])
        answers = json.loads(call["params"].get("requestState", "[]"))
        answers += call["params"].get("inputResponses", {}).values()
        if len(answers) < times:
            return {
                "resultType": "input_required",
                "inputRequests": {"q": question},
                "requestState": json.dumps(answers),
            }
        return text(answers)

    def tool_job(self, call, value="finished", question=None, seconds=0):
        """Runs only as a task."""
        capabilities = call["params"].get("_meta", {}).get(IO + "clientCapabilities", {})
        if "task" not in call["params"] and IO + "tasks" not in capabilities.get("extensions", {}):
            raise Failure(-32021 if self.modern else -32601, "This tool runs only as a task.")
        id = f"task-{next(self.ids)}"
        state = {"taskId": id, "status": "working", "createdAt": "2026-01-01T00:00:00Z", "pollInterval": 10}
        self.tasks[id] = {"state": state | {"pollIntervalMs": 10}, "value": value, "question": question}
        self.tasks[id]["due"] = time.monotonic() + seconds
        return {"resultType": "task", **self.tasks[id]["state"]} if self.modern else {"task": state}

    def task_method(self, method, params):
        task = self.tasks.get(str(params["taskId"]))
        if task is None:
            raise Failure(-32602, "No such task.")
        if method == "tasks/result":
            time.sleep(max(0, task["due"] - time.monotonic()))
            related = {"_meta": {IO + "related-task": {"taskId": params["taskId"]}}}
            if question := task["question"]:
                task["value"] = self.ask(question | {"params": question["params"] | related})
            return text(task["value"]) | related
        if method == "tasks/update":
            task["question"], task["value"] = None, params["inputResponses"]["q"]
        elif method == "tasks/cancel":
            return task["state"] | {"status": "cancelled"}
        elif task["question"]:
            return task["state"] | {"status": "input_required", "inputRequests": {"q": task["question"]}}
        elif time.monotonic() >= task["due"]:
            return task["state"] | {"status": "completed", "result": text(task["value"])}
        return task["state"]

    def result(self, message):
        method, params, name = message["method"], message.get("params", {}), self.flags.name
        capabilities = {"tools": {"listChanged": True}, "prompts": {}, "completions": {}, "logging": {}}
        capabilities["resources"] = {"subscribe": True, "listChanged": True}
        if self.flags.tasks:
            capabilities |= {"tasks": {"requests": {"tools": {"call": {}}}}, "extensions": {IO + "tasks": {}}}
            self.tools["job"]["execution"] = {"taskSupport": "required"}
        hello = {"capabilities": capabilities, "instructions": f"Use {name} kindly."}
        if method == "server/discover" and self.flags.era != "legacy":
            self.modern = True
            return hello | {"supportedVersions": [MODERN]}
        if self.modern and IO + "protocolVersion" not in params.get("_meta", {}):
            raise Failure(-32022 if method == "initialize" else -32602, "This server is modern.")
        if method == "initialize":
            version = self.flags.version or params["protocolVersion"]
            return hello | {"protocolVersion": version, "serverInfo": {"name": name, "version": "1"}}
        if method == "tools/list":
            start, tools = int(params.get("cursor", 0)), list(self.tools.values())
            end = start + self.flags.page
            return {"tools": tools[start:end]} | ({"nextCursor": str(end)} if end < len(tools) else {})
        if method == "tools/call":
            return getattr(self, f"tool_{params['name']}", self.tool_echo)(message, **params.get("arguments", {}))
        if method.startswith("tasks/"):
            return self.task_method(method, params)
        if method == "subscriptions/listen":
            self.streams[message["id"]] = params["notifications"]
            meta = {IO + "subscriptionId": message["id"]}
            return self.notify("subscriptions/acknowledged", {"notifications": params["notifications"], "_meta": meta})
        if method in ("resources/subscribe", "resources/unsubscribe"):
            (self.subscribed.add if method == "resources/subscribe" else self.subscribed.discard)(params["uri"])
            return {}
        results = {
            "ping": {},
            "logging/setLevel": {},
            "resources/list": {"resources": [{"uri": f"note://{name}/today", "name": "today"}]},
            "resources/templates/list": {
                "resourceTemplates": [{"uriTemplate": f"day://{name}/{{day}}", "name": "day"}]
            },
            "resources/read": {"contents": [{"uri": params.get("uri"), "text": f"read from {name}"}]},
            "prompts/list": {"prompts": [{"name": "greet"}]},
            "prompts/get": {
                "messages": [{"role": "user", "content": text(f"{name} {params.get('name')}")["content"][0]}]
            },
            "completion/complete": {"completion": {"values": [name, json.dumps(params.get("ref"))]}},
        }
        if method not in results:
            raise Failure(-32601, "Method not found")
        return results[method]

    def ask(self, question):
        id = next(self.ids)
        self.answers[id] = queue.Queue()
        self.send({"id": id} | question)
        answer = self.answers[id].get()
        return answer.get("result", answer.get("error"))

    def announce(self, method, params, is_wanted):
        if not self.modern:
            self.notify(method, params)
        for id, wanted in list(self.streams.items()):
            if is_wanted(wanted):
                self.notify(method, params | {"_meta": {IO + "subscriptionId": id}})

    def notify(self, method, params):
        self.send({"method": f"notifications/{method}", "params": params})

    def send(self, message):
        self.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")

    def write(self, data):
        with self.writing:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()

    def reply(self, message):
        try:
            if (result := self.result(message)) is not None:
                self.send({"id": message["id"], "result": ({"resultType": "complete"} if self.modern else {}) | result})
        except Failure as failure:
            self.send({"id": message["id"], "error": failure.body})

    def run(self):
        if self.flags.banner:
            self.write(b"Welcome to the scripted server!\n")
        time.sleep(self.flags.delay)
        for line in sys.stdin.buffer:
            self.take(line)
        os._exit(0)

    def take(self, line):
        if self.flags.log:
            with open(self.flags.log, "ab") as log:
                log.write(line)
        message = json.loads(line)
        method = message.get("method")
        if method == "server/discover" and self.flags.probe != "answer":
            if self.flags.probe == "crash":
                os._exit(1)
        elif method is None:
            self.answers.get(message["id"], queue.Queue()).put(message)
        elif method == "notifications/cancelled":
            self.streams.pop(message["params"]["requestId"], None)
        elif method == "tools/call" and message["params"]["name"] == "freeze":
            time.sleep(3600)
        elif method in ("tools/call", "tasks/result") and "id" in message:
            threading.Thread(target=self.reply, args=[message], daemon=True).start()
        elif "id" in message:
            self.reply(message)

    def tool_freeze(self, call):
        """The server stops reading its input."""


def flags_of(words):
    parser = argparse.ArgumentParser()
    parser.add_argument("--name", default="scripted", help="shows in its resources, prompts and completions")
    parser.add_argument("--era", choices=["legacy", "modern", "both"], default="legacy")
    parser.add_argument("--version", help="the one legacy revision that it speaks")
    parser.add_argument("--only", nargs="+", help="the tools to list; one that is not built in echoes")
    parser.add_argument("--define", help="a JSON file with further tool definitions")
    parser.add_argument("--page", type=int, default=1000, help="tools per page")
    parser.add_argument("--log", help="append each message that arrives to this file")
    parser.add_argument("--delay", type=float, default=0, help="seconds before it reads anything")
    parser.add_argument("--probe", choices=["answer", "ignore", "crash"], default="answer", help="on server/discover")
    parser.add_argument("--banner", action="store_true")
    parser.add_argument("--tasks", action="store_true")
    parser.add_argument("folders", nargs="*", help="ignored")
    return parser.parse_args(words)


if __name__ == "__main__":
    Server(flags_of(sys.argv[1:])).run()
