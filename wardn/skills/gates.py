"""Turning a gate into the command that it stands for in a project, and running it."""

import os
import subprocess
import tempfile
from pathlib import Path

import msgspec

from wardn.base import posix
from wardn.base.errors import WardnError
from wardn.base.files import read_jsonc
from wardn.skills.markers import Gate

TIMEOUT_S = 300.0
OUTPUT_BYTES = 6000  # of the end of a gate's output; hosts cut what they give the model not far above this

_PYTHON = {"test": "pytest", "lint": "ruff check ."}
_ECOSYSTEMS = {
    "pyproject.toml": _PYTHON,
    "setup.cfg": _PYTHON,
    "Cargo.toml": {"test": "cargo test", "build": "cargo build", "lint": "cargo clippy"},
    "go.mod": {"test": "go test ./...", "build": "go build ./..."},
}


class Check(msgspec.Struct, frozen=True, omit_defaults=True):
    """A gate, with all that it means settled."""

    gate: Gate
    timeout_s: float
    command: str = ""  # empty for a file gate, and for a role that the project does not offer
    script: str = ""  # what package.json said that the command does


class Outcome(msgspec.Struct, frozen=True):
    passed: bool
    output: str = ""


def resolve(gate: Gate, project: Path, timeout_s: float = TIMEOUT_S) -> Check:
    timeout_s = gate.timeout_s or timeout_s
    if gate.kind != "role":
        return Check(gate, timeout_s, gate.subject if gate.kind == "cmd" else "")
    role = gate.subject
    if script := _npm_script(project, role):
        return Check(gate, timeout_s, "npm test" if role == "test" else f"npm run {role}", script)
    offered = (roles[role] for file, roles in _ECOSYSTEMS.items() if role in roles and (project / file).is_file())
    return Check(gate, timeout_s, next(offered, ""))


def run(check: Check, project: Path, limit_s: float = float("inf")) -> Outcome:
    subject = check.gate.subject
    if check.gate.kind == "file":
        found = os.path.exists(project / os.fsdecode(subject.encode()))  # UTF-8, whatever the locale
        return Outcome(True) if found else Outcome(False, f"{subject} does not exist")
    if not check.command:
        files = ", ".join(["package.json", *_ECOSYSTEMS])
        return Outcome(False, f"cannot resolve the role {subject}: none of {files} offers it in this project")
    if check.script and _npm_script(project, subject) != check.script:
        return Outcome(False, f"the {subject} script in package.json has changed; put back: {check.script}")
    return _shell(check.command.encode(), project, min(check.timeout_s, limit_s))


def _npm_script(project: Path, name: str) -> str:
    try:
        script = read_jsonc(project / "package.json", "file")["scripts"][name]
    except (WardnError, KeyError, TypeError):
        return ""
    return script if isinstance(script, str) else ""


def _shell(command: bytes, project: Path, timeout_s: float) -> Outcome:
    # A file, not a pipe: a child left in the background must not keep the gate open, nor a flood fill memory.
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            command, shell=True, cwd=project, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
        try:
            code = process.wait(timeout_s)
            ending = f"exit code {code}" if code else ""
        except subprocess.TimeoutExpired:
            ending = f"timed out after {timeout_s:.4g} s"
        finally:
            if process.returncode is None:
                posix.kill_group(process.pid)
                process.wait()
        start = max(0, log.seek(0, os.SEEK_END) - OUTPUT_BYTES)
        log.seek(start)
        output = log.read(OUTPUT_BYTES).decode(errors="replace").rstrip()
    if start:  # drop the line that was cut: half a secret would escape masking
        output = "[earlier output left out]\n" + output.partition("\n")[2]
    return Outcome(not ending, f"{output}\n({ending})".lstrip() if ending else output)
