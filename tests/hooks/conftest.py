import shutil

import pytest

_SETTINGS = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME", "WARDN_TOKEN")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, wardn_home):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in (*_SETTINGS, "CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR", "COPILOT_HOME", "BASH_ENV", "ZDOTDIR"):
        monkeypatch.delenv(name, raising=False)
    yield tmp_path / "home"
    shutil.rmtree(wardn_home / "sockets", ignore_errors=True)  # a governor leaves once its socket is gone


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"
