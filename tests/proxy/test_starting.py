"""How long the first reply waits for a server, and what a required one changes."""

import sys

import pytest

from tests.support.client import LEGACY, Client, eventually, gate_files
from tests.support.command import WARDN
from tests.support.server import scripted

HASTY = "from wardn.proxy import gateway; gateway.OPENING_S = 0.01; from wardn.__main__ import main; main()"


def hasty_proxy(folder, servers):
    return Client([sys.executable, "-c", HASTY, "proxy", *gate_files(folder, servers, None)], cwd=folder)


@pytest.mark.parametrize("keys", [{"startup_timeout_sec": 60}, {"startup_timeout_ms": 60_000}, {"required": True}])
def test_a_slow_server_is_in_the_first_list_and_a_hung_one_is_not_waited_for(tmp_path, keys):
    servers = {"slow": scripted("--delay", 2, **keys), "hung": scripted("--delay", 600, prefix="hung")}
    with hasty_proxy(tmp_path, servers).start() as client:
        assert "echo" in client.tools()


def test_the_handshake_fails_without_a_required_server(tmp_path):
    files = gate_files(tmp_path, {"a": scripted(), "b": {"command": "no-such-program", "required": True}}, None)
    with Client([*WARDN, "proxy", *files], cwd=tmp_path) as client:
        reply = client.request("initialize", {"protocolVersion": LEGACY, "capabilities": {}})
        assert "server b is required, but is down: cannot be started" in reply["error"]["message"]


def test_the_handshake_is_answered_while_a_server_is_still_starting(tmp_path):
    with hasty_proxy(tmp_path, {"hung": scripted("--delay", 600, startup_timeout_sec=600)}).start() as client:
        assert client.hello["capabilities"]["tools"]
        client.process.terminate()


def test_the_first_list_fails_if_a_required_server_has_had_its_time(tmp_path):
    hung = scripted("--delay", 600, startup_timeout_sec=0.5, required=True)
    with hasty_proxy(tmp_path, {"hung": hung}).start() as client:
        assert "is required, but is starting" in client.request("tools/list")["error"]["message"]


def test_the_log_says_what_to_do_after_npx_had_to_be_killed(tmp_path):
    (npx := tmp_path / "npx").write_text("#!/bin/sh\ntrap '' TERM\ntouch ready\nwhile :; do sleep 1; done\n")
    npx.chmod(0o755)
    with hasty_proxy(tmp_path, {"a": {"command": str(npx)}}).start() as client:
        eventually((tmp_path / "ready").exists)
    eventually(lambda: "~/.npm/_npx" in client.stderr)
