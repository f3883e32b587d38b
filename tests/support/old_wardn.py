"""PyPI's wardn 0.3.0, and the `/1` ledgers that it writes."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from tests.support.cache import python_with

KV_SERVER = [sys.executable, "-S", str(Path(__file__).with_name("kv_server.py"))]


def old_command():
    """The words that run 0.3.0."""
    python = python_with("wardn-0.3.0", "wardn==0.3.0")
    return [python, "-I", "-m", "wardn"]  # -I, or it would import the checkout


def old_wardn(*words, expect=0):
    done = subprocess.run([*old_command(), *map(str, words)], capture_output=True, text=True, timeout=100)
    assert expect is None or done.returncode == expect, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def old_ledger(ledger, policy, calls, server=KV_SERVER, name="s", verdicts=()):
    """Send `calls`, each a (tool, args), through 0.3.0's proxy, and return the policy file that it was given.

    `verdicts` maps the seq of each call that will be held to "approve" or "deny".
    """
    return run_calls(old_command(), ledger, policy, calls, server, name, verdicts)


def run_calls(command, ledger, policy, calls, server=KV_SERVER, name="s", verdicts=(), flags=()):
    """The same for either release, as they share their command lines."""
    policy_file, queue = Path(f"{ledger}.policy.json"), f"{ledger}.queue.json"
    policy_file.write_text(json.dumps(policy))
    words = ["proxy", "--policy", policy_file, "--ledger", ledger, "--server-name", name, *flags, "--", *server]
    pipe = subprocess.PIPE
    with subprocess.Popen([*command, *map(os.fspath, words)], stdin=pipe, stdout=pipe, text=True) as proxy:

        def send(method, params, **fields):
            print(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **fields}), file=proxy.stdin)
            proxy.stdin.flush()

        def reply():
            while "id" not in json.loads(proxy.stdout.readline()):
                pass

        client = {"name": "test", "version": "1"}
        send("initialize", {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": client}, id="hello")
        reply()
        send("notifications/initialized", {})
        send("tools/list", {}, id="tools")
        reply()
        for seq, (tool, args) in enumerate(calls, 1):
            send("tools/call", {"name": tool, "arguments": args}, id=seq)
            if seq in verdicts:
                _decide([*command, "review", verdicts[seq], f"q{seq}", "--queue", queue, "--by", "reviewer"])
            reply()
    assert proxy.returncode == 0
    return policy_file


def _decide(command):
    deadline = time.monotonic() + 30
    while subprocess.run(command, capture_output=True).returncode:  # until the call is in the queue
        assert time.monotonic() < deadline, "the call was never held"
