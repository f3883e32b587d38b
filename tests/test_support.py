"""What the other tests rely on."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.ports import reserved_port

FAILING = """
import pytest
from tests.support.serve import Served
from tests.support.server import scripted

@pytest.fixture
def gate(tmp_path):
    with Served(tmp_path, {"kv": scripted()}) as gate:
        yield gate

def test(gate):
    gate.kill()
    gate.start()
    assert False
"""


def test_a_failure_shows_the_log_and_the_end_of_each_process(tmp_path):
    (tmp_path / "test_failing.py").write_text(FAILING)
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.processes", "--basetemp", "scratch"]
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    report = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout
    assert "exited with -9" in report and "still runs" in report and report.count("listening on") == 2, report


def test_a_reserved_port_is_in_use_for_all_but_a_server():
    address = "127.0.0.1", reserved_port()
    with socket.socket() as other, pytest.raises(OSError, match="in use"):
        other.bind(address)
    socket.create_server(address).close()
