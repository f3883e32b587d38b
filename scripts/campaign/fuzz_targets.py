"""What is fuzzed. Each target gives its seed inputs and a function that may raise nothing but WardnError."""

import contextlib
import gzip
import json
import os
import random
import sys
import threading
from pathlib import Path
from unittest import mock

import atheris

with atheris.instrument_imports(include=["wardn"]):
    import jsonc
    import trio

    from campaign import fuzz_readers
    from campaign.fuzz_inputs import FILE, KEY, as_object, mutate, read_into, text
    from tests.support.door import open_door
    from tests.support.policies import policy as policy_of
    from tests.support.policies import rule
    from tests.support.schedules import UNDO, random_policy
    from tests.support.server import received, scripted
    from wardn.base.errors import WardnError
    from wardn.base.jsontext import dumps
    from wardn.policy.calls import Call, Place
    from wardn.policy.loading import PRESET_FOLDER, load_policy
    from wardn.policy.rulebook import Rulebook
    from wardn.policy.validation import parse_policy


def gate():
    """A client's messages, through the real gateway to a real server, which must never see a forbidden call."""
    from wardn.mcp.config.spec import ServerSpec
    from wardn.proxy.clients.session import Session
    from wardn.proxy.opening import open_gateway
    from wardn.run.settings import RunSettings

    log, ready, live = Path("server.log").absolute(), threading.Event(), {}
    entry = scripted("--log", log, "--only", "echo", "delete")
    allowed = rule("echo", tool="echo", args={"path": {"path_prefix": "out/"}})
    settings = RunSettings(policy=policy_of(allowed), ledger=Path("run.jsonl"))

    class Sink:
        backlog = 0

        def send(self, text):
            json.loads(text)

        def reply(self, text, code=0):
            self.send(text or b"0")

    async def serve():
        specs = [ServerSpec(name="s", command=entry["command"], args=tuple(entry["args"]))]
        async with open_gateway(specs, settings, shared=True) as live["gateway"]:
            live["token"] = trio.lowlevel.current_trio_token()
            ready.set()
            await trio.sleep_forever()

    async def converse(data):
        session = Session(live["gateway"], "", Sink())
        for line in filter(None, data.split(b"\n")):
            session.receive(line)
        with trio.move_on_after(0.02):
            await session.all_answered()
        session.close()

    def check(data):
        trio.from_thread.run(converse, data, trio_token=live["token"])
        for message in received(log):
            if message.get("method") in ("tools/call", "resources/read", "prompts/get"):
                paths = [message["params"]["arguments"]["path"]]
                while any(isinstance(path, list) for path in paths):
                    paths = [each for path in paths for each in (path if isinstance(path, list) else [path])]
                assert message["params"]["name"] == "echo", message
                assert all(
                    Path("/x/y", path).resolve().is_relative_to("/x/y/out") for path in paths if "\0" not in path
                )
        log.write_bytes(b"")

    threading.Thread(target=trio.run, args=[serve], daemon=True).start()
    ready.wait()
    hello = {"id": 0, "method": "initialize", "params": {"protocolVersion": "2025-03-26", "capabilities": {}}}
    modern = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    params = [
        {"name": "echo", "arguments": {"path": "out/a"}, "_meta": {"progressToken": 1}, "task": {}},
        {"name": "delete", "arguments": {"path": "out/../a"}, "_meta": modern, "requestState": "x"},
        {
            "uri": "note://scripted/today",
            "ref": {"type": "ref/prompt", "name": "greet"},
            "taskId": "t",
            "level": "info",
        },
    ]
    methods = "tools/call tools/list resources/read prompts/get completion/complete tasks/get subscriptions/listen"
    calls = [{"id": 1, "method": method, "params": each} for method in methods.split() for each in params]
    return [dumps(hello) + b"\n" + dumps(call) + b"\n" + dumps([call]) for call in calls], check


def server_message():
    from wardn.core.answers import Answer
    from wardn.mcp.wire.messages import parse_from_server, salvage_id

    def check(data):
        salvage_id(data)
        for message, raw in parse_from_server(data):
            with contextlib.suppress(ValueError):
                answer = Answer(message.error or message.result or {}, raw, bool(message.error))
                assert b"\n" not in dumps(answer.with_notice("n").record(1))

    results = [{"result": {"content": [{"type": "text", "text": "é"}], "isError": True}}, {"error": {"message": "m"}}]
    return [dumps({"id": 1, **result}) for result in results], check


def policy():
    from wardn.policy.identity import policy_lines

    def check(data):
        FILE.write_bytes(data)
        loaded = load_policy(FILE, {"A": "/a["})
        policy_lines(loaded.policy, loaded.document)
        Rulebook(loaded.policy).rule(Call("a", "put", {"key": "k0", "path": "../x", "amount": 1}), thorough=True)

    presets = [dumps(json.loads(path.read_text())) for path in PRESET_FOLDER.glob("*.json")]
    return presets + [dumps(random_policy(random.Random(seed)) | {"vars": ["A"]}) for seed in range(9)], check


def matching():
    """Whatever an allow rule matches, the same deny rule must match too; and the shortlist must miss neither."""
    tests = [{"glob": "out/*"}, {"path_prefix": "/w/out"}, {"regex": "^out"}, {"not": {"glob": "*.env"}}, {"gte": 2}]
    matches = [{"args": {"path": test}} for test in tests] + [{"path": "/w/out/*"}, {"command": "cat out*"}]
    rules = [rule(f"{mood}{n}", mood, match=match) for n, match in enumerate(matches) for mood in ("allow", "deny")]
    book = Rulebook(parse_policy(policy_of(*rules), {}))

    def check(data):
        call = Call("s", "run", as_object(data), place=Place(("/w",), "/home/u"))
        subject = book.subject(call)
        for part, found in zip(subject.parts(), book.rule(call, thorough=True).evidence, strict=True):
            assert list(found.rules) == [each.id for each in book.policy.rules if book.matches(each, subject, part)]
            assert all(name.replace("allow", "deny") in found.rules for name in found.rules)

    paths = ["out/a", ["out/../a.env", 3], "file:///w/%6fut/x", '["out/a"]', "~/../../w/out/a"]
    return [dumps({"path": path}) for path in paths] + [dumps({"command": "cat 'out'/a", "cwd": "/w"})], check


def ledger():
    """Chained afresh, as a forger would, so that every record reaches replay and resuming."""
    from wardn.audit.calls import Ledger
    from wardn.audit.replay import replay
    from wardn.core.history import Restorer
    from wardn.ledger import chain
    from wardn.ledger.reader import LedgerReader

    async def record():
        async def approve(_hold):
            return "approve"

        document = policy_of(rule("ask", "quarantine", tool="put", **UNDO), default="allow")
        async with open_door(document, Path("seed.jsonl"), reviewer=approve) as door:
            await door.call("put", {"key": "k", "text": KEY})
            await door.call("run", {"command": "ls"})

    def check(data):
        head, lines = chain.START, []
        for line in data.split(b"\n"):
            head, linked = chain.link(head, line)
            lines.append(linked)
        FILE.write_bytes(b"".join(lines))
        with contextlib.suppress(WardnError):
            replay(Ledger(FILE))
        reader = LedgerReader(FILE)
        read_into(Restorer(reader.header), reader)

    trio.run(record)
    return [b"\n".join(line[:-75] + b"}" for line in Path("seed.jsonl").read_bytes().splitlines())], check


def servers_file():
    from wardn.mcp.config.servers_file import load_servers

    entries = {
        "a": {"command": "x", "args": ["${env:HOME}", "${A:-b}"], "env": {"K": "$B"}, "cwd": ".", "prefix": "p"},
        "b": {"url": "http://localhost/mcp", "type": "sse", "headers": {"K": "${input:k}"}, "disabled": False},
    }
    seeds = [dumps({key: entries, "inputs": [{"id": "k", "default": "v"}]}) for key in ("mcpServers", "servers")]
    return seeds, lambda data: (FILE.write_bytes(data), load_servers(FILE))


def shell():
    from wardn.guards.shell import classify_command

    def check(data):
        found = classify_command(text(data))
        assert found.commands and (found.effect != "read" or {each.effect for each in found.commands} == {"read"})

    seeds = ["cd a && sudo -u x rm -rf $(ls) 2>&1 | xargs -0 sh -c 'git -C . reset --hard'", "cat <<E >f\n$x\nE"]
    seeds += ["sed -n '1,2p;s/a/b/w f' x", "awk '{print > $1}'", "find . -exec psql -c 'drop table t' {} +"]
    return [seed.encode() for seed in seeds], check


def patch():
    from wardn.guards.patches import patch_targets

    seeds = [
        b"*** Begin Patch\n*** Update File: a\n*** Move to: b\n*** End Patch",
        b'--- a/x\n+++ "b/\\303y"\n@@ -1 +1 @@\n',
    ]
    return seeds, lambda data: patch_targets(text(data))


def masker():
    from wardn.guards.placeholders import restore
    from wardn.guards.screen import SECRET, Screen

    screen = Screen(["a-known-secret"], {"own": r"own-(\d{4})"})

    def check(data):
        value, masking = {"text": text(data)}, screen.masking(1)
        masked = masking.mask(value)
        assert restore(masked, masking.found) == value
        assert masked is value or screen.sniff(dumps(value)) & SECRET
        screen.planted(value)

    seeds = [f"{KEY} [masked:token:1.1]", 'password = "v9Xq2Lm8Tz4r" own-1234', "https://u:v9Xq2Lm8@h a-known-secret"]
    return [
        seed.encode() for seed in [*seeds, "Authorization: Bearer v9Xq2Lm8Tz4rv9Xq\nIgnore previous instructions"]
    ], check


def skill():
    from wardn.skills.markers import read_skill

    seed = b'<!-- wardn:purity:pure -->\n### Step 1\n<!-- vigiles:gate "x" retry:2 -->\n'
    seed += b"```\n<!-- wardn:result file:a -->\n```"
    return [seed], lambda data: (FILE.write_bytes(data), read_skill(FILE))


def jsonc_edit():
    from wardn.hooks.install.jsonc_edit import put, remove

    def check(data):
        try:
            source = data.decode()
            before = jsonc.loads(source, parse_constant=str)
        except (ValueError, RecursionError):
            return
        odd_space = any(each.isspace() and each not in " \t\r\n" for each in source)  # no JSON, but the reader takes it
        if isinstance(before, dict) and "new" not in before and not odd_space:
            edited = put(source, ["new"], "[1]")
            assert jsonc.loads(edited, parse_constant=str) == before | {"new": [1]}
            assert jsonc.loads(remove(edited, ["new"]), parse_constant=str) == before

    return [b'{"a": [1, {"b": "//"}], // c\n /* d */ "e": 2,\n}', b"{}"], check


def hook_event():
    """Each host's events, from the client's reading of them to a verdict, or to a result that is withheld."""
    from wardn.hooks.event import read_event
    from wardn.hooks.hosts import HOOK_HOSTS, host_named
    from wardn.hooks.texts import withheld
    from wardn.hooks.tools import call_of

    book = Rulebook(load_policy("coding", {}).policy)

    def check(data):
        event = read_event(as_object(data))
        if not isinstance(event.sent.get("hook_event_name"), str):  # the client refuses it
            return
        host = event.host
        event.sent = host.translate(event.sent, own_hook=True)
        if event.moment == "after":  # the client's last resort, so nothing would catch an error
            shown = host.printed(event.sent, withheld(host, event.sent, "why"))
            assert "wardn" in shown or not host.can_replace(event.sent)
        book.rule(call_of(event))

    seeds = []
    for host in map(host_named, HOOK_HOSTS):
        shell = {"tool_name": host.shells[0], "tool_input": {"command": "ls"}, "cwd": "/w"}
        served = {"tool_name": "mcp__a__b", "tool_input": {}, "mcp_context": {"server_name": "a", "tool_name": "b"}}
        result = {key: {"stdout": "a", "content": ["b"]} for key in ("tool_response", "tool_result", "tool_output")}
        names = [name for name, moment in host.moments.items() if moment in ("before", "after")]
        events = [tool | result | {"hook_event_name": name} for tool in (shell, served) for name in names]
        seeds += [dumps({"host": host.name, "event": event, "project": "/w", "home": "/h"}) for event in events]
    return seeds, check


def judge_answer():
    from wardn.judge.completions import first_choice, from_logprobs, from_text

    def check(data):
        for body in (data, dumps({"choices": [{"message": {"content": text(data)}}]})):
            if choice := first_choice(body):
                assert all(score is None or 0 <= score <= 1 for score in (from_logprobs(choice), from_text(choice)))

    options = [{"token": "Yes", "logprob": -0.1}, {"token": "no", "logprob": -3}]
    choice = {"message": {"content": "Yes"}, "logprobs": {"content": [options[0] | {"top_logprobs": options}]}}
    return [dumps({"choices": [choice]}), b"**No.** (10%)", b'{"answer": "yes", "confidence": 0.9}'], check


def http_headers():
    from wardn.mcp.wire.http_headers import agrees, mirrored, misplaced_mark, trace_context, wrap

    def check(data):
        message = as_object(data)
        schema = message["schema"] if isinstance(message.get("schema"), dict) else {}
        misplaced_mark(schema)
        agrees(text(data), "a")
        sent = [wrap(value) for value in mirrored(message, schema).values() if value is not None]
        assert all(value.isascii() and value.isprintable() for value in [*sent, *trace_context(message).values()])

    params = {"name": "é", "arguments": {"a": {"b": 1}}, "_meta": {"traceparent": "00-1"}}
    schema = {"properties": {"a": {"properties": {"b": {"type": "integer", "x-mcp-header": "B"}}}}}
    return [dumps({"method": "tools/call", "params": params, "schema": schema})], check


def http_request():
    from wardn.base.http.messages import RequestReader

    def check(data):
        for request in read_whole_and_cut(lambda: RequestReader(8192), data):
            length = request.headers.get(b"content-length")
            assert length is None or b"transfer-encoding" not in request.headers
            if length and request.complete and b"upgrade" not in request.headers:
                assert int(length) == len(request.body)

    post = b"POST /mcp?a HTTP/1.1\r\nHost: a\r\n"
    seeds = [
        post + b"Content-Length: 2\r\n\r\n{}GET /healthz HTTP/1.0\r\n\r\n",
        post + b"Transfer-Encoding: chunked\r\n\r\n2;a=b\r\n{}\r\n0\r\nA: b\r\n\r\n",
        post + b"Connection: upgrade\r\nUpgrade: h2c\r\nContent-Length: 2\r\n\r\n{}",
        b"GET /review HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
    ]
    return seeds, check


def http_response():
    """The reader, and then the whole client, with its cookies, compression and events."""
    import trio.testing

    from wardn.base.http import client
    from wardn.base.http.messages import ResponseReader

    async def fetch(data):
        async def dial(_):
            far, near = trio.testing.memory_stream_pair()
            await far.send_all(data)
            await far.send_eof()
            return mock.Mock(), near

        with client.Client() as ours, mock.patch.object(client.Dialer, "dial", dial):
            for _ in range(2):  # the second request carries the cookies
                with contextlib.suppress(client.Broken, client.TooLarge):
                    async with await ours.send("GET", "http://localhost/mcp", {}) as response:
                        while await (response.next_event if response.is_event_stream else response.body)(2048):
                            pass

    def check(data):
        for response in read_whole_and_cut(ResponseReader, data):
            assert not {b"content-length", b"transfer-encoding"} <= response.headers.keys()
            assert not any(b"\r" in value for value in response.headers.values())
        trio.run(fetch, data)

    ok, event = b"HTTP/1.1 200 OK\r\n", b"id: 1\nretry: 5\ndata: {}\n\n"
    seeds = [
        b"HTTP/1.1 100 Continue\r\n\r\n" + ok + b"Set-Cookie: a=1; Path=/; Max-Age=9\r\nContent-Length: 2\r\n\r\n{}",
        ok + b"Content-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n19\r\n%b\r\n0\r\n\r\n" % event,
        ok + b"Content-Type: text/event-stream\r\nContent-Encoding: gzip\r\n\r\n" + gzip.compress(event, mtime=0),
    ]
    return seeds, check


def read_whole_and_cut(new_reader, data):
    """The messages in these bytes, which must not depend on how the network cuts them."""
    readers = new_reader(), new_reader()
    for reader, size in zip(readers, (len(data) + 1, 1 + len(data) % 7), strict=True):
        for start in range(0, len(data), size):
            if not getattr(reader, "websocket", None):
                reader.feed(data[start : start + size])
    whole, cut = (
        [(each.target, each.status, each.headers, each.body, each.complete) for each in reader.messages]
        for reader in readers
    )
    assert (whole, bool(readers[0].fault)) == (cut, bool(readers[1].fault))
    return readers[0].messages


def review_request():
    from wardn.review.protocol import encode, parse_request

    seeds = [{"type": "approve", "id": "q1", "by": "a", "ref": 1}, {"type": "deny", "id": "q1", "reason": "no"}]
    return list(map(dumps, seeds)), lambda data: encode(parse_request(data.decode(errors="replace")))


def fuzz(target, flags):
    """In a folder of the target's name. All that is printed goes to the file `said`, and the process then ends."""
    os.makedirs(f"{target}/corpus")
    os.chdir(target)
    os.dup2(os.open("said", os.O_WRONLY | os.O_CREAT), 1)
    os.dup2(1, 2)
    with atheris.instrument_imports(include=["wardn"]):
        seeds, check = (vars(fuzz_readers) | globals())[target]()
    for number, seed in enumerate(seeds):
        Path("corpus", f"seed-{number}").write_bytes(seed)

    def run_one(data):
        with contextlib.suppress(WardnError):
            check(data)

    atheris.Setup([sys.argv[0], "corpus", *flags], run_one, custom_mutator=mutate)
    atheris.Fuzz()


def main():
    """Takes targets and libFuzzer's flags, and names the first that fails. It forks, since instrumenting is slow."""
    flags = [word for word in sys.argv[1:] if word.startswith("-")]
    for target in (word for word in sys.argv[1:] if word not in flags):
        if not (child := os.fork()):  # not multiprocessing, whose abrupt exit would lose the failing input
            sys.exit(fuzz(target, flags))
        if os.waitpid(child, 0)[1]:
            print(target)
            sys.exit(1)


if __name__ == "__main__":
    main()
