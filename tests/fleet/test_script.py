import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import balancer
from tests.support.client import PATIENCE_S, Client, text_of
from tests.support.command import WARDN, wardn


@pytest.mark.skipif(not balancer.program(), reason="needs HAProxy")
@pytest.mark.usefixtures("postgres")
def test_one_command_starts_a_fleet_and_leaves_nothing_behind():
    command, printed = [sys.executable, Path(__file__).parents[2] / "scripts" / "fleet", "--port", "0"], ""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as fleet:
        try:
            while "# ready at" not in printed:
                printed += fleet.stdout.readline() or pytest.fail(f"it ended after: {printed}")
            env, url = os.environ | dict(re.findall(r"export (\w+)=(.*)", printed)), printed.split()[-1]
            with Client([*WARDN, "proxy", "--connect", url], env=env | {"WARDN_TOKEN": env["AGENT_TOKEN"]}) as agent:
                assert text_of(agent.start().call("echo", a=1)) == '{"a": 1}'
            assert wardn("runs", env=env).stdout.split()[-4:] == ["running", "3", "1", "0"]
        finally:
            fleet.terminate()
        assert fleet.wait(PATIENCE_S) == 0
    for pid, log in re.findall(r"process (\d+), log in (.*)", printed):
        assert not Path(log).exists()
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)
