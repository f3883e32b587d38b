"""What a look at the disk adds to a call. The scripts here are only read, never run."""

import json

import pytest

from tests.support.policies import policy, rule
from wardn.base.jsontext import dumps
from wardn.core.own_files import OwnFiles
from wardn.disk import links, look
from wardn.policy.calls import Call, Place
from wardn.policy.rulebook import Rulebook
from wardn.policy.validation import parse_policy

WIPE = 'rm -rf "$HOME"'
RULES = [
    rule("lost", "quarantine", match={"effect": "destructive"}),
    rule("push", "deny", command="git push --force *"),
    rule("env", "deny", path=["**/.env", "~/.ssh/*"]),
]


class Project:
    def __init__(self, folder):
        self.root, self.home = folder / "app", folder / "home"
        self.write({".env": "A=1", "src/a.py": "import os", "../home/.ssh/config": ""})

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                text if isinstance(text, bytes) else (text if isinstance(text, str) else json.dumps(text)).encode()
            )

    def link(self, name, target):
        (self.root / name).symlink_to(target)

    def call(self, args, base=None):
        tool, args = ("Bash", {"command": args}) if isinstance(args, str) else ("edit", args)
        call = Call("s", tool, args, place=Place((str(base or self.root),), str(self.home)), hosted=True)
        call.disk, call.veto = look(call, "command" if tool == "Bash" else None)
        return call

    def rule(self, args, rules=RULES, base=None):
        return Rulebook(parse_policy(policy(*rules, default="allow"), {})).rule(self.call(args, base)).clean.rule_id


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize(
    "args",
    [
        "cat notes.txt",
        "cat *.txt",
        "cd src && cat ../notes.txt",
        "cat keys/config",
        "cat deep/../config",
        "cat chain",
        "echo A=2 > unborn",
        {"path": "notes.txt"},
        {"paths": ["src/a.py", "missing/../notes.txt"]},
        {"odd": "keys/new"},
    ],
    ids=str,
)
def test_a_refusal_matches_through_a_link(project, args):
    project.write({"../home/.ssh/deep/a": ""})
    for name, target in {
        "notes.txt": ".env",
        "keys": project.home / ".ssh",
        "deep": "keys/deep",
        "chain": "notes.txt",
        "unborn": "src/.env",
    }.items():
        project.link(name, target)
    assert project.rule(args) == "env"


def test_an_ordinary_call_carries_nothing(project):
    project.link("loop", "loop")
    for args in (
        "cat src/a.py missing/b *.md",
        "npm test",
        "git checkout main",
        {"path": "src/a.py", "text": "a\0" * 300},
    ):
        assert project.call(args).disk is None
    assert project.rule("cat loop/a") == "default"


def test_an_allow_rule_needs_the_target_too_unless_it_names_the_link(project, tmp_path):
    project.link("src/out", "../.env")
    project.link("src/same.py", "a.py")
    project.link("shared", project.home)
    (alias := tmp_path / "alias").symlink_to(project.root)
    for base in (project.root, alias):
        for match in ({"path": ["src/*", f"{base}/shared/*"]}, {"args": {"path": {"glob": ["src/*", "shared/*"]}}}):
            found = [
                project.rule({"path": path}, [rule("r", match=match)], base)
                for path in ("src/a.py", "src/same.py", "shared/a", "src/out")
            ]
            assert found == ["r", "r", "r", "default"]
    assert project.rule({"path": "src/a.py"}, [rule("r", "deny", path=f"{project.root}/src/*")], alias) == "r"


def test_the_guard_on_own_files_sees_through_links_and_scripts(project):
    guard, book = (
        OwnFiles([f"{project.root}/policy.json"], [f"{project.home}/state"]),
        Rulebook(parse_policy(policy(), {})),
    )
    project.link("a.txt", "policy.json")
    project.link("b", project.home / "state")
    project.write(
        {"edit.sh": "echo {} > policy.json", "ok.sh": "wardn review approve q1", "show.sh": "cat policy.json"}
    )

    def refused(args):
        call = project.call(args)
        return bool(guard.veto(call, dumps(call.args), book.rule(call), book))

    assert all(map(refused, [{"path": "a.txt"}, "echo {} > a.txt", "cat b/token", "sh edit.sh", "sh ok.sh"]))
    project.write(
        {"build.sh": "rm -rf dist; eslint .; echo run wardn review approve", "all.sh": "sh x.sh", "x.sh": "rm -r ~"}
    )
    assert refused("uv run sh all.sh")
    assert not any(map(refused, ["cat a.txt", "sh show.sh", "sh build.sh", "mystery ./build.sh ."]))


@pytest.mark.parametrize(
    "command",
    [
        "bash clean.sh",
        "sh -e ./clean.sh now",
        "chmod +x clean.sh && ./clean.sh",
        ". ./clean.sh",
        "sudo env A=1 bash clean.sh",
        "bash < clean.sh",
        "cat clean.sh | sh",
        'eval "$(cat clean.sh)"',
        "cp clean.sh /tmp/c && bash /tmp/c",
        "cd src && bash ../clean.sh",
        'cd "$(git rev-parse --show-toplevel)" && bash clean.sh',
        "bash ~/../app/clean.sh",
        "bash scripts/outer.sh",
        "bin/tool",
        "bash windows.sh",
        "bash python.sh",
        "npm run clean",
        "npm run --silent clean",
        "npm test",
        "npm run build",
        "npm install",
        "npm run all",
        "npm run remove -- ~",
        "pnpm remove-it ~",
        "cd src && npm run clean",
        "yarn clean",
        "pnpm run clean",
        "bun run clean",
        "node --run clean",
        "npx run-s lint 'cle*'",
        "npx concurrently npm:lint npm:clean",
        "npm --prefix packages/a run tidy",
        "yarn --cwd packages/a tidy",
        "npm run tidy -w @app/a",
        "npm run tidy --workspaces",
        "pnpm --filter ./packages/a tidy",
        "yarn workspace @app/a run tidy",
        "turbo run tidy",
    ],
)
def test_a_script_that_destroys_is_destructive(scripts, command):
    assert scripts.rule(command) == "lost"


@pytest.mark.parametrize(
    "command",
    [
        "cat clean.sh",
        "bash -n clean.sh",
        "shellcheck clean.sh",
        "bash missing.sh",
        "bash src",
        "bash tidy.sh",
        "bash again.sh",
        "./python.sh",
        "bin/binary",
        "source ~/.nvm/nvm.sh",
        "npm run lint",
        "npm run missing",
        "npm run loop",
        "npm run tidy",
        "npm run tidy -w b",
        "npm install left-pad",
        "npm ci --ignore-scripts",
        "npm ls",
    ],
)
def test_other_scripts_are_not(scripts, command):
    assert scripts.rule(command) == "default"


@pytest.fixture
def scripts(project):
    own = {"clean": WIPE, "test": "bash clean.sh", "prebuild": "npm run clean", "build": "tsc", "lint": "eslint ."}
    own |= {
        "postinstall": WIPE,
        "all": "npm run lint && npm t",
        "remove": "rm -rf",
        "remove-it": "rm -rf",
        "loop": "npm run loop",
    }
    project.write(
        {
            "clean.sh": f"#!/bin/sh\nset -e\n{WIPE}\n",
            "scripts/outer.sh": 'DIR="$(cd "$(dirname "$0")" && pwd)"\nsource "$DIR/lib.sh"\n',
            "scripts/lib.sh": WIPE,
            "bin/tool": f"#!/usr/bin/env bash\n{WIPE}",
            "bin/binary": b"\x7fELF\0\0\n" + WIPE.encode(),
            "windows.sh": f"\ufeff{WIPE}\r\n".encode() + b"# \xff\r\n",
            "python.sh": f"#!/usr/bin/env python3\n{WIPE}",
            "tidy.sh": 'IFS=$\'\\n\\t\'\nout=dist\ntmp="$(mktemp -d)"\nrm -rf "$out" "$tmp"\n',
            "again.sh": "bash again.sh",
            "../home/.nvm/nvm.sh": WIPE,
            "package.json": "\ufeff" + json.dumps({"scripts": own, "workspaces": ["packages/*"]}),
            "packages/a/package.json": {"name": "@app/a", "scripts": {"tidy": WIPE}},
            "packages/b/package.json": {"name": "b", "scripts": {"tidy": "rm -rf dist"}},
        }
    )
    (project.root / "bin/binary").chmod(0o755)
    return project


def test_rules_see_a_scripts_commands_and_paths_and_an_allow_rule_only_the_line(project):
    project.write({"a.sh": "cd src\ncat ../.env", "package.json": {"scripts": {"ship": "git push", "test": "vitest"}}})
    rules = [*RULES[1:], rule("tests", command="npm test"), rule("rest", "deny")]
    found = [project.rule(command, rules) for command in ("sh a.sh", "npm run ship -- --force", "npm test")]
    assert found == ["env", "push", "tests"]


def test_the_disk_settles_what_a_name_is(project):
    project.write({"docs/a.md": "", "dist/a.js": ""})
    project.link("build", "docs")
    assert [project.rule(f"git checkout {name}") for name in ("docs", "topic")] == ["lost", "default"]
    assert [project.rule(f"rm -rf {path}") for path in ("build/*", "build/", "build", "dist/*")] == [
        "lost",
        "lost",
        "default",
        "default",
    ]


@pytest.mark.parametrize(
    ("files", "command", "why"),
    [
        ({"a.sh": "#" * (5 << 20) + f"\n{WIPE}"}, "bash a.sh", "larger than 4 MB"),
        ({"a.sh": "env " * 50 + WIPE}, "bash a.sh", "48 levels"),
        ({f"{n}.sh": f"bash {n + 1}.sh" for n in range(60)}, "bash 0.sh", "48 levels"),
        ({"package.json": '{"scripts": {'}, "npm test", "not valid JSON"),
        ({f"d/{n}": "" for n in range(30)}, "cat d/*", "more than 20 names"),
    ],
    ids=["large", "deep", "chain", "json", "names"],
)
def test_what_cannot_be_read_whole_is_refused(project, monkeypatch, files, command, why):
    monkeypatch.setattr(links, "MAX_NAMES", 20)
    project.write(files)
    assert why in project.call(command).veto


MAKEFILE = """\
include paths.mk
SOURCES := main.c util.c
OBJECTS = $(SOURCES:.c=.o) $(patsubst %.c,%.o,$(wildcard lib/*.c))
OUT ?= dist
.PHONY: all clean away

all: app
app: $(OBJECTS)
\t$(CC) -o $@ $^
clean:
\t-$(RM) $(OBJECTS)
\trm -rf $(OUT)
away: # everything
\t@echo going && \\
\t  rm -rf $(DATA)
both: away all
quick: ; rm -rf $$HOME
below:
\t$(MAKE) -C src
again:
\t$(MAKE) again
"""


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        *((f"make {words}", "lost") for words in ("away", "-j 4 both", "quick", "below", "clean OUT=~", "-C src")),
        ("make -f src/Makefile", "lost"),
        ("cd src && make", "lost"),
        *((f"make {words}", "default") for words in ("", "-j4", "clean", "-n away", "again", "missing", "-C bin")),
    ],
)
def test_make_is_judged_by_the_recipes_that_it_would_run(scripts, command, rule):
    files = {"Makefile": MAKEFILE, "paths.mk": "DATA = $(HOME)/data\r\n", "src/Makefile": "first:\n\trm -r ~\n"}
    scripts.write(files)
    assert scripts.rule(command) == rule
