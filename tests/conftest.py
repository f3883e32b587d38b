import os
import subprocess
import sys

import pytest

from tests.judge.model import ScriptedModel
from tests.review.stage import Run
from tests.support.remote import sdk_remote
from wardn.base.errors import WardnError
from wardn.cli.app import build

_IMPORT_ALL = """
import contextlib, importlib, pkgutil, wardn
own = [module.name for module in pkgutil.walk_packages(wardn.__path__, "wardn.")]
lazy = "mcp mcp.server.mcpserver uvicorn joserfc.jws authlib.integrations.httpx_client opentelemetry.sdk.trace.export"
for name in own + lazy.split():
    with contextlib.suppress(ImportError):  # an extra that is not installed
        importlib.import_module(name)
"""


@pytest.fixture(scope="session", autouse=True)
def bytecode():
    """Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile wardn and its libraries anew."""
    if sys.dont_write_bytecode:
        subprocess.run(
            [sys.executable, "-c", _IMPORT_ALL], env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""}, check=True
        )


@pytest.fixture(autouse=True)
def wardn_home(tmp_path_factory, monkeypatch):
    """Every test, and every process that it starts, gets a state folder of its own."""
    home = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("WARDN_HOME", str(home))
    return home


@pytest.fixture
def start(tmp_path):
    runs = []

    def start(policy=None, name=None, **settings):
        runs.append(Run(tmp_path / f"{name or f'run{len(runs)}'}.jsonl", policy, **settings))
        return runs[-1]

    yield start
    for run in runs:
        run.end()


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def cli(capsys):
    """A command in this process, which is quicker than starting one: its output, or its error."""

    def cli(*words):
        failure = None
        try:
            build()(list(map(str, words)), exit_on_error=False)
        except* WardnError as errors:
            failure = errors
        while isinstance(failure, ExceptionGroup):
            failure = failure.exceptions[0]
        printed = capsys.readouterr().out
        return f"error: {failure}" if failure else printed

    return cli


@pytest.fixture(scope="session")
def remote():
    with sdk_remote() as origin:
        yield origin
