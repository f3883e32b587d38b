import random

import pytest

from tests.support.policies import policy, rule
from wardn.policy.calls import Call, Hints, Place
from wardn.policy.loading import load_policy
from wardn.policy.matching import needs_bases
from wardn.policy.rulebook import Rulebook
from wardn.policy.validation import parse_policy

PLACE = Place(("/work", "/data"), "/home/u")
NONE, DOUBT, SURE = (False, False), (False, True), (True, True)  # does an allow rule match? does a deny rule?


def ruling(document, tool, args, values=None, **fields):
    return Rulebook(parse_policy(document, values or {})).rule(Call("s", tool, args, place=PLACE, **fields)).clean


def moods(match, args, tool="t"):
    return tuple(ruling(policy(rule("r", mood, match=match)), tool, args).rule_id == "r" for mood in ("allow", "deny"))


@pytest.mark.parametrize(
    ("constraint", "value", "expected"),
    [
        ({"path_prefix": "out/"}, "out/a", SURE),
        ({"path_prefix": "out/"}, "./out//a", SURE),
        ({"path_prefix": "out/"}, "x/../out/a", SURE),
        ({"path_prefix": "out/"}, "out/../x", NONE),
        ({"path_prefix": "out"}, "outside", NONE),
        ({"path_prefix": "out"}, "out", SURE),
        ({"path_prefix": "out/"}, "out", DOUBT),
        ({"path_prefix": "out/"}, "/work/out/a", DOUBT),
        ({"path_prefix": "out/"}, "../work/out/a", DOUBT),
        ({"path_prefix": "out/"}, ["out/a", "out/b"], SURE),
        ({"path_prefix": "out/"}, ["out/a", "x"], DOUBT),
        ({"path_prefix": "out/"}, [], NONE),
        ({"path_prefix": "./"}, "a/../../x", NONE),
        ({"path_prefix": "/work/"}, "a", DOUBT),
        ({"path_prefix": "/work/"}, "//work/a", SURE),
        ({"path_prefix": "/work/"}, "file:///work/a", SURE),
        ({"path_prefix": "/work/"}, "file:///work/%2e%2e/etc/x", DOUBT),
        ({"path_prefix": "/etc/"}, "../etc/passwd", SURE),
        ({"path_prefix": "/home/u/.ssh"}, "~/.ssh/id", SURE),
        ({"path_prefix": "/etc/"}, "~/../../etc/x", SURE),
        ({"path_prefix": "~/.ssh/"}, "/home/u/.ssh/id", SURE),
        ({"path_prefix": "~/"}, "~/../v/x", NONE),
        ({"path_prefix": "https://a.test/v1/"}, "https://a.test/v1/x", SURE),
        ({"path_prefix": "https://a.test"}, "https://a.test.evil.test/", NONE),
        ({"glob": "*.env"}, ["a.env"], SURE),
        ({"glob": "*.env"}, '["a.env"]', DOUBT),
        ({"glob": "*.env"}, {"name": "a.env"}, DOUBT),
        ({"glob": "*.env"}, "a.env/.", DOUBT),
        ({"glob": "*.env"}, "a.ENV", NONE),
        ({"glob": "out/*"}, "out/../x", DOUBT),
        ({"glob": "https://a.test/*"}, "https://a.test/x/", SURE),
        ({"glob": "[a-c]?"}, "b1", SURE),
        ({"gte": 100}, 100, SURE),
        ({"gte": 100}, "500", DOUBT),
        ({"gte": 0}, True, NONE),
        ({"lte": 5}, [1, 9], DOUBT),
        ({"gte": 1, "lte": 5}, [0, 9], NONE),
        ({"equals": 1}, 1.0, SURE),
        ({"equals": True}, "true", DOUBT),
        ({"equals": True}, "Yes", DOUBT),
        ({"equals": False}, "off", DOUBT),
        ({"equals": None}, "null", DOUBT),
        ({"equals": {"a": 1}}, '{"a": 1}', DOUBT),
        ({"glob": "*.env"}, ' {"name": "a.env"}', DOUBT),
        ({"path_prefix": "café/"}, "cafe\u0301/a", DOUBT),
        ({"path_prefix": "cafe\u0301/"}, "café/a", DOUBT),
        ({"path_prefix": "cafe\u0301/"}, "cafe\u0301/a", SURE),
        ({"glob": "Keys/*"}, "\N{KELVIN SIGN}eys/a", DOUBT),
        ({"equals": None}, None, SURE),
        ({"equals": ["a", "b"]}, ["a", "b"], SURE),
        ({"equals": {"a": 1}}, {"a": 1}, SURE),
        ({"in": ["a", "b"]}, ["a", "c"], DOUBT),
        ({"regex": r"^\d+$"}, "12", SURE),
        ({"regex": r"^\d+$"}, 12, DOUBT),
        ({"regex": "a"}, "\ud83da", SURE),
        ({"exists": True}, [], SURE),
        ({"exists": False}, None, NONE),
        ({"not": {"glob": "*.env"}}, "a.txt", SURE),
        ({"not": {"glob": "*.env"}}, ["a.txt", "b.env"], DOUBT),
        ({"not": {"path_prefix": "/work/"}}, "a", DOUBT),
        ({"not": {"path_prefix": "out/"}}, "out/../x", SURE),
    ],
)
def test_doubt_favours_refusal(constraint, value, expected):
    assert moods({"args": {"v": constraint}}, {"v": value}) == expected


def test_a_missing_argument_matches_only_exists_false_and_not():
    assert moods({"args": {"v": {"glob": "*"}}}, {}) == NONE
    assert moods({"args": {"v": {"exists": False}}}, {}) == SURE
    assert moods({"args": {"v": {"not": {"equals": True}}}}, {}) == SURE


def test_a_dotted_path_goes_through_objects_and_lists():
    match = {"args": {"edits.to": {"glob": "a*"}}}
    assert moods(match, {"edits": {"to": "ab"}}) == SURE
    assert moods(match, {"edits": [{"to": "ab"}, {"to": "x"}]}) == DOUBT
    assert moods(match, {"edits": [{"to": "ab"}, {}]}) == DOUBT
    assert moods(match, {"edits": '{"to": "ab"}'}) == DOUBT
    assert moods(match, {"edits": '[{"to": "ab"}]'}) == DOUBT
    assert moods({"args": {"edits.to": {"not": {"glob": "a*"}}}}, {"edits": '{"to": "ab"}'}) == DOUBT


@pytest.mark.parametrize(
    ("constraint", "value", "expected"),
    [
        ({"regex": "^/data/"}, "a", DOUBT),
        ({"regex": "^/(etc|root)/"}, "../etc/passwd", DOUBT),
        ({"regex": "^/"}, "a", NONE),
        ({"regex": "/work/private/"}, "private/a", DOUBT),
        ({"regex": "work"}, "a", NONE),
        ({"glob": "*/work/private/*"}, "private/a", DOUBT),
        ({"equals": "café"}, "cafe\u0301", DOUBT),
        ({"path_prefix": "./"}, '["/etc/passwd"]', DOUBT),
        ({"not": {"path_prefix": "./"}}, '["/etc/passwd"]', DOUBT),
        ({"path_prefix": "./"}, "[id]/page.tsx", SURE),
    ],
)
def test_the_readings_of_a_path_named_argument(constraint, value, expected):
    assert moods({"args": {"path": constraint}}, {"path": value}) == expected


@pytest.mark.parametrize(
    "match",
    [{"path": "app/private/*"}, {"path": "**/app/private/*"}, {"args": {"path": {"path_prefix": "app/private"}}}],
)
def test_a_refusal_may_span_a_base_and_only_then_needs_the_place(match):
    book = Rulebook(parse_policy(policy(rule("r", "deny", match=match)), {}))
    for path, refused in [("private/a", True), ("public/private/a", False)]:
        rulings = book.rule(Call("s", "t", {"path": path}, place=Place(("/srv", "/srv/app"))))
        assert (rulings.clean.rule_id == "r", rulings.subject.used_place) == (refused, refused)


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [
        ({"glob": "/a/*"}, True),
        ({"not": {"in": ["~/a"]}}, True),
        ({"regex": "^/a/"}, True),
        ({"path_prefix": "out"}, True),
        ({"glob": "**/.env"}, False),
        ({"glob": "https://a.test/*"}, False),
    ],
)
def test_which_rules_need_the_clients_roots(constraint, expected):
    [parsed] = parse_policy(policy(rule("r", args={"path": constraint})), {}).rules
    assert needs_bases(parsed.match) == expected


def test_a_path_named_argument_equals_its_other_spellings_for_a_refusal():
    assert moods({"args": {"path": {"equals": "/work/a"}}}, {"path": "x/../a"}) == DOUBT


@pytest.mark.parametrize(
    ("pattern", "tool", "args", "expected"),
    [
        ("/work/*", "t", {"path": "/work/a", "content": "hello"}, SURE),
        ("/work/*", "t", {"source": "/work/a", "destination": "/etc/a"}, DOUBT),
        ("/work/*", "t", {"odd": "/work/a"}, DOUBT),
        ("/work/*", "t", {}, NONE),
        ("/work/*", "t", {"files": [{"filePath": "/work/a"}]}, SURE),
        ("/etc/*", "t", {"odd": "/" + "x/../" * 2000 + "etc/a"}, DOUBT),
        ("/etc/*", "t", {"path": "/etc"}, DOUBT),
        ("src/*", "t", {"file_path": "/work/src/a.py"}, SURE),
        ("src/*", "t", {"file_path": "/elsewhere/src/a.py"}, NONE),
        ("**/.env", "t", {"path": ".env"}, SURE),
        ("**/.env", "t", {"options": '{"files": ["a/.env"]}'}, DOUBT),
        ("**/.env", "t", {"items": '["a/.env"]'}, DOUBT),
        ("**/.env", "t", {"path": "launch.json", "content": '{"envFile": "a/.env"}'}, NONE),
        ("**/work/*", "t", {"title": "hello"}, NONE),
        ("*work*", "t", {"path": "a"}, NONE),
        ("/work/*", "Bash", {"command": "cp /work/a /work/b"}, SURE),
        ("/work/*", "Bash", {"command": "cp /work/a $X"}, DOUBT),
        ("/etc/ssh/*", "Bash", {"command": "cat ssh/key", "cwd": "/etc"}, DOUBT),
        ("**/.env", "Bash", {"command": "cat .en*"}, DOUBT),
        ("**/.env", "Bash", {"command": "echo never commit a/.env"}, NONE),
        ("**/.env", "apply_patch", {"command": "*** Begin Patch\n*** Delete File: a/.env\n*** End Patch"}, SURE),
    ],
)
def test_path(pattern, tool, args, expected):
    assert moods({"path": pattern}, args, tool) == expected


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("ls -l && ls", "allow"),
        ("ls && git push", "quarantine"),
        ("ls; git push; git -C x commit -m y", "deny"),
        ("env A=1 sh -c 'git commit'", "deny"),
        ("ls $(git commit)", "deny"),
        ("ls 'git commit'", "allow"),
        (["git", "commit"], "deny"),
    ],
)
def test_the_strictest_simple_command_wins(command, verdict):
    document = policy(rule("ls", command="ls *"), rule("no", "deny", command="git commit *"), default="quarantine")
    assert ruling(document, "run", {"command": command}).disposition == verdict


def test_a_shell_tools_other_arguments_cannot_hide_an_effect():
    document = policy(default="allow", shell_tools={"do_*": "line"})
    assert ruling(document, "do_it", {"line": "find ."}).effect == "read"
    assert ruling(document, "do_it", {"line": "find", "args": [".", "-delete"]}).effect == "destructive"
    assert ruling(document, "do_it", {"line": "ls", "env": {"PATH": "."}}).effect == "unknown"


@pytest.mark.parametrize(
    ("declared", "hints", "expected"),
    [
        (None, Hints(), ("unknown", "unclassified")),
        (None, Hints(True), ("read", "annotation")),
        (None, Hints(True, True), ("destructive", "annotation")),
        (None, Hints(False), ("write", "annotation")),
        ("read", Hints(), ("read", "declared")),
        ("read", Hints(False, False), ("write", "declared+tightened")),
        ("write", Hints(True), ("write", "declared")),
        ("write", Hints(None, True), ("destructive", "declared+tightened")),
    ],
)
def test_annotations_tighten_an_effect_and_never_loosen_it(declared, hints, expected):
    found = ruling(policy(rule("r", effect=declared)), "t", {}, hints=hints)
    assert (found.effect, found.source) == expected


def test_a_warning_is_noted_and_matching_goes_on():
    found = ruling(policy(rule("note", "warn"), rule("no", "deny", tool="t"), rule("late", "warn")), "t", {})
    assert (found.rule_id, [each.id for each in found.warnings]) == ("no", ["note"])


def test_a_variables_value_is_text_not_a_pattern():
    document = policy(rule("r", path="${ROOT}/*"), vars=["ROOT"])
    assert ruling(document, "t", {"path": "/a[1]/x"}, {"ROOT": "/a[1]"}).rule_id == "r"
    assert ruling(document, "t", {"path": "/a1/x"}, {"ROOT": "/a[1]"}).rule_id == "default"


def test_hide_holds_for_its_agent_and_yields_to_an_earlier_rule():
    document = policy(rule("boss", agent="boss"), rule("no", "deny", tool="drop*", hide=True))
    book = Rulebook(parse_policy(document, {}))
    asked = [("drop_all", "intern"), ("drop_all", "boss"), ("get", "intern")]
    assert [book.hidden("s", tool, agent, Hints()) for tool, agent in asked] == [True, False, False]


def test_the_shortlist_never_changes_a_verdict():
    rng = random.Random(1)
    words = ["out", "work", "data", "a.env", "..", ".", "~", "u", "home", "12", "true", "żó", "%6fut", "", "git", 'q"']
    words += ["z\u0307o\u0301", "K", "\N{KELVIN SIGN}", "OUT", "Work", "ŻÓ", "ss", "ß", "İ"]

    def text():
        return rng.choice(["", "", "/", "file:///"]) + "/".join(rng.choices(words, k=rng.randint(1, 3)))

    def match():
        operand = text()
        constraint = rng.choice(
            [
                *({key: operand} for key in ("path_prefix", "equals")),
                {"glob": rng.choice(["", "*"]) + operand + rng.choice(["", "*", "/*", "?"])},
                {"regex": rng.choice(["", "^"]) + operand + rng.choice(["", "?", "|zz", ".*"]) if operand else "x"},
                {"in": [operand, rng.choice([text(), 12])]},
            ]
        )
        return rng.choice([{"args": {"path": constraint}}, {"path": operand + "*"}, {"command": f"cat {operand}*"}])

    for _ in range(80):
        document = policy(
            *(rule(f"r{n}", rng.choice(["allow", "deny"]), match=match()) for n in range(rng.choice([4, 40])))
        )
        book = Rulebook(parse_policy(document, {}))
        for _ in range(40):
            value = rng.choice([text(), text(), [text(), text()], 12, f'["{text()}"]'])
            call = Call("s", "run", {"path": value, **rng.choice([{}, {"command": f"cat {text()}"}])}, place=PLACE)
            subject = book.subject(call)
            in_full = [[r.id for r in book.policy.rules if book.matches(r, subject, part)] for part in subject.parts()]
            assert [list(found.rules) for found in book.rule(call, thorough=True).evidence] == in_full, call


@pytest.mark.parametrize(
    ("tool", "args", "verdict"),
    [
        ("Bash", {"command": "pytest -x && git commit -m 'drop .env'"}, "allow"),
        ("Bash", {"command": "git reset --hard"}, "quarantine"),
        ("Bash", {"command": "cat ~/.aws/credentials"}, "quarantine"),
        ("Bash", {"command": "cp .env.example .env"}, "quarantine"),
        ("Read", {"file_path": "/work/.env.local"}, "quarantine"),
        ("Read", {"file_path": "/work/.env.example"}, "allow"),
        ("Write", {"file_path": "/work/environment.py", "content": "x"}, "allow"),
    ],
)
def test_the_coding_preset(tool, args, verdict):
    assert ruling(load_policy("coding", {}).document, tool, args).disposition == verdict


@pytest.mark.parametrize(
    ("match", "tool", "args"),
    [
        ({"path": "**/.env"}, "Bash", {"command": "cat .ENV"}),
        ({"path": "~/.ssh/id_*"}, "Bash", {"command": "cat ~/.SSH/ID_RSA"}),
        ({"path": "~/.ssh/*"}, "t", {"path": "/HOME/U/.\N{LATIN SMALL LETTER LONG S}sh/id"}),
        ({"path": "Secrets/*"}, "t", {"path": "/WORK/secrets/a"}),
        ({"path": "**/.env"}, "Bash", {"command": "cat .EN*"}),
        ({"args": {"path": {"path_prefix": "/work/Café"}}}, "t", {"path": "CAFE\u0301/a"}),
        ({"args": {"path": {"equals": "Makefile"}}}, "t", {"path": "makefile"}),
        ({"args": {"path": {"glob": ["*.pem", "*.key"]}}}, "t", {"path": "a.KEY"}),
        ({"args": {"path": {"regex": r"/Keys/\w+$"}}}, "t", {"path": "/keys/A"}),
    ],
)
def test_a_refusal_matches_a_path_in_any_case_and_an_allow_rule_does_not(match, tool, args):
    assert moods(match, args, tool) == DOUBT


@pytest.mark.parametrize("test", [{"glob": "[A-Z]*"}, {"regex": "^[A-Z]"}])
def test_a_pattern_that_asks_for_capitals_still_does(test):
    assert [moods({"args": {"path": test}}, {"path": path}) for path in ("A", "a")] == [SURE, NONE]


@pytest.mark.parametrize(
    ("pattern", "command", "expected"),
    [
        ("rm *.log", "rm app.log", SURE),
        ("rm *.log", "rm 'my app.log'", SURE),
        ("rm *.log", "rm logs/*.log", SURE),
        ("rm *.log", 'rm "$name.log"', SURE),
        ("rm *.log", "rm $name.log", DOUBT),
        ("rm *.log", "rm -rf src docs app.log", DOUBT),
        ("rm *.log", "rm {src,app.log}", DOUBT),
        ("rm -rf build/*", "rm -rf build/a src", DOUBT),
        ("rm a?b", "rm a b", DOUBT),
        ("rm a[!x]b", "rm a b", DOUBT),
        ("rm [a-c]?", "rm b1", SURE),
        ("rm * *.log", "rm -f -v app.log", SURE),
        ("git push*", "git push --force", DOUBT),
        ("npm run test:* *", "npm run test:unit", SURE),
        ("npm run test:* *", "npm run test:unit -- -t a", SURE),
        ("git commit -m fix: a*", "git commit -m 'fix: a thing'", SURE),
        ("sudo rm *.log", "sudo sh -c 'rm app.log'", SURE),
        ("echo $x a*", "echo $x ab", SURE),
    ],
)
def test_in_an_allow_rule_only_a_lone_star_takes_several_words(pattern, command, expected):
    assert moods({"command": pattern}, {"command": command}, "Bash") == expected


def test_a_tool_that_some_call_may_use_is_listed():
    small = rule("small", tool="refund", args={"amount": {"lte": 50}})
    book = Rulebook(parse_policy(policy(small, rule("rest", "deny", hide=True)), {}))
    assert [book.hidden("s", tool, "", Hints()) for tool in ("refund", "drop")] == [False, True]


@pytest.mark.parametrize(
    ("pattern", "tool", "expected"),
    [
        ("s/drop", "drop", SURE),
        ("s/*", "drop", SURE),
        ("other/drop", "drop", NONE),
        ("s*", "drop", NONE),
        ("resources/read", "resources/read", SURE),
        ("s/resources/read", "resources/read", SURE),
    ],
)
def test_a_tool_may_be_named_with_its_server(pattern, tool, expected):
    assert moods({"tool": pattern}, {}, tool) == expected
