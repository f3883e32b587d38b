"""A pytest plugin that fails whichever test makes wardn compile a plain group under a possessive repeat.

Before 3.11.5, as on Debian 12, `re` keeps the position of a group that failed under such a repeat. That gives wrong
matches and endless loops. An atomic group, `(?>...)*+`, means the same and is sound everywhere.
"""

import sys
from re import _compiler, _constants, _parser

import pytest

_compile = _compiler.compile


def _is_unsound(tree):
    if isinstance(tree, tuple) and tree and tree[0] is _constants.POSSESSIVE_REPEAT:
        body = tree[1][2]
        if not _compiler._simple(body) and [op for op, _ in body] != [_constants.ATOMIC_GROUP]:
            return True
    return isinstance(tree, tuple | list | _parser.SubPattern) and any(map(_is_unsound, tree))


def _watched(pattern, flags=0):
    frame = sys._getframe(1)
    while (caller := frame.f_globals.get("__name__", "")) == "re":
        frame = frame.f_back
    if caller.startswith("wardn.") and _is_unsound(_parser.parse(pattern, flags)):
        pytest.fail(f"{caller} repeats a plain group possessively: {pattern!r}")
    return _compile(pattern, flags)


_compiler.compile = _watched
