"""`wardn init`, `check` and `explain`, and the JSON Schema."""

import contextlib
import json
import random
import re
import shlex
import sys
from pathlib import Path

import jsonc
import jsonschema
import pytest

import wardn as api
from tests.audit.ledgers import record
from tests.support import shop_server
from tests.support.command import wardn
from tests.support.npm import npm_server
from tests.support.old_wardn import KV_SERVER, old_ledger, old_wardn
from tests.support.policies import policy, rule
from tests.support.reverting import Site
from wardn.audit.calls import Ledger
from wardn.base.errors import WardnError
from wardn.policy.authoring.checks import findings
from wardn.policy.authoring.explain import Supposed, explain
from wardn.policy.authoring.json_schema import schema_text
from wardn.policy.authoring.observed import draft_from_ledger
from wardn.policy.calls import NO_HINTS, READ_ONLY, Call
from wardn.policy.loading import PRESETS, load_policy, read_document
from wardn.policy.validation import parse_policy

DOCS = Path(__file__).parents[2] / "docs"
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0" + "k1L2m3N4o5P6q7R8"


def saved(folder, document):
    (folder / "policy.json").write_text(json.dumps(document))
    return folder / "policy.json"


def problems(*rules):
    return [(found.rule, found.problem) for found in findings(parse_policy(policy(*rules), {}), {})]


def test_a_draft_from_real_servers_has_their_recipes_and_passes_its_check(tmp_path):
    memory = npm_server("memory", env={"MEMORY_FILE_PATH": str(tmp_path / "graph")})
    site, out = Site(tmp_path, {"files": npm_server("filesystem", tmp_path), "memory": memory}), tmp_path / "new/p.json"
    wardn("init", "--out", out, "--servers", site.servers)
    rules = {each["id"]: each for each in json.loads(out.read_text())["rules"]}
    assert {name for name in rules if "inverse" in rules[name]} == {
        *("files-write_file", "files-edit_file", "files-move_file", "files-create_directory"),
        *("memory-create_entities", "memory-create_relations", "memory-add_observations"),
    }
    assert all((each["disposition"] == "allow") == (each["effect"] == "read") for each in rules.values())
    assert rules["files-read_text_file"]["effect"] == "read" != rules["memory-delete_entities"]["effect"]
    wrong = [
        rule("tool", tool="write_flie"),
        rule("server", server="file"),
        rule("argument", tool="edit_file", args={"paht": {"exists": True}}),
        rule("undo", tool="delete_entities", inverse={"tool": "restore", "args": {"a": 1}}),
    ]
    path = saved(tmp_path, policy(*wrong, *(rules[name] for name in rules if name != "memory-delete_entities")))
    done = wardn("check", "--policy", path, "--servers", site.servers, "--json", expect=4)
    found = json.loads(done.stdout)["policy"]["problems"]
    assert [each["rule"] for each in found] == ["tool", "server", "argument", "undo"]
    for each, word in zip(found, ["'write_file'?", "'files'?", "'path'?", "'restore' for its `inverse`"], strict=True):
        assert word in each["problem"]


def test_a_draft_decides_as_that_of_0_3_0_and_replaces_no_file_unasked(tmp_path):
    drafts = []
    for run in (wardn, old_wardn):
        run("init", "--out", tmp_path / run.__name__, "--server-name", "kv", "--", *KV_SERVER)
        rules = json.loads((tmp_path / run.__name__).read_text())["rules"]
        drafts.append([(each["id"], each["effect"], each["disposition"]) for each in rules])
    assert drafts[0] == drafts[1]
    out = saved(tmp_path, "mine")
    assert "--force" in wardn("init", "--out", out, "--", *KV_SERVER, expect=2).stderr
    assert "cannot be started" in wardn("init", "--out", out, "--force", "--", tmp_path / "none", expect=2).stderr
    assert out.read_text() == '"mine"'


def passes(document, ledger, calls):
    """Which of the calls the real gate lets through."""
    passed = []
    with api.Gate(document, ledger) as gate:
        for call in calls:
            with contextlib.suppress(api.Refused):
                gate.govern_call(*call[:2], lambda *_, call=call: passed.append(call), **call[2])
    return passed


@pytest.mark.parametrize("seed", range(8))
def test_a_draft_from_a_ledger_allows_that_run_and_no_more(tmp_path, seed):
    chance = random.Random(seed)
    values = [None, True, 1, -2.5, "", "1", "a*", "${X}", [], [1, "b"], [[]], {}, {"k": [1]}, "x" * 300, TOKEN]
    paths = [
        "/a/b",
        "/a/b/../c",
        "a",
        "./a/b",
        "../up",
        "~/n",
        "/",
        "file:///a",
        "/a/" + "x" * 300,
        ["/a/b", "/a/c"],
        [],
    ]
    commands = ["ls", "ls && rm -rf x", "cat $(which a) | wc", f"curl -H 'Authorization: Bearer {TOKEN}' x", "", "'"]

    def call():
        about = {"agent": chance.choice(["", "", "a[1]"]), "read_only": chance.choice([None, True])}
        args = {name: chance.choice(values) for name in chance.sample(["v", "a.b", "w"], chance.randrange(3))}
        return chance.choice(
            [
                (chance.choice(["put", "p*t"]), args, about),
                ("open", {"path": chance.choice(paths[: 2 + seed * 2] + paths[8:9])}, about),
                ("count", {"n": chance.uniform(0, 9)}, about),
                ("Bash", {"command": chance.choice(commands)}, about),
            ]
        )

    calls = [call() for _ in range(20 + seed * 35)]
    observed = policy(rule("no", "deny", tool="drop"), default="allow")
    assert passes(observed, tmp_path / "seen.jsonl", [*calls, ("drop", {}, {})]) == calls
    draft = draft_from_ledger(Ledger(tmp_path / "seen.jsonl"))
    assert TOKEN not in json.dumps(draft) and not findings(parse_policy(draft, {}), {})
    others = [("drop", {}, {}), ("count", {"n": 10}, {}), ("Bash", {"command": "ls; id"}, {}), ("open", {}, {})]
    assert passes(draft, tmp_path / "again.jsonl", [*others, *calls, calls[0]]) == calls


def test_a_ledger_of_0_3_0_gives_a_draft_too(tmp_path):
    ledger, out = tmp_path / "old.jsonl", tmp_path / "draft.json"
    old_ledger(
        ledger, policy(default="allow"), [("put", {"key": "a", "text": f"token={TOKEN}"}), ("get", {"key": "a"})]
    )
    assert "is the file that" in wardn("init", "--ledger", ledger, "--out", ledger, "--force", expect=2).stderr
    wardn("init", "--ledger", ledger, "--out", out)
    draft = json.loads(out.read_text())
    assert draft["budget"] == {"max_calls": 2, "max_writes": 1} and TOKEN not in out.read_text()
    assert draft["rules"][1]["match"] == {"server": "s", "tool": "get", "args": {"key": {"equals": "a"}}}


@pytest.mark.parametrize(
    ("first", "second", "dead"),
    [
        ({"tool": "write_*"}, {"tool": "write_file"}, True),
        ({"tool": "write_file"}, {"tool": "write_*"}, False),
        ({"tool": "a"}, {"tool": ["a", "b"]}, False),
        ({"server": "s"}, {}, False),
        ({"args": {"n": {"lte": 9}}}, {"args": {"n": {"in": [1, 2]}}}, True),
        ({"args": {"n": {"lte": 9}}}, {"args": {"n": {"gte": 5}}}, False),
        ({"args": {"p": {"path_prefix": "/a"}}}, {"args": {"p": {"glob": "/a/b/*"}}}, True),
        ({"args": {"p": {"path_prefix": "/a"}}}, {"args": {"p": {"path_prefix": "/ab"}}}, False),
        ({"tool": "x"}, {"args": {"n": {"gte": 2, "lte": 1}}}, True),
        ({"args": {"p": {"glob": ["a*", "b*"]}}}, {"args": {"p": {"glob": ["ab*", "bb"]}}}, True),
        ({"args": {"p": {"glob": "a*"}}}, {"args": {"p": {"glob": ["ab*", "bb"]}}}, False),
        ({"command": "git*"}, {"command": "git push *"}, False),
        ({"command": "rm *.log"}, {"command": "rm a*.log"}, True),
        ({"tool": "x"}, {"tool": "s/run", "command": "rm *"}, False),
        ({"tool": "x"}, {"server": "s*"}, True),
        ({"tool": "x"}, {"tool": "put", "command": "rm *"}, True),
    ],
)
def test_rules_that_can_never_match(first, second, dead):
    assert [name for name, _ in problems(rule("first", match=first), rule("second", match=second))] == ["second"] * dead


def test_explain_and_check_agree_with_the_core_on_random_policies():
    chance = random.Random(0)
    tests = [{"lte": 1}, {"gte": 1}, {"equals": 1}, {"in": [0, 2]}, {"exists": False}, {"not": {"equals": 1}}]
    choices = {
        "server": ["s", "t"],
        "tool": ["put", "p*", "*", ["get", "put"]],
        "agent": ["a", "*"],
        "effect": ["read", ["read", "unknown"]],
        "tainted": [True, False],
        "path": ["/a/*", "/a/b", "**/b"],
        "args": [{"n": one | other} for one in tests for other in tests],
    }
    dead_ones = 0
    for _ in range(150):
        matches = [{key: chance.choice(choices[key]) for key in chance.sample(list(choices), 2)} for _ in range(8)]
        rules = [rule(f"r{n}", chance.choice(["allow", "deny", "warn"]), match=each) for n, each in enumerate(matches)]
        parsed = parse_policy(policy(*rules), {})
        dead = {found.rule for found in findings(parsed, {})}
        dead_ones += len(dead)
        for _ in range(12):
            args = chance.choice([{}, {"n": chance.randrange(3)}]) | {"path": chance.choice(["/a/b", "/a/c", "/b"])}
            who = chance.choice("st"), chance.choice(["put", "pay", "get"])
            call = Call(*who, args, chance.choice(["", "a"]), chance.choice([NO_HINTS, READ_ONLY]))
            found = explain(parsed, call, Supposed(["untrusted"] * (chance.random() < 0.5)))
            assert found.parts[0].decider == found.matched_rule not in dead
    assert dead_ones > 20


def test_examples_are_run_against_their_rule_and_those_before_it():
    def example(command):
        return {"args": {"command": command}}

    examples = {"match": [*map(example, ["git log", "git push", "git log; rm x"])], "no_match": [example("git gc")]}
    found = problems(rule("push", "deny", command="git push *"), rule("git", command="git *", examples=examples))
    assert [problem for _, problem in found] == [
        "examples.match[1] matches, but rule push decides it first",
        'examples.match[2] does not match: the command is not "git *"',
        "examples.no_match[0] matches, and must not",
    ]


def test_bad_input_is_named_and_escapes_stay_text(tmp_path):
    path = saved(tmp_path, policy(rule("r", dispositon="deny")))
    assert "did you mean 'disposition'" in wardn("check", "--policy", path, expect=2).stderr
    assert "must be a JSON object" in wardn("explain", "put", "[]", expect=2).stderr
    saved(tmp_path, policy(rule("a\x1b[2J", reason="\x1b[2J"), rule("b")))
    printed = wardn("check", "--policy", path, expect=4).stdout + wardn("explain", "--policy", path, "\x1b[2J").stdout
    assert "\x1b" not in printed


def test_check_shows_the_limits_of_every_budget(tmp_path):
    budgets = {"budget": {"per_agent": {"max_writes": 100}}, "budgets": {"refunds": {"max_calls": 5, "window": "1d"}}}
    printed = wardn("check", "--policy", saved(tmp_path, policy(rule("r", charges=["refunds"]), **budgets))).stdout
    assert "  budget: per_agent.max_writes=100 refunds.max_calls=5 refunds.window=1d\n" in printed


def test_explain_takes_annotations_from_the_real_server(tmp_path):
    site = Site(tmp_path, {"kv": {"command": KV_SERVER[0], "args": KV_SERVER[1:]}})
    found = json.loads(wardn("explain", "get", "--servers", site.servers, "--json").stdout)
    assert (found["server"], found["disposition"], found["effect_source"]) == ("kv", "allow", "annotation")


def test_check_with_servers_alone_takes_the_proxys_policy_and_knows_a_tool_by_its_server(tmp_path):
    site = Site(tmp_path, {"kv": {"command": KV_SERVER[0], "args": KV_SERVER[1:]}})
    assert wardn("check", "--servers", site.servers).stdout.startswith("careful: valid")
    rules = rule("r", tool="kv/drop", examples={"match": [{}]}), rule("typo", tool="vk/get")
    document = policy(*rules, clearances=[{"job": "j", "tools": ["kv/drop", "kv/dorp"]}])
    said = wardn("check", "--policy", saved(tmp_path, document), "--servers", site.servers, "--json", expect=4).stdout
    assert [found["rule"] for found in json.loads(said)["policy"]["problems"]] == ["typo", ""]


def test_check_knows_the_arguments_that_a_rule_unmasks_prices_and_remembers(tmp_path):
    site = Site(tmp_path, {"shop": {"command": sys.executable, "args": ["-P", shop_server.__file__, "log"]}})
    rules = [
        rule("right", tool="refund", agent="a", unmask=["order"], cost_from="amount", remembers={"o": "$args.order"}),
        rule("unmasks", tool="refund", agent="b", unmask=["ordr"]),
        rule("prices", tool="refund", agent="c", cost_from="ordr.total"),
        rule("undoes", tool="refund", agent="e", inverse={"server": "shp", "tool": "x", "args": {"a": 1}}),
        rule("remembers", tool="refund", agent="d", remembers={"o": ["$result.id", "$args.ordr[*].id"]}),
    ]
    path = saved(tmp_path, policy(*rules, secrets={"personal": ["email"]}))
    said = wardn("check", "--policy", path, "--servers", site.servers, "--json", expect=4).stdout
    assert {found["rule"]: found["problem"] for found in json.loads(said)["policy"]["problems"]} == dict.fromkeys(
        ("unmasks", "prices", "remembers"), "none of its tools has an argument 'ordr'; did you mean 'order'?"
    ) | {"undoes": "there is no server 'shp' for its `inverse`; did you mean 'shop'?"}
    assert "did you mean 'o'" in wardn("explain", "--policy", path, "refund", "--seen", "oo=1", expect=2).stderr


def test_check_finds_settings_that_protect_nothing(tmp_path):
    budgets = {name: {"max_spend": 5} for name in ("used", "free", "idle")}
    rules = rule("a", tool="a", charges="used", cost_from="n"), rule("b", tool="b", charges="free")
    path = saved(tmp_path, policy(*rules, budgets=budgets, secrets={"enabled": False, "personal": ["card"]}))
    said = wardn("check", "--policy", path, expect=4).stdout
    for words in ("3 problem(s)", "masks nothing", "budget free limits nothing", "no rule `charges` it"):
        assert words in said


def test_explain_takes_the_policy_of_the_tools_door_and_names_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    asked = "explain", "Bash", '{"command": "npm test"}'
    said = wardn(*asked).stdout
    assert said.startswith("policy: coding, as the hooks of claude") and "verdict: allow" in said
    assert wardn("explain", "put").stdout.startswith("policy: careful")
    own = saved(tmp_path, policy())
    wardn("install", "claude-code", "--policy", own, "--yes")
    found = json.loads(wardn(*asked, "--json").stdout)
    assert (found["policy"], found["disposition"]) == (str(own), "deny")


def test_a_draft_lets_no_further_argument_change_a_shell_command(tmp_path):
    ledger = record(tmp_path / "run.jsonl", policy(default="allow"), [("run", {"command": "ls"})])
    draft = parse_policy(draft_from_ledger(Ledger(ledger)), {})
    calls = [
        Call("s", "run", {"command": "ls", **more}) for more in ({}, {"args": "; touch x"}, {"env": {"PATH": "."}})
    ]
    assert [explain(draft, call, Supposed()).disposition for call in calls] == ["allow", "deny", "deny"]


def documented_policies():
    pages = [*DOCS.glob("*.md"), DOCS.parent / "README.md"]
    blocks = [block for page in pages for block in re.findall(r"```json\n(.*?)```", page.read_text(), re.DOTALL)]
    return [jsonc.loads(block) for block in blocks if re.search(r'"format":\s*"wardn-policy/1"', block)]


def test_the_schema_is_current_and_takes_what_wardn_takes():
    assert (DOCS / "policy.schema.json").read_text() == schema_text(), "run: wardn check --schema"
    jsonschema.Draft202012Validator.check_schema(schema := json.loads(schema_text()))
    validator = jsonschema.Draft202012Validator(schema)
    documented = documented_policies()
    assert len(documented) >= 3
    for document in [*map(read_document, PRESETS), *documented]:
        validator.validate(document)
        loaded = load_policy(document, dict.fromkeys(document.get("vars", ()), "x"))
        assert not findings(loaded.policy, {}, loaded.own_rules)
    for wrong in [policy(budgte={}), policy(rule("r", "maybe")), policy(rule("r", args={"n": {"lte": "1"}})), {}]:
        assert not validator.is_valid(wrong)
        with pytest.raises(WardnError):
            parse_policy(wrong, {})


def test_the_examples_in_the_manual_run(tmp_path):
    page = (DOCS / "writing-a-policy.md").read_text()
    (tmp_path / "policy.json").write_text(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])
    examples = re.findall(r"```console\n\$ wardn (.*?)\n(.*?)```", page, re.DOTALL)
    assert len(examples) == 2
    for line, printed in examples:
        assert wardn(*shlex.split(line), cwd=tmp_path).stdout.endswith(printed.removeprefix("...\n"))
