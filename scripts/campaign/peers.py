"""Servers, reviewers and a client that misbehave, while one good server must carry on."""

import base64
import json
import os
import socket
import time
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.clients import memory_mb

from tests.support.client import proxy, text_of
from tests.support.command import wardn
from tests.support.policies import policy, rule
from tests.support.server import scripted

MOST_MB = 200
SERVERS = {"good": "echo", "crashing": "crash", "hanging": "sleep", "flooding": "say", "noisy": "stderr"}
SERVERS |= {"deaf": "freeze", "large": "big", "held": "delete"}


def deaf_reviewer():
    """Opens the run's websocket, and never reads from it."""
    run = json.loads(next(Path(os.environ["WARDN_HOME"]).glob("live/*.json")).read_text())
    url = urlsplit(run["url"])
    connection = socket.create_connection((url.hostname, url.port))
    connection.sendall(
        f"GET {url.path} HTTP/1.1\r\nHost: {url.netloc}\r\nAuthorization: Bearer {run['token']}\r\n"
        "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
        f"Sec-WebSocket-Key: {base64.b64encode(os.urandom(16)).decode()}\r\n\r\n".encode()
    )
    assert b" 101 " in connection.recv(16)
    return connection


def misbehave(folder, rng, seconds):
    document = policy(
        rule("ask", "quarantine", tool="delete"), default="allow", approval_timeout_s=0.2, call_timeout_s=3
    )
    servers = {name: scripted("--only", tool) for name, tool in SERVERS.items()}
    waits, troubles = [], 0
    with proxy(folder, servers, policy=document) as client, deaf_reviewer():
        client.tools()
        kinds = [
            lambda: client.begin("crash"),
            lambda: client.begin("sleep"),
            lambda: client.begin("say", data="x" * 1000, times=300),
            lambda: client.begin("stderr", line="x" * 1000, times=300),
            lambda: client.begin("freeze", padding="x" * 100_000),
            lambda: client.begin("delete", key="x " * 10_000),
            lambda: deaf_reviewer().close(),
        ]
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            rng.choice(kinds)()
            troubles += 1
            started = time.monotonic()
            assert text_of(client.call("echo", n=troubles)) == json.dumps({"n": troubles})
            waits.append(time.monotonic() - started)
            client.inbox.clear()
            time.sleep(0.01)

        client.reading.clear()  # now the client itself stops reading, with 400 MB on the way to it
        for _ in range(100):
            client.begin("big", size=4 << 20)
        time.sleep(2)
        assert json.loads(wardn("status", "--json").stdout)
        peak = memory_mb(client.process.pid)
        client.process.terminate()
        client.process.wait(30)
    assert peak < MOST_MB, f"{peak:.0f} MB"
    assert "sealed" not in wardn("replay", "--ledger", folder / "run.jsonl").stdout
    waits.sort()
    return (
        f"{troubles:,} crashes, hangs, floods and deaf or vanishing peers; every good call answered "
        f"(median {waits[len(waits) // 2] * 1e3:.1f} ms, slowest {waits[-1] * 1e3:.0f} ms); peak memory {peak:.0f} MB"
    )
