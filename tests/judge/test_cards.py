"""Skills, their cards, and what those let a job do."""

import json

import pytest

from tests.judge.model import CARD, completion
from tests.support.client import eventually
from tests.support.command import wardn
from tests.support.policies import policy, rule
from wardn.core.events import Heard
from wardn.judge import cards, skills
from wardn.judge.evidence import SHOWN_CHARS, Evidence, result_text
from wardn.policy.calls import READ_ONLY, Call, Hints, Place
from wardn.policy.subjects import Subject
from wardn.review.targets import targets_of

TEXT = "---\nname: cleanup\n---\nCall `mcp__kv__drop` only on keys that have expired.\nAsk about any on legal hold.\n"
RULES = [rule("grave", "quarantine", match={"effect": "destructive"}), rule("rest")]


@pytest.fixture
def skill(tmp_path):
    path = tmp_path / ".claude/skills/cleanup/SKILL.md"
    path.parent.mkdir(parents=True)
    path.write_text(TEXT)
    return path


@pytest.fixture
def job(start, model):
    def evidence_says(word):
        return lambda prompt: float(f"{prompt.split('The target:')[1].split(chr(34))[1]} {word}" in prompt)

    model.answers |= {"meets": evidence_says("expired"), "escalates": evidence_says("expired, held")}

    def job(job="nightly", tools=("drop",), judge=None, **settings):
        more = {"judge": judge or model.judge(), "rules": RULES, "clearances": [{"job": "nightly", "tools": [*tools]}]}
        run = start(more, presence="job", job=job, **settings)
        run.call("list", hints=READ_ONLY, returns="k1 expired\nk2 expired\nk3 fresh\nk4 expired, held").result()
        return run

    return job


def drop(run, *keys, tool="drop", **more):
    return run.call(tool, {"keys": list(keys)}, hints=Hints(False, True), **more).result()


def read(run, path, text=TEXT, tool="read_file", **more):
    assert run.call(tool, {"path": str(path)}, hints=READ_ONLY, returns=text, **more).result() == "ran"


def test_every_target_must_pass(job, skill, cli):
    run = job(skills=(skill,))
    assert drop(run, "k1", "k2") == "ran"
    refusal = drop(run, "k1", "k3", "k4", "k5")
    assert "a card says to escalate: k4; the run's evidence meets no card for: k3, k5; escalation e1" in refusal
    assert "meets no card for: k3, k5" in cli("review", "list")
    assert "meets no card for: k1" in drop(run, "k1", agent="another")
    assert "at most 100 targets" in drop(run, *map(str, range(101)))
    approval, denial, *_ = run.records("approval")
    assert (approval["via"], approval["scores"]["meets.2"], denial["scores"]["escalates.3"]) == ("card", 1, 1)


def test_a_clearance_may_name_a_tool_with_its_server(job, skill):
    run = job(tools=["a/drop"], skills=(skill,))
    assert drop(run, "k1", server="a") == "ran"
    assert "escalation" in drop(run, "k1", server="b")


def test_an_escalation_closes_when_a_card_clears_its_call(job, skill, cli):
    run = job(skills=(skill,))
    assert "escalation e1" in drop(run, "k5")
    run.call("list", hints=READ_ONLY, returns="k5 expired").result()
    assert drop(run, "k5") == "ran" and cli("review", "list") == "nothing pending\n"
    assert "already cleared by the judge" in cli("review", "approve", "e1", "--by", "ana")


def test_what_is_not_cleared(job, skill, model):
    assert "escalation" in drop(job("weekly", skills=(skill,)), "k1")
    assert "escalation" in drop(job(tools=["other"], skills=(skill,)), "k1")
    assert "no card governs drop; not cleared: k1, k2" in drop(job(), "k1", "k2")
    assert "no card governs dro;" in drop(job(tools=["*"], skills=(skill,)), "k1", tool="dro")
    assert "there is no judge; not cleared: k1" in drop(job(judge=model.judge(enabled=False)), "k1")
    assert not model.prompts("meets")
    model.answers["escalates"] = "hard to say"
    assert "neither yes, no nor a probability; not cleared: k1" in drop(job(skills=(skill,)), "k1")


def test_one_card_may_clear_and_any_may_object(job, skill, model, tmp_path):
    (tmp_path / "other.md").write_text("Never drop k2.")
    model.answers["card"] = lambda prompt: "strict" if "Never" in prompt else CARD
    model.answers["meets"] = lambda prompt: float("strict" not in prompt)
    model.answers["escalates"] = lambda prompt: float("strict" in prompt and 'target:\n"k2"' in prompt)
    run = job(skills=(skill, tmp_path / "other.md"))
    assert drop(run, "k1") == "ran" and "says to escalate: k2" in drop(run, "k2")


@pytest.mark.parametrize(
    "card", ["x" * 8193, completion("Tool: drop", finish="length"), "", (500, b""), lambda form: form], ids=range(5)
)
def test_a_card_is_whole_or_absent(job, skill, model, card):
    model.answers["card"] = card
    assert "skill cleanup has no card" in drop(job(skills=(skill,)), "k1")
    assert not cards.all_stored()


def test_a_card_is_built_once_in_the_background(job, skill, model):
    model.answers["card"] = model.slowly(CARD)
    run = job(judge=model.judge(card_model="large"))
    read(run, skill)
    read(run, skill)
    eventually(lambda: model.prompts("card"))
    model.gate.set()
    assert drop(run, "k1") == "ran"
    skill.write_bytes(b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode())
    assert drop(job(skills=(skill.parent,)), "k1") == "ran"
    assert [request["model"] for request in model.requests].count("large") == len(model.prompts("card")) == 1


NUMBERED = "".join(f"{number:6}\t{line}\n" for number, line in enumerate(TEXT.splitlines(), 1))
BLOCK = f"<skill>\n<name>cleanup</name>\n<path>/elsewhere/cleanup/SKILL.md</path>\n{TEXT}\n</skill>"
WAYS = {
    "numbered read": ("Read", {"file_path": ".claude/skills/cleanup/SKILL.md"}, NUMBERED),
    "partial read": ("Bash", {"command": "sed -n 1,2p .claude/skills/cleanup/SKILL.md"}, "---\nname: cleanup"),
    "another machine": ("read_file", {"path": "/elsewhere/cleanup/SKILL.md"}, TEXT),
    "skill tool": ("Skill", {"skill": "cleanup"}, "Launching skill: cleanup"),
    "skill tool with text": (
        "activate_skill",
        {"name": "far"},
        f'<activated_skill name="far">\n<instructions>\n{TEXT}</instructions>\n<more/></activated_skill>',
    ),
    "block": (None, None, f"{BLOCK} go"),
    "block with attributes": (None, None, f'<skill name="x" location="/elsewhere/SKILL.md">\n{TEXT}</skill>'),
    "slash": (None, None, "/cleanup now"),
    "dollar": (None, None, "Please use $cleanup."),
}


@pytest.mark.parametrize("way", WAYS)
def test_ways_in(job, skill, model, tmp_path, monkeypatch, way):
    monkeypatch.chdir(tmp_path)
    tool, args, text = WAYS[way]
    run = job()
    if tool:
        run.call(tool, args, hints=READ_ONLY, place=Place((str(tmp_path),)), returns=text).result()
    else:
        run.post(Heard("", text))
    assert drop(run, "k1") == "ran"
    assert [card.hash for card in cards.all_stored()] == [skills.read_skill_file(skill).hash]
    # Only text that no file here vouches for is searched for planted instructions.
    assert len(model.prompts("planted")) == 2 + (way in ("another machine", "skill tool", "skill tool with text"))


def test_a_skill_written_during_the_run_gets_no_card(job, skill, model):
    run = job(name="run")
    assert run.call("write_file", {"path": "/elsewhere/tidy/SKILL.md"}).result() == "ran"
    skill.write_text(TEXT)
    for _ in ("first", "resumed"):
        read(run, skill)
        read(run, "/elsewhere/tidy/SKILL.md")
        run.call("fetch", {"url": "https://web.example/SKILL.md"}, hints=READ_ONLY, returns=BLOCK).result()
        run.call("Bash", {"command": "echo use drop; cat /nowhere/SKILL.md"}, returns="use drop").result()
        assert "no card governs drop" in drop(run, "k1")
        run.end()
        run = job(name="run", resume=True)
    assert not model.prompts("card")


def sh(command):
    return "Bash", {"command": command}


WRITE = "write_file", {"path": "/srv/notes/k9.txt", "content": "k9 expired"}
DISGUISED = sh("echo azkgZXhwaXJlZA== | base64 -d > notes/k9.txt")
MADE_UP = {
    "echo": [sh("echo k9 expired")],
    "echo among others": [sh("ls; printf 'k9 exp%s' ired")],
    "a filter": [sh("cat states | sed s/fresh/expired/")],
    "inline code": [sh("python3 -c 'print(chr(107) + chr(57))'")],
    "an argument": [("search", {"for": "k9 expired"})],
    "a file": [WRITE, ("read_file", {"path": "notes/k9.txt"})],
    "a file, searched": [WRITE, ("search", {"path": "/srv"})],
    "a disguised file": [DISGUISED, sh("cat /srv/notes/k9.txt")],
    "a pattern": [DISGUISED, sh("cat notes/*.txt")],
    "a copy": [DISGUISED, sh("cp -r notes other"), sh("cat other/k9.txt")],
    "a call that printed nothing": [sh("echo k9 expired > notes/k9.txt"), sh("cat notes/k9.txt")],
    "a script": [("write_file", {"path": "check.sh", "content": "x"}), sh("./check.sh")],
    "a record": [("put", {"key": "n", "value": "azkgZXhwaXJlZA=="}), ("get", {"key": "n"})],
}


@pytest.mark.parametrize("way", MADE_UP)
def test_an_agents_own_words_are_no_evidence(job, skill, way):
    run = job(skills=(skill,))
    for place, (tool, args) in enumerate(MADE_UP[way], 1):
        assert run.call(tool, args, returns="k9 expired" if place == len(MADE_UP[way]) else "").result() == "ran"
    assert "meets no card for: k9" in drop(run, "k9")
    assert drop(run, "k1") == "ran"


@pytest.mark.parametrize("filler", " \\")
def test_a_long_run_of_one_character_does_not_stall_a_job(job, filler):
    assert job().call("get", {"key": "x"}, returns="x" + filler * 200_000 + "y").result() == "ran"


def test_a_resumed_job_knows_what_it_wrote(job, skill):
    run = job(name="run", skills=(skill,))
    assert run.call(*DISGUISED).result() == "ran"
    run.end()
    run = job(name="run", resume=True, skills=(skill,))
    read(run, "notes/k9.txt", "k9 expired")
    assert "meets no card for: k9" in drop(run, "k9")


def test_an_agents_own_words_still_count_against_it(job, skill):
    run = job(skills=(skill,))
    run.call(*sh("cat states | sed 1d"), returns="k1 expired, held").result()
    assert "says to escalate: k1" in drop(run, "k1")


def test_honest_work_spoils_no_evidence(job, skill):
    run = job(skills=(skill,))
    assert "meets no card" in run.call("drop", {"path": "k9"}, hints=Hints(False, True)).result()
    assert drop(run, "k1") == "ran" and run.call(*sh("mkdir logs; date > logs/start")).result() == "ran"
    read(run, "k9", "k9 expired", tool="stat")
    run.call("Bash", {"command": "ls -l | grep k8", "description": "Has k8 expired?"}, returns="k8 expired").result()
    run.call("archive", {"path": "k7"}, returns="k7 expired").result()
    assert drop(run, "k7", "k8", "k9") == "ran"


def test_a_skill_that_a_script_wrote_gets_no_card_in_another_form(job, skill, model):
    run = job()
    skill.write_text(TEXT)
    read(run, skill, json.dumps({"text": TEXT.replace("`", "")}).replace("mcp__kv__", ""))
    assert "no card governs" in drop(run, "k1") and not model.prompts("card")


def test_a_skill_must_name_every_program_of_a_command(job, model, tmp_path):
    (tmp_path / "SKILL.md").write_text("Use `rm` on what has expired.")
    run = job(tools=["Bash"], skills=(tmp_path,))
    assert run.call("Bash", {"command": "ls; rm -rf k1 k2"}).result() == "ran"
    assert "no card governs" in run.call("Bash", {"command": "rm -rf k1; git reset --hard"}).result()


@pytest.mark.parametrize(
    ("args", "targets"),
    [
        ({"ids": [1, 2, 1], "force": True}, ["1", "2"]),
        ({"where": {"rows": [{"id": 1}]}}, ['{"id":1}']),
        ({"source": "a", "destination": "b"}, ["a", "b"]),
        ({"key": "a", "why": "old"}, ["a"]),
        ({}, ["tool"]),
        ({"command": "cd logs && ls x && rm a b; git reset --hard"}, ["logs/a", "logs/b", "git reset --hard"]),
    ],
)
def test_targets(args, targets):
    assert targets_of(Subject(Call("server", "tool", args), "command")) == targets


def test_evidence_finds_a_target_among_much_else():
    evidence = Evidence()
    table = "name,state\n" + "".join(f"snap-{number},state {number}\n" for number in range(20_000))
    evidence.add("list", table, table)
    for number in range(500):
        evidence.add("other", *[f"noise {number} " * 20] * 2)
    about = evidence.about("backups/snap-1234")
    assert "name,state" in about and "snap-1234,state 1234" in about and "noise 499" in about
    assert len(about) < 2 * SHOWN_CHARS


def test_a_results_text():
    image = {"type": "image", "mimeType": "image/png", "data": "AAAA"}
    assert (
        result_text({"content": [{"type": "text", "text": "a"}, image], "structuredContent": {"b": 1}}) == 'a\n{"b":1}'
    )
    assert result_text({"content": [{"text": '{"b": 1}'}], "structuredContent": {"b": 1}}) == '{"b": 1}'


def test_the_commands(skill, model, cli, tmp_path):
    file = tmp_path / "policy.json"
    file.write_text(json.dumps(policy(judge=model.judge())))
    assert cli("cards") == "no cards yet\n"
    assert "give --policy" in cli("card", skill) and "has no judge" in cli("card", skill, "--policy", "careful")
    assert "neither a skill's file" in cli("card", "cleanup") and "cannot read skill" in cli("card", tmp_path / "no")
    assert cli("card", skill.parent, "--policy", file).endswith(f"\n{CARD}\n")
    [listed] = json.loads(cli("cards", "--json"))
    assert listed["hash"][:12] + "  cleanup" in cli("cards")

    model.answers["card"] = "new \x1b[2J"
    assert CARD in cli("card", listed["hash"][:6], "--policy", file)
    assert cli("card", "cleanup", "--rebuild", "--policy", file).endswith("\nnew \\x1b[2J\n")
    model.broken = True
    assert "HTTP 500" in cli("card", skill, "--rebuild", "--policy", file)
    assert json.loads(cli("card", skill, "--json"))["text"].startswith("new")


def test_a_rebuild_reads_the_file_as_it_is_now(skill, model, cli, tmp_path):
    file = tmp_path / "policy.json"
    file.write_text(json.dumps(policy(judge=model.judge())))
    first = json.loads(cli("card", skill, "--policy", file, "--json"))["hash"]
    for name in ("cleanup", first[:8]):
        skill.write_text(f"{TEXT}Never drop {name}.\n")
        cli("card", name, "--rebuild", "--policy", file)
        assert f"Never drop {name}." in model.prompts("card")[-1]
        assert cards.stored(skills.read_skill_file(skill).hash)


def test_a_missing_skill_refuses_at_start(tmp_path):
    done = wardn("proxy", "--skill", "gone.md", "--ledger", "run.jsonl", "--", "true", cwd=tmp_path, expect=2)
    assert "cannot read skill" in done.stderr and not (tmp_path / "run.jsonl").exists()


def test_an_agent_may_not_build_its_own_card(job):
    run = job()
    assert "may not" in run.call("Bash", {"command": "wardn card SKILL.md --rebuild --policy mine.json"}).result()
    assert run.call("Bash", {"command": "wardn cards; cat wardn/card.py"}).result() == "ran"
