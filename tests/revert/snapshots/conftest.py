import shutil

import pytest

from tests.revert.snapshots.project import REPOSITORY, Agent, sh


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, wardn_home):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR", "XDG_CONFIG_HOME", "WARDN_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    yield tmp_path / "home"
    shutil.rmtree(wardn_home / "sockets", ignore_errors=True)  # a governor leaves once its socket is gone


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path.resolve() / "project").mkdir()
    return folder


@pytest.fixture
def repo(folder):
    sh(folder, REPOSITORY)
    return folder


@pytest.fixture
def session(folder):
    agents = []

    def start(*words, at=folder, **options):
        agents.append(Agent(at, *words, **options))
        return agents[-1]

    yield start
    for agent in agents:
        agent.close()
