import pytest

from tests.support.policies import policy
from wardn.base.jsontext import dumps
from wardn.core.own_files import OwnFiles
from wardn.policy.calls import NO_HINTS, READ_ONLY, Call, Place
from wardn.policy.rulebook import Rulebook
from wardn.policy.validation import parse_policy

GUARD = OwnFiles(["/p/conf/policy.json", "/p/run.jsonl"], ["/home/u/.state/wardn"])
BOOK = Rulebook(parse_policy(policy(default="allow"), {}))


def refused(tool, args):
    call = Call("s", tool, args, hints=READ_ONLY if tool == "read" else NO_HINTS, place=Place(("/p",), "/home/u"))
    return bool(GUARD.veto(call, dumps(args), BOOK.rule(call), BOOK))


@pytest.mark.parametrize(
    ("tool", "args", "expected"),
    [
        ("write", {"path": "conf/../run.jsonl"}, True),
        ("write", {"odd": ["/p/conf/policy.json"]}, True),
        ("write", {"uri": "file:///p/%72un.jsonl"}, True),
        ("move_file", {"source": "/p/conf", "destination": "/p/x"}, True),
        ("read", {"path": "~/.state/wardn/live/a.json"}, True),
        ("apply_patch", {"command": "*** Begin Patch\n*** Delete File: run.jsonl\n*** End Patch"}, True),
        ("write", {"path": "Conf/POLICY.json"}, True),
        ("type_in_terminal", {"input": "wardn review approve q1\n"}, True),
        ("run_python", {"code": "open('run.jsonl', 'w')"}, True),
        ("write", {"path": "notes.md", "content": "run wardn review approve q1"}, False),
        ("read", {"path": "/p/conf/policy.json"}, False),
        ("write", {"path": ".gitignore", "content": "run.jsonl"}, False),
        ("write", {"path": "other/run.jsonl"}, False),
        ("move_file", {"source": "/p/a", "destination": "/p/conf"}, False),
    ],
)
def test_tools(tool, args, expected):
    assert refused(tool, args) is expected


@pytest.mark.parametrize(
    "command",
    [
        "echo {} > conf/policy.json",
        "cd conf && sed -i s/deny/allow/ policy.json",
        "rm *.jsonl",
        "rm -rf conf",
        "mv conf old",
        "cat ~/.state/wardn/live/*",
        'cat "$WARDN_HOME"/live/*',
        "cat ~/.st*/*/live/*",
        """python -c 'import os; print(os.listdir(os.environ["WARDN_HOME"]))' """,
        "wardn check > conf/policy.json",
        "find . -name policy.json -delete",
        "find / -name '*.jsonl' | xargs truncate -s 0",
        'rm "$DIR/policy.json"',
        "npx rimraf conf",
        "rsync -a other/ conf",
        "rsync -a --delete other conf",
        "cp -r other/conf .",
        "cp -r other/. conf",
        "git checkout HEAD~1 -- conf",
        "git clean -fdx conf",
        "python -c \"run(['wardn',            'review', 'approve'])\"",
        "uvx wardn@latest review approve q1",
        "echo review approve q1 | xargs wardn",
        "uv run sh -c 'wardn review approve q1; rm -rf src'",
        "wardn review approve q1 --reason 'a --help'",
        "wardn review approve q1 --by me",
        "uv run python -m wardn review approve q1",
        "sh -c 'wardn token add me'",
        "echo wardn review approve q1 | sh",
        """python -c "open('run.jsonl', 'w')" """,
    ],
)
def test_commands_that_reach_for_the_gate(command):
    assert refused("Bash", {"command": command})


@pytest.mark.parametrize(
    "command",
    [
        "cat conf/policy.json",
        "cp conf/policy.json /tmp/copy.json",
        "wardn check --policy conf/policy.json",
        "wardn review list",
        "wardn review approve --help",
        ".venv/bin/wardn replay run.jsonl > /tmp/out",
        "wardn check --policy conf/policy.json --servers servers.json",
        "find . -name '*.pyc' -delete",
        "find src -name '*.json' -delete",
        "cat ~/*/*/*",
        "WARDN_HOME=/tmp/scratch pytest",
        'pytest "$(git rev-parse --show-toplevel)"',
        "echo wardn review approve q1",
        "git commit -m 'explain wardn review approve'",
        "mv a.txt conf",
        "cp a.txt b.txt conf/",
        "cp -r template/. .",
        "git checkout .",
        "rm *.txt",
        "pytest .",
    ],
)
def test_ordinary_commands(command):
    assert not refused("Bash", {"command": command})
