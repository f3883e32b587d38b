"""The classifier on generated input: against the real bash, on noise, and on input made to be slow."""

import concurrent.futures
import random
import shutil
import subprocess

import msgspec
import pytest

from tests.guards.shell_commands import load
from wardn.guards.shell import classify_command, limits

# These scripts are run, so nothing here can do more than create a file in the folder where bash starts.
WRITERS = ["touch m", "echo a >m", "sort -o m f", "sed -n wm f", "uniq f m", "find . -fprint m", "tee m", "cat <>m"]
READERS = ["echo a", "cat f", "sort f", "true", "false", "echo $x", "sed -n p f", "uniq f", "find . -name f", "x=-om"]
FRAMES = [
    "@; @", "@ && @", "@ || @", "@ | @", "@\n@", "(@)", "{ @; }", "echo $(@)", 'echo "$(@)"', "echo `@`", "echo '@'",
    'echo "@"', "echo ${x:-@}", 'echo "${x:-@}"', "echo ${x#@}", "echo $((@))", "cat <<E\n@\nE", "cat <<'E'\n@\nE\n@",
    "cat <<-E\n\t$(@)\n\tE", "cat <<<@", "echo a # @", "if @; then @; fi", "for x in @; do @; done", "echo $'@'",
    "case a in a) @;; esac", "[[ a == @ ]]", "[ @ ]", "x=@", "x=(@)", "x='@'; $x", "x='@'; sort $x f", "eval '@'",
    "bash -c '@'", "env @", "command @", "! @", "time @", "echo {a,@}", "echo @ | xargs sort f", "sort f $(echo @)",
    "awk 'BEGIN {@}'", "sed '@' f", "find f -exec @ \\;",
]  # fmt: skip
NOISE = [
    *"'\"`\\\n\t #$(){}[]<>;|=!*,E\r", "\\\n", "$(", "${", "$((", "))", "<<", "\nE\n", "\\'", " -om ", " m ", "''",
    'print > "m"', "s/a/b/", "w m",
]  # fmt: skip


def generate(rng, depth=0):
    if depth > 2 or (depth and rng.random() < 0.45):
        text = rng.choice(WRITERS if rng.random() < 0.4 else READERS)
    else:
        first, *rest = rng.choice(FRAMES).split("@")
        text = first + "".join(generate(rng, depth + 1) + piece for piece in rest)
    while rng.random() < 0.3:
        position = rng.randrange(len(text) + 1)
        text = text[:position] + rng.choice(NOISE) + text[position + (rng.random() < 0.2) :]
    return text


def files_made_by(script, folder, programs):
    (folder / "f").write_text("a\n")
    # Generated text may hold a slash, so a script that could name a path outside the folder is not run.
    if "/" in script.replace("s/a/b/", ""):
        return []
    run = [programs / "bash", "-c", script]
    subprocess.run(run, cwd=folder, env={"PATH": str(programs)}, input=b"", capture_output=True, timeout=20)
    return [path.name for path in folder.iterdir() if path.name != "f" or path.read_text() != "a\n"]


@pytest.fixture
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    for name in ("bash", "touch", "cat", "sort", "sed", "uniq", "find", "tee", "env", "xargs", "awk", "echo"):
        (folder / name).symlink_to(shutil.which(name))
    return folder


def test_what_is_called_read_changes_nothing_in_bash(tmp_path, programs):
    rng = random.Random(4)
    scripts = {generate(rng) for _ in range(4000)}
    reads = sorted(script for script in scripts if classify_command(script).effect == "read")
    assert len(reads) > 500
    for script in reads[::2]:
        assert files_made_by(script, tmp_path, programs) == [], script


@pytest.mark.parametrize("script", WRITERS)
def test_the_bash_check_notices_a_write(script, tmp_path, programs):
    assert files_made_by(script, tmp_path, programs) == ["m"]


def check_invariants(command):
    result = classify_command(command)
    order = ["read", "write", "unknown", "destructive"]
    assert result.effect == max((each.effect for each in result.commands), key=order.index)
    assert result.reasons and all(reason and reason.isprintable() for reason in result.reasons)
    assert all(set(each.changes) <= set(each.paths) for each in result.commands)
    # Encoding fails on lone surrogates and on subclasses of str.
    assert msgspec.json.decode(msgspec.json.encode(result), type=type(result)) == result


def test_mangled_commands_always_get_a_sound_answer():
    rng = random.Random(7)
    commands = [command for section in load("first").values() for command in section]
    words = [word for command in commands for word in command.split()] + ["''", "$x", '"$x"', "--", "-", "*", "\ud83d"]
    for _ in range(6000):
        pieces = rng.choice(commands).split(" ")
        for _ in range(rng.randrange(1, 4)):
            position = rng.randrange(len(pieces) + 1)
            pieces[position : position + rng.randrange(3)] = [
                rng.choice(words if rng.random() < 0.7 else [*NOISE, "\0"])
            ]
        check_invariants(" ".join(pieces))


def test_threads_get_the_same_answers():
    commands = [command for section in load("first").values() for command in section]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(classify_command, commands * 2)) == [classify_command(each) for each in commands] * 2


PADDED = {
    "blanks": " " * 1_000_000 + "@",
    "comment": "#" + "x" * 1_000_000 + "\n@",
    "document": "cat <<E\n" + "text\n" * 100_000 + "E\n@",
    "long word": "echo " + "x" * 1_000_000 + "; @",
    "commands": "true; " * 10_000 + "@",
    "pipeline": "cat | " * 1500 + "@",
    "substitutions": "echo " + "$(" * 5000 + "@" + ")" * 5000,
    "subshells": "( " * 500 + "@" + " )" * 500,
    "wrappers": "env " * 5000 + "@",
    "doubling": "a0=xxxxxxxx; " + "".join(f"a{n + 1}=$a{n}$a{n}; " for n in range(50)) + "@",
    "braces": "echo " + "{a,b}" * 200 + "; @",
}


@pytest.mark.parametrize("padding", PADDED)
def test_padding_hides_nothing(padding):
    assert classify_command(PADDED[padding].replace("@", "r''m -rf data")).effect == "destructive"
    assert classify_command(PADDED[padding].replace("@", "touch x")).effect in ("write", "unknown")


def test_past_the_limits_no_allow_rule_can_match_by_the_first_words(monkeypatch):
    monkeypatch.setattr(limits, "MAX_STEPS", 1000)
    (command,) = classify_command("ls " + "; true" * limits.MAX_STEPS).commands
    assert (command.effect, command.opaque, command.text[:4]) == ("unknown", True, "? ls")
