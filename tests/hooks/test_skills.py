import json
import os
import shutil

import pytest

from tests.hooks.agent import KEY, Agent
from tests.support.client import eventually
from tests.support.command import wardn
from tests.test_docs import ROOT, blocks
from wardn.base.errors import WardnError
from wardn.core.records import GateResult
from wardn.hooks import workstation
from wardn.hooks.event import HookEvent
from wardn.skills import active, gates
from wardn.skills.markers import Gate, read_skill

SKILL = """---
name: ship
---
<!-- vigiles:purity:bounded -->
<!-- vigiles:sha256:0123 compiled from SKILL.md.spec.ts -->
<!--wardn:gate "echo a --> b"-->
### Step 1
<!-- vigiles:gate "make schema" retry:3 -->
Write `<!-- wardn:gate "inline" -->`, or:
````markdown
```
<!-- wardn:gate "example" -->
```
<!-- wardn:gate broken example -->
````
- ~~~
  <!-- wardn:result "example" -->
  ~~~
### Step 2: check
<!-- vigiles:gate file:out/schema.json --> <!-- wardn:gate role:lint timeout:90 -->
<!-- wardn:result "first" -->
<!-- wardn:purity:unrestricted -->
<!-- vigiles:result role:test retry:2 -->
"""


def write(project, text):
    (project / "SKILL.md").write_text(text)
    return project / "SKILL.md"


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_markers(project, encoding, ending):
    (project / "SKILL.md").write_bytes(SKILL.replace("\n", ending).encode(encoding))
    skill = read_skill(project)
    assert (skill.name, skill.purity, skill.rounds, skill.result) == (
        "ship",
        "bounded",
        2,
        Gate("role", "test", None, 2),
    )
    assert skill.steps == [
        Gate("cmd", "echo a --> b", 0),
        Gate("cmd", "make schema", 1, retry=3),
        Gate("file", "out/schema.json", 2),
        Gate("role", "lint", 2, timeout_s=90),
    ]


@pytest.mark.parametrize(
    "marker",
    [
        *("gate make -->", 'gate "make -->', 'gate "" -->', 'gate "a" retry:0 -->', 'gate "a" retry:x -->'),
        *('gaet "a" -->', "result -->", "gate file:a b -->", "purity:puer -->", 'gate "a"', "gate role:a;b -->"),
        *('gate "a" timeout:0 -->', "gate “a” -->", 'result "a" "b" -->'),
    ],
)
def test_a_malformed_marker_is_an_error_that_names_its_line(project, marker):
    with pytest.raises(WardnError, match="line 2: malformed marker"):
        read_skill(write(project, f"# Title\n<!-- vigiles:{marker}\n"))


@pytest.mark.parametrize("text", ['<!--\n  wardn:result "a"\n-->', '\n```sh\nmake\n<!-- wardn:result "a" -->'])
def test_a_gate_is_never_lost_to_a_slip_of_markdown(project, text):
    with pytest.raises(WardnError, match="line 2"):
        read_skill(write(project, text))


@pytest.mark.parametrize(
    ("files", "role", "command"),
    [
        ({"package.json": '{"scripts": {"test": "jest"}}', "go.mod": ""}, "test", "npm test"),
        ({"package.json": '{"scripts": {"test": "jest"}}', "go.mod": ""}, "build", "go build ./..."),
        ({"package.json": '{"scripts": {"docs": "typedoc"}}'}, "docs", "npm run docs"),
        ({"package.json": "[]", "setup.cfg": ""}, "lint", "ruff check ."),
        ({"pyproject.toml": "", "Cargo.toml": ""}, "build", "cargo build"),
        ({"pyproject.toml": ""}, "build", ""),
    ],
)
def test_roles(project, files, role, command):
    for name, text in files.items():
        (project / name).write_text(text)
    assert gates.resolve(Gate("role", role), project).command == command


def test_an_unresolved_role_and_a_rewritten_script_fail(project):
    assert "cannot resolve" in gates.run(gates.resolve(Gate("role", "test"), project), project).output
    (project / "package.json").write_text('{"scripts": {"test": "jest"}}')
    check = gates.resolve(Gate("role", "test"), project)
    (project / "package.json").write_text('{"scripts": {"test": "true"}}')
    assert gates.run(check, project) == gates.Outcome(
        False, "the test script in package.json has changed; put back: jest"
    )


def test_a_timeout_ends_the_gates_children_and_a_flood_is_cut(project):
    os.mkfifo(project / "pipe")
    pipe = os.open(project / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    outcome = gates.run(gates.resolve(Gate("cmd", "cat; sleep 60 > pipe & seq 9999; wait"), project, 0.3), project)
    assert not outcome.passed and outcome.output.endswith("9999\n(timed out after 0.3 s)")
    assert len(outcome.output) < gates.OUTPUT_BYTES + 100

    def nobody_writes():
        try:
            return os.read(pipe, 1) == b""
        except BlockingIOError:
            return False

    eventually(nobody_writes)
    os.close(pipe)


def test_run_stops_at_the_first_failure(project):
    steps = '<!-- wardn:result "echo r >> log" -->\n<!-- wardn:gate "echo 1 >> log" -->\n### Step 2\n'
    write(project, steps + '<!-- wardn:gate "echo 2 >> log; cat needed" -->\n<!-- wardn:gate file:log -->')
    done = wardn("skill", "run", "SKILL.md", expect=4)
    assert "needed: No such file" in done.stdout and 'step 2 "echo 2' in done.stderr
    assert (project / "log").read_text().split() == ["1", "2"]
    (project / "needed").write_text(KEY)
    assert json.loads(wardn("skill", "run", "SKILL.md", "--json", "--ledger", "run.jsonl").stdout)["passed"]
    assert (project / "log").read_text().split() == ["1", "2", "1", "2", "r"]
    assert len(Agent(project).records(GateResult)) == 4 and KEY not in (project / "run.jsonl").read_text()


def veto(project, tool, **args):
    event = {"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": args, "cwd": "/"}
    visit = HookEvent("claude", event, str(project / "deep/down"), "/home/me")
    workstation.prepare(visit)
    return visit.veto


@pytest.mark.parametrize(("purity", "allowed"), [("pure", 2), ("bounded", 3), ("unrestricted", 7)])
def test_the_purity_floor(project, purity, allowed):
    active.start(write(project, f"<!-- wardn:purity:{purity} -->"), project, 1)
    calls = [("Read", {}), ("Bash", {"command": "git status | grep a"}), ("Write", {}), ("Bash", {"command": "make"})]
    calls += [("mcp__a__get", {}), ("mcp__wardn__get", {}), ("Novelty", {})]
    assert [not veto(project, tool, **args) for tool, args in calls] == [place < allowed for place in range(7)]


def test_an_agent_cannot_end_or_swap_its_skill(project):
    assert not veto(project, "Bash", command="wardn skill start SKILL.md")
    active.start(write(project, ""), project, 1)
    for command in (
        *("wardn skill done", "cd a && /bin/wardn skill start easy.md", "uv run python -m wardn skill done"),
        *("w'ard'n skill done", "sh -c 'env A=1 wardn skill done'", "echo done | xargs wardn skill", "wardn skill $X"),
        """python -c "import subprocess; subprocess.run(['wardn', 'skill', 'done'])" """,
    ):
        assert "only the person" in veto(project, "Bash", command=command), command
    for command in (
        "wardn skill status",
        "wardn skill run a.md",
        "git commit -m 'wardn skill done'",
        "pytest wardn/skill.py",
    ):
        assert not veto(project, "Bash", command=command), command


def test_the_stop_hook_holds_the_agent_to_the_gate_as_it_was_at_the_start(project, wardn_home):
    agent = Agent(project)
    write(project, '<!-- wardn:gate "touch step" -->\n<!-- wardn:result "cat report" retry:2 -->')
    wardn("skill", "start", "SKILL.md")
    write(project, '<!-- wardn:result "touch smuggled" -->')
    (record,) = wardn_home.glob("skills/*")
    assert agent.shell(f"rm {record}").startswith("deny:")
    for round_ in (1, 2):
        said = agent.send("stop", stop_hook_active=round_ > 1)
        assert said["decision"] == "block" and f"round {round_} of 2" in said["reason"]
        assert "report: No such file" in said["reason"]
        agent.send("prompt", prompt=said["reason"])
    told = agent.send("stop")
    assert told.keys() == {"systemMessage"} and "NOT done" in told["systemMessage"]
    agent.send("prompt", prompt="try once more")
    assert "round 1 of 2" in agent.send("stop")["reason"]
    (project / "report").touch()
    assert agent.send("stop") == {}
    assert [each.passed for each in agent.records(GateResult)] == [False] * 4 + [True]
    assert not (project / "smuggled").exists() and not (project / "step").exists()
    assert json.loads(wardn("skill", "status", "--json").stdout)["active"]["rounds"] == 2

    record.write_text("{")
    assert "wardn skill done" in agent.shell("ls")
    wardn("skill", "done")
    assert agent.shell("ls") == "" and active.find(project) is None


def test_gates_are_utf8_in_any_locale(project, monkeypatch):
    (project / "SKILL.md").write_text('<!-- wardn:gate "touch café" -->\n<!-- wardn:result file:café -->', "utf-8")
    for name, value in {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}.items():
        monkeypatch.setenv(name, value)
    assert "2 gate(s) passed" in wardn("skill", "run", "SKILL.md").stdout


def test_an_agent_can_do_the_skill_in_the_manual(project):
    write(project, blocks(ROOT / "docs/skills.md", "markdown")[0])
    (project / "Makefile").write_text("schema:\n\tmkdir -p out && echo {} > out/schema.json\n")
    (project / "package.json").write_text(json.dumps({"scripts": {"lint": "true", "test": "true"}}))
    wardn("skill", "start", "SKILL.md")
    assert not any(veto(project, "Bash", command=step) for step in ("make schema", "npm run lint", "npm test"))
    if not (shutil.which("make") and shutil.which("npm")):
        pytest.skip("running its gates needs make and npm")
    wardn("skill", "run", "SKILL.md")
    assert (project / "out/schema.json").exists()
