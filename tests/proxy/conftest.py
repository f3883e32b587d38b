import os

import pytest

from tests.support.client import proxy


@pytest.fixture(scope="module")
def lasting_proxy(tmp_path_factory):
    """Starts a proxy for several tests to share. `servers` is given the proxy's folder."""

    def start(servers, *flags, **options):
        folder = tmp_path_factory.mktemp("proxy")
        env = os.environ | {"WARDN_HOME": str(tmp_path_factory.mktemp("state"))}
        client = proxy(folder, servers(folder), *flags, env=env, **options)
        client.folder = folder
        return client

    return start
