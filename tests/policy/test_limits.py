"""Padding hides nothing: a line is either read whole, or refused under any policy. Nothing here is ever run."""

import pytest

from tests.support.policies import policy, rule
from wardn.guards.shell import classify_command, limits
from wardn.policy.calls import Call, Place
from wardn.policy.rulebook import Rulebook
from wardn.policy.validation import parse_policy

DENIALS = rule("no", "deny", command="git push *"), rule("no-files", "deny", path=["**/.env", "**/.ssh/*"])
BOOK = Rulebook(parse_policy(policy(*DENIALS, default="allow"), {}))
NAMES = " ".join(f"file{n}" for n in range(300))


def ruling(command):
    return BOOK.rule(Call("s", "Bash", {"command": command}, place=Place(("/p",), "/home/u"))).clean


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("env " * 50 + "true; git push origin main", "48 levels"),
        ("echo " + "$(" * 60 + "ls" + ")" * 60, "48 levels"),
        ("{ " * 200 + "ls" + "; }" * 200, "48 levels"),
        ("find . " + "\\( " * 60, "48 levels"),
        ("echo " + "{a,b}" * 200, "steps to read"),
        ("cat | " * 20_000 + "cat", "1,000,000 steps"),
        ("a0=xxxxxxxx; " + "".join(f"a{n + 1}=$a{n}$a{n}; " for n in range(50)), "24 MB"),
        ("mystery " + "rm " * 20_000, "steps to read"),
        ("cd " + "a/" * 3000, "4,096 characters"),
        ("psql -c '" + " " * 1_000_000 + "drop table t'", "1,000,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_line_past_a_limit_is_refused_and_the_limit_is_named(command, limit):
    found = ruling(command)
    assert (found.rule_id, found.disposition) == ("(guard)", "deny")
    assert limit in found.refusal


@pytest.mark.parametrize(
    "padded",
    [
        "cd ~/.ssh; " + "true; " * 3000 + "cat config",
        "cd ~/.ssh\ncat config\n)",
        "cd " + "./" * 3000 + ".ssh; cat config",
        "git -C " + "./" * 3000 + ".ssh diff config",
        "cd ~/.ssh; " + "".join(f"cd n{n}; " for n in range(20)) + "cat config",
        "cd ~/.ssh && cd /tmp && cd - && cat config",
        "".join(f"v{n}=1; " for n in range(300)) + "c='git push'; $c",
        f"for f in {NAMES} .env; do cat $f; done",
        "cat {.env," + NAMES.replace(" ", ",") + "}",
        "cat {.env,x{1..100000}}",
        f"echo {NAMES} .env | xargs -n1 cat",
        f"parallel cat ::: {NAMES} .env",
        "find . \\( " + "".join(f"-name {name} -o " for name in NAMES.split()) + "-name .env \\) -exec cat {} +",
        f"cp {NAMES} other/config ~/.ssh",
        'python -c "' + "'a.b';" * 100 + "open('.env')\"",
        "docker run " + "--odd value " * 40 + "image git push",
        "git -c alias.p=push p " + "-q " * 40 + "origin",
        '["git", "push"]',
    ],
    ids=lambda value: value[:40],
)
def test_a_long_line_below_the_limits_is_read_whole(padded):
    assert ruling(padded).rule_id in ("no", "no-files")


@pytest.mark.parametrize(
    ("sql", "limit"),
    [(" " * 10**6 + "drop table t", "1,000,000"), (["select 1"] * 1001, "1,000")],
    ids=["long", "many"],
)
def test_sql_past_a_limit_is_refused_too(sql, limit):
    book = Rulebook(
        parse_policy(policy(default="allow", sql_tools={"query": {"argument": "sql", "dialect": "postgres"}}), {})
    )
    assert limit in book.rule(Call("s", "query", {"sql": sql})).clean.refusal


def test_escapes_cannot_pad_a_file_url():
    call = Call("s", "open", {"url": "file:///" + "%2e/" * 2000 + "p/.env"})
    assert BOOK.rule(call).clean.rule_id == "no-files"


@pytest.mark.parametrize(
    "command",
    [
        "\n".join(f"echo 'line {n}' >> notes.txt" for n in range(3000)),
        " && ".join(f"mkdir -p d{n}" for n in range(3000)),
        "for n in {1..1000000}; do touch f$n; done",
        "mkdir -p {a..z}/{a..z}/{0..9}",
        "".join(f"cd d{n}; touch a; cd ..; " for n in range(100)),
    ],
    ids=lambda value: value[:20],
)
def test_what_agents_really_write_is_below_the_limits(command):
    assert (ruling(command).rule_id, ruling(command).effect) == ("default", "write")


def test_the_work_for_a_line_grows_as_the_line_does(monkeypatch):
    monkeypatch.setattr(limits, "MAX_STEPS", 15 * 3000)
    assert len(classify_command("; ".join(f"echo {n} >> notes.txt" for n in range(3000))).commands) == 3000
