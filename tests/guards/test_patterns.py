"""Before 3.11.5, as on Debian 12, `re` keeps the position of a group that failed under a possessive repeat.

That gives wrong matches and endless loops. An atomic group, `(?>...)*+`, means the same and is sound everywhere.
"""

import subprocess
import sys
from pathlib import Path

WATCHING = """
import re._compiler as compiler, re._constants as ops, re._parser as parser, pytest, sys

def unsound(tree):
    if isinstance(tree, tuple) and tree and tree[0] is ops.POSSESSIVE_REPEAT:
        body = tree[1][2]
        if not compiler._simple(body) and [op for op, _ in body] != [ops.ATOMIC_GROUP]:
            return True
    return isinstance(tree, tuple | list | parser.SubPattern) and any(map(unsound, tree))

def watched(pattern, flags=0, compile=compiler.compile):
    if unsound(parser.parse(pattern, flags)):
        print("UNSOUND", pattern)
    return compile(pattern, flags)

compiler.compile = watched
compiler.compile("(?:ab)*+")
sys.exit(pytest.main(["-qs", "-p", "no:cacheprovider", *sys.argv[1:]]))
"""


def test_no_pattern_repeats_a_plain_group_possessively():
    here = Path(__file__).parent
    tests = [here / f"test_{name}.py" for name in ("shell", "secrets", "planted", "patches")]
    done = subprocess.run([sys.executable, "-c", WATCHING, *tests], capture_output=True, text=True, check=True)
    assert [line for line in done.stdout.splitlines() if "UNSOUND" in line] == ["UNSOUND (?:ab)*+"]
