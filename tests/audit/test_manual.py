"""The commands in docs/audit.md and docs/ci.md, run as they are written."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.audit.ledgers import command
from tests.support.npm import npm_server

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def bash(script, folder):
    """As GitHub runs a step whose shell is `bash`."""
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    env = os.environ | {"PATH": path, "GITHUB_STEP_SUMMARY": str(folder / "summary")}
    words = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
    return subprocess.run(words, cwd=folder, env=env, capture_output=True, text=True, timeout=100)


def run_line(line, folder, code=0):
    """What it prints. An audit command that needs nothing of the shell runs in this process, which is quicker."""
    if re.fullmatch(r"wardn (runs|log|replay|diff|report) [\w ./:'-]*", line):
        with contextlib.chdir(folder):
            return command(*shlex.split(line)[1:], expect=code)
    done = bash(line, folder)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_the_audit_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in "".join(blocks("audit.md", "sh")).splitlines():
        line, _, code = line.partition("  # exit ")
        if line.startswith("cd "):
            monkeypatch.chdir(line.removeprefix("cd "))
        else:
            printed = run_line(line, Path.cwd(), int(code or 0))
    assert "the seal is signed by this key" in printed.splitlines()[-1]


def test_the_workflow_passes_on_another_checkout_and_fails_on_drift(tmp_path):
    home, ci = tmp_path / "home", tmp_path / "ci"
    home.mkdir()
    servers, policy = blocks("ci.md", "json")
    _, package, *args = json.loads(servers)["mcpServers"]["files"]["args"]
    assert package.startswith("@modelcontextprotocol/server-filesystem@")
    (home / "servers.json").write_text(json.dumps({"mcpServers": {"files": npm_server("filesystem", *args)}}))
    (home / "policy.json").write_text(policy)
    (home / "agent.py").write_text(agent := blocks("ci.md", "python")[0])
    recorded = bash(blocks("ci.md", "sh")[0], home)
    assert "notes: attempts 1, committed 1" in recorded.stdout, recorded.stderr

    shutil.copytree(home, ci)
    install, check, what_if, run, compare, report = re.findall(r"^ +run: (.*)", blocks("ci.md", "yaml")[0], re.M)
    assert install.startswith('pip install "$WARDN"')
    (ci / "agent.py").write_text(agent.replace("this week", "today"))
    for line in (check, what_if, run, compare, report):
        run_line(line, ci)
    assert "ledgers match" in (ci / "summary").read_text()
    assert "today" in (ci / "NOTES.md").read_text()
    assert (ci / "report.html").exists()

    (ci / "agent.py").write_text(agent.replace("NOTES.md", "deploy.sh"))
    assert bash(f"{run}\n{compare}", ci).returncode == 4
    assert '{"path":"${ROOT}/deploy.sh"}  -> refused' in (ci / "summary").read_text()
