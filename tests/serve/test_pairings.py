"""Every part of MCP, for each pair of revisions, with HTTP on both sides of the gate.

The tests are those of the stdio proxy. Only the `client` that they are given differs.
"""

import contextlib

import pytest

from tests.proxy import test_eras
from tests.proxy.test_eras import ANSWERS, CAPABILITIES, NAMES, REVISIONS
from tests.support.http_server import scripted_remote
from tests.support.serve import Served
from tests.support.server import MODERN

globals().update(
    (name, test)
    for name, test in vars(test_eras).items()
    if name.startswith("test_") and "client" in test.__code__.co_varnames[: test.__code__.co_argcount]
)


@pytest.fixture(scope="module", params=REVISIONS)
def client(request, tmp_path_factory):
    folder, servers = tmp_path_factory.mktemp("pairing"), {}
    with contextlib.ExitStack() as stack:
        for revision, name in NAMES.items():
            era = ["--era", "modern"] if revision == MODERN else ["--version", revision]
            flags = [*era, "--tasks", "--name", name, "--log", folder / f"{name}.log"]
            servers[name] = stack.enter_context(scripted_remote(*flags))
        gate = stack.enter_context(Served(folder, servers))
        options = {"capabilities": CAPABILITIES, "answer": lambda method, params: ANSWERS[method]}
        client = stack.enter_context(gate.bridge(gate.token("ada"), version=request.param, **options)).start()
        client.folder = folder
        yield client
