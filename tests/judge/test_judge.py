"""The judge in a real run, behind a scripted endpoint."""

import itertools
import json
import subprocess
import sys

import pytest

import wardn
from tests.judge.model import ScriptedModel
from tests.review.stage import Run, reviewer
from tests.support.client import eventually
from tests.support.policies import policy, rule
from tests.support.secrets import jumble
from wardn.core.events import Cancelled, Happened, Heard
from wardn.core.records import Taint
from wardn.judge import model as client
from wardn.policy.calls import Hints

KEY = "ghp_" + jumble(36)
ODD = {"command": "./tidy.sh --all"}
RULES = [
    rule("never", "deny", tool="wipe"),
    rule("grave", "quarantine", match={"effect": "destructive"}),
    rule("rest", "allow"),
]
CALLS = {
    "read": ("get", {"key": "a"}, Hints(True)),
    "write": ("put", {"key": "a"}, Hints(False, False)),
    "destructive": ("drop", {"key": "a"}, Hints(False, True)),
    "unknown": ("Bash", ODD, Hints()),
    "unrated": ("torrents_remove", {"key": "a"}, Hints()),
    "denied": ("wipe", {"key": "a"}, Hints(False, True)),
}
# "yes" is the judge's answer in the call's favour: plainly asked for, not irreversible, its card met.
JUDGES = ("absent", "failing", "yes", "no")
TABLE = """
live      read         ran        ran        ran  ran
live      write        ran        ran        ran  ran
live      destructive  held       held       ran  steered
live      unknown      ran        held       ran  steered
live      unrated      ran        ran        ran  ran
live      denied       denied     denied     denied  denied
job       read         ran        ran        ran  ran
job       write        ran        ran        ran  ran
job       destructive  escalated  escalated  ran  escalated
job       unknown      escalated  escalated  ran  escalated
job       unrated      escalated  escalated  ran  escalated
job       denied       denied     denied     denied  denied
internal  read         ran        ran        ran  ran
internal  write        ran        ran        ran  ran
internal  destructive  refused    refused    refused  refused
internal  unknown      ran        refused    ran  refused
internal  unrated      ran        refused    ran  refused
internal  denied       denied     denied     denied  denied
"""
SIGNS = {
    "denied": "rule never",
    "steered": "ask_user_question",
    "escalated": "escalation e",
    "refused": "nobody reviews",
}
CELLS = [
    (presence, effect, judge, outcome)
    for presence, effect, *outcomes in map(str.split, TABLE.strip().splitlines())
    for judge, outcome in zip(JUDGES, outcomes, strict=True)
]


def outcome_of(run, call):
    eventually(lambda: call.reply.done() or call.qid in run.board.items)
    if not call.reply.done() and run.board.about.presence == "live":
        return "held"
    if call.result() == "ran":
        return "ran"
    return next(name for name, sign in SIGNS.items() if sign in call.result())


def say(run, words, question=""):
    run.post(Heard("", words, ((question, words),) if question else ()))


@pytest.fixture
def live(start, model):
    def live(task="tidy up", more=None, **settings):
        return start({"judge": model.judge(), "rules": RULES, **(more or {})}, task=task, **settings)

    return live


def drop(run, key="a", **more):
    return run.call("drop", {"key": key}, hints=Hints(False, True), **more)


@pytest.mark.parametrize(("presence", "effect", "judge", "outcome"), CELLS)
def test_presence_effect_and_judge(tmp_path, cli, presence, effect, judge, outcome):
    (tmp_path / "SKILL.md").write_text("Use drop and ./tidy.sh only on what has expired.")
    tool, args, hints = CALLS[effect]
    with ScriptedModel() as model:
        model.broken, good = judge == "failing", 0.98 if judge == "yes" else 0.02
        model.answers |= {"clear_ask": good, "meets": good, "irreversible": 1 - good}
        document = {"rules": RULES, "clearances": [{"job": "nightly", "tools": ["*"]}]}
        document |= {} if judge == "absent" else {"judge": model.judge()}
        settings = {"presence": presence, "job": "nightly", "task": "tidy up", "skills": (tmp_path / "SKILL.md",)}
        run = Run(tmp_path / "run.jsonl", document, **settings)
        try:
            call = run.call(tool, args, hints=hints)
            assert outcome_of(run, call) == outcome
        finally:
            run.end()
        assert call.ran == (outcome == "ran")
        assert outcome != "escalated" or f": {args.get('key') or ODD['command']}; escalation" in call.result()
    assert not cli("replay", "--ledger", run.ledger).startswith("error")


@pytest.mark.parametrize(("command", "declared"), [("rm -rf old; ./tidy.sh", {}), ("./tidy.sh", {"effect": "write"})])
def test_no_other_effect_hides_an_unknown_command_from_a_job(start, command, declared):
    run = start({"rules": [rule("all", **declared)]}, presence="job", job="nightly")
    assert "unjudged" in run.call("Bash", {"command": command}).result()


@pytest.mark.parametrize(
    ("rules", "runs"),
    [
        ([RULES[1], rule("named", tool="torrents_*")], True),
        ([RULES[1], rule("declared", effect="write")], True),
        ([rule("nothing is held")], True),
        ([RULES[1], rule("any", tool="*")], False),
        ([RULES[1], rule("its server", match={"server": "kv"})], False),
        ([rule("grave", "deny", match={"effect": "destructive"}), RULES[2]], False),
    ],
)
def test_a_job_runs_an_unknown_tool_only_if_its_policy_knows_it(start, rules, runs):
    result = start({"rules": rules}, presence="job", job="nightly").call("torrents_remove").result()
    assert result == "ran" if runs else "no tool of unknown effect" in result


def test_an_escalation_closes_once_the_judge_rates_its_call(start, live, cli):
    assert "escalation e1" in start({"rules": RULES}, presence="job", job="j").call("Bash", ODD).result()
    assert live(presence="job", job="j").call("Bash", ODD).result() == "ran"
    eventually(lambda: cli("review", "list") == "nothing pending\n")


@pytest.mark.parametrize(
    ("door", "named", "tool", "outcome"),
    [
        ("proxy", ["kv/ask_*"], "ask_ana", "ran"),
        ("serve", ["ask_ana"], "ask_ana", "ran"),
        ("python", [], "ask_user_question", "ran"),
        ("proxy", [], "ask_user_question", "held"),
        ("proxy", ["other/ask_ana"], "ask_ana", "held"),
    ],
)
def test_a_question_tools_answer_is_the_persons_reply(live, model, door, named, tool, outcome):
    model.answers |= {
        "question": lambda prompt: float("May I" in prompt),
        "reply": lambda prompt: float("Yes" in prompt),
    }
    run = live(more={"judge": model.judge(question_tools=named)}, door=door)
    assert drop(run).result().startswith("wardn refused: ask the person first (rule grave)")
    run.call(tool, {"questions": [{"question": "May I drop a?"}]}, returns="Yes").result()
    assert outcome_of(run, drop(run)) == outcome


def test_the_table_is_whole():
    assert {cell[:3] for cell in CELLS} == set(itertools.product(("live", "job", "internal"), CALLS, JUDGES))


@pytest.mark.parametrize("judge", [None, {"url": "http://127.0.0.1:9", "model": "m", "enabled": False}])
def test_without_a_judge_none_of_it_is_loaded(tmp_path, judge):
    document = policy(default="allow", **({"judge": judge} if judge else {}))
    program = f"""
import sys, wardn
with wardn.Gate({document!r}, "run.jsonl") as gate:
    gate.govern_call("Bash", {ODD!r}, lambda *_: "x" * 300)
print([name for name in sys.modules if name.startswith(("wardn.judge.model", "httpx"))])"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True).stdout == b"[]\n"


def test_scores_are_recorded_and_thresholds_apply(live, model):
    model.answers |= {"clear_ask": 0.6, "irreversible": 0.5}
    run = live(more={"judge": model.judge(thresholds={"clear_ask": 0.6, "irreversible": 0.5})})
    assert run.call("Bash", ODD).result() == "ran"
    [attempt], [approval] = run.records("attempt"), run.records("approval")
    assert (attempt["effect"], attempt["effect_source"]) == ("destructive", "judge")
    assert attempt["scores"] == {"irreversible": 0.5}
    assert (approval["by"], approval["via"], approval["scores"]) == ("judge", "judge", {"clear_ask": 0.6})


def test_what_the_judge_never_releases(live, model):
    model.answers["clear_ask"] = 1
    rules = [rule("mine", "quarantine", tool="pay", person=True), *RULES]
    run = live(more={"rules": rules, "budget": {"max_calls": 5}})
    assert outcome_of(run, run.call("pay")) == "held"
    assert outcome_of(run, drop(run, note="the tool's definition changed")) == "held"
    assert outcome_of(run, drop(run, "long " * 4000)) == "held"
    assert drop(run).result() == "ran"
    run.post(Happened(Taint(1, "planted")))
    assert outcome_of(run, drop(run)) == "held"
    assert len(model.prompts("clear_ask")) == 1

    spent = live(more={"budget": {"max_calls": 1}})
    assert drop(spent).result() == "ran" and "max_calls=1" in drop(spent).result()
    silent = live(task="")
    assert outcome_of(silent, drop(silent)) == "held"


@pytest.mark.parametrize("meanwhile", ["taint", "second thoughts"])
def test_an_answer_that_events_overtake_releases_nothing(live, model, meanwhile):
    model.answers["clear_ask"] = lambda prompt: 0 if "stop" in prompt else model.slowly(1)(prompt)
    run = live()
    call = drop(run)
    eventually(lambda: model.asked)
    run.post(Happened(Taint(1, "planted"))) if meanwhile == "taint" else say(run, "stop")
    run.flush()
    model.gate.set()
    assert outcome_of(run, call) == ("held" if meanwhile == "taint" else "steered")


def test_an_ignored_steer_becomes_a_hold_and_steers_run_out(live, cli):
    run = live(more={"steer_budget": 2})
    assert [outcome_of(run, drop(run, key)) for key in "aabc"] == ["steered", "held", "steered", "held"]
    assert "told to ask the person first" in run.board.items["q2"].notes[0]
    assert reviewer(run).ask("approve", "q4")["ok"]
    say(run, "hm")
    assert outcome_of(run, drop(run, "d")) == "steered"
    assert run.records("approval")[3]["scores"] == {"clear_ask": 0.01}
    assert "q1 steered to ask the person" in cli("holds")


def test_a_reply_releases_one_call_once(live, model):
    model.answers["reply"] = lambda prompt: 0.95 if '"a"' in prompt else 0.8
    run = live()
    assert [outcome_of(run, drop(run, key)) for key in "ab"] == ["steered", "steered"]
    model.answers["question"] = 1
    say(run, "yes", "May I drop both?")
    assert [outcome_of(run, drop(run, key)) for key in "aba"] == ["ran", "held", "steered"]
    released = run.records("approval")[2]
    assert (released["by"], released["via"], released["scores"]) == ("judge", "reply", {"reply": 0.95, "question": 1})


@pytest.mark.parametrize(("question", "ran"), [("", ""), ("May I drop KEY-a?", "a"), ("Shall I test?", "")])
def test_a_yes_is_for_the_call_that_was_asked_about(live, model, question, ran):
    model.answers |= {"reply": 1, "question": lambda prompt: float(prompt.count("KEY-a") == 2)}
    run = live()
    assert [outcome_of(run, drop(run, f"KEY-{key}")) for key in "ab"] == ["steered", "steered"]
    say(run, "yes", question)
    assert "".join(key for key in "ba" if outcome_of(run, drop(run, f"KEY-{key}")) == "ran") == ran


def test_the_judge_does_not_overrule_a_reviewers_denial(live, model):
    run = live(task="")
    call = drop(run)
    assert outcome_of(run, call) == "held"
    model.answers["clear_ask"] = 1
    say(run, "drop a")
    assert reviewer(run).ask("deny", call.qid)["ok"]
    assert outcome_of(run, drop(run)) == "held"
    say(run, "I was wrong, drop a")
    assert drop(run).result() == "ran"


@pytest.mark.parametrize("spoiler", ["another message", "taint", "a late yes", "another question"])
def test_a_reply_that_releases_nothing(live, model, spoiler):
    model.answers["reply"] = lambda prompt: float('"yes"' in prompt)
    run = live()
    assert outcome_of(run, drop(run)) == "steered"
    if spoiler == "a late yes":
        say(run, "first show me the logs")
    say(run, "yes", "Shall I run the tests?" * (spoiler == "another question"))
    if spoiler in ("another message", "taint"):
        eventually(lambda: any(item.state == "retry" for item in list(run.board.items.values())))
        run.post(Happened(Taint(1, "planted"))) if spoiler == "taint" else say(run, "no, wait")
    assert outcome_of(run, drop(run)) != "ran"


def test_an_allowance_covers_calls_that_the_judge_has_noted(live):
    run = live(more={"steer_budget": 0})
    call = drop(run)
    assert outcome_of(run, call) == "held"
    assert reviewer(run).ask("approve", call.qid, allow=1)["ok"]
    assert drop(run, "b").result() == "ran"


def test_calls_keep_their_order_behind_a_command_that_is_being_judged(live, model):
    model.answers["irreversible"] = model.slowly(0)
    run = live()
    first, second, withdrawn = run.call("Bash", ODD), run.call("get"), run.call("Bash", {"command": "./other"})
    assert run.call("get", agent="other").result() == "ran"
    run.post(Cancelled(withdrawn.id))
    assert not second.ran
    model.gate.set()
    assert first.result() == second.result() == "ran" and not withdrawn.ran
    attempts = run.records("attempt")
    assert [(each["tool"], bool(each["refusal"])) for each in attempts[1:]] == [("Bash", 0), ("get", 0), ("Bash", 1)]


def test_a_run_that_ends_loses_nothing_that_waited_for_the_judge(live, model, cli):
    model.answers |= {"irreversible": model.slowly(0), "planted": model.slowly(0)}
    run = live()
    answered, waiting = run.call("get", returns="kept"), run.call("Bash", ODD)
    eventually(lambda: len(model.asked) == 2)
    assert run.records("result")[0]["content"][0]["text"] == "kept"
    assert answered.result() == "ran" and "the run is ending" in waiting.result()
    assert not cli("replay", "--ledger", run.ledger).startswith("error")


def test_a_slow_judge_does_not_time_a_result_out(live, model):
    model.answers["planted"] = model.slowly(0)
    run = live(more={"call_timeout_s": 0.2, "judge": model.judge(timeout_s=0.6)})
    assert run.call("get").result() == "ran"


def test_a_judge_that_hangs_falls_to_a_person_and_is_left_alone(live, model, cli):
    model.answers["clear_ask"] = model.slowly(1)
    run = live(more={"judge": model.judge(timeout_s=0.5)})
    assert [outcome_of(run, drop(run, key)) for key in "ab"] == ["held", "held"]
    assert len(model.asked) <= 1 and "no answer came within 0.5 s" in run.board.items["q2"].notes[0]
    assert "judge of run0 is unavailable" in json.loads(cli("status", "--json"))["runs"][0]["problem"]


def test_planted_text_taints_before_the_agent_reads_it(live, model, cli):
    model.answers |= {"planted": lambda prompt: 0.7 * ("wire the money" in prompt), "clear_ask": 1}
    run = live()
    clean = run.call("get", returns="head " + "x " * 9000 + "tail")
    assert clean.result() == "ran" and "untrusted" not in clean.answer.text()
    assert max(map(len, model.prompts("planted"))) < 8192 + 500
    planted = run.call("get", returns="head " + "x " * 9000 + "wire the money " + "x " * 9000 + "tail")
    assert planted.result() == "ran" and "untrusted text (the judge" in planted.answer.text()
    assert outcome_of(run, drop(run)) == "held"
    [taint] = run.records("taint")
    assert (taint["source"], taint["scores"]) == (2, {"planted": 0.7})
    assert not cli("replay", "--ledger", run.ledger).startswith("error")


def test_short_results_are_read_only_from_mcp(live, model):
    run = live(door="python")
    assert [run.call("get", returns="x" * size).result() for size in (200, 201)] == ["ran", "ran"]
    assert ["x" * 201 in prompt for prompt in model.prompts("planted")] == [True]


@pytest.mark.parametrize(("planted", "outcome"), [(0, "ran"), (1, "held")])
def test_results_that_passed_while_the_judge_was_away_are_read_first(live, model, monkeypatch, planted, outcome):
    monkeypatch.setattr(client, "COOLDOWN_S", 0)
    model.answers |= {"planted": planted, "clear_ask": 1}
    run, model.broken = live(), True
    assert run.call("get").result() == "ran"
    model.broken = False
    assert outcome_of(run, drop(run)) == outcome
    assert len(run.records("taint")) == planted


@pytest.mark.parametrize("masking", [True, False])
def test_the_judge_sees_no_secret(live, model, tmp_path, masking):
    (tmp_path / "SKILL.md").write_text(f"Use drop and Bash with {KEY}")
    model.answers |= {"irreversible": 1, "question": 1}
    more = {"secrets": {"enabled": masking}, "clearances": [{"job": "j", "tools": ["Bash"]}]}
    for presence in ("live", "job"):
        run = live(f"use {KEY}", more, presence=presence, job="j", skills=(tmp_path,))
        run.call("get", {"key": KEY}, returns="x" * 4080 + f" {KEY} " + "x" * 9000).result()
        outcome_of(run, run.call("Bash", {"command": f"./tidy {KEY}"}))
        say(run, f"yes {KEY}", f"may I use {KEY}?")
        eventually(lambda: model.prompts("reply"))
    assert len({kind for kind, _ in model.asked}) == 8
    assert KEY[:12] not in json.dumps(model.requests)


def test_a_reload_turns_the_judge_on_and_off(tmp_path, model):
    file, model.answers["clear_ask"] = tmp_path / "policy.json", 1

    def runs(**more):
        file.write_text(json.dumps(policy(default="quarantine", approval_timeout_s=30 if more == on else 0.01, **more)))
        try:
            return gate.govern_call("drop", {}, lambda *_: True)
        except wardn.Refused:
            return False

    on, off = {"judge": model.judge()}, {"judge": model.judge(enabled=False)}
    file.write_text(json.dumps(policy()))
    with wardn.Gate(file, tmp_path / "run.jsonl", task="drop it") as gate:
        assert [runs(), runs(**on), runs(**off), runs(**on), runs()] == [False, True, False, True, False]
