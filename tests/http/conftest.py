import pytest

from tests.support.remote import sdk_remote


@pytest.fixture(scope="session")
def remote():
    with sdk_remote() as origin:
        yield origin
