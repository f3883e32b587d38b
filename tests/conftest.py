import pytest


@pytest.fixture(autouse=True)
def wardn_home(tmp_path_factory, monkeypatch):
    """Every test, and every process that it starts, gets a state folder of its own."""
    home = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("WARDN_HOME", str(home))
    return home
