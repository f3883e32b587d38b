"""Every pattern that wardn compiles during the tests is watched by `tests/support/patterns.py`."""

import importlib
import pkgutil

import pytest

from wardn import guards
from wardn.guards.clues import Pattern


def test_a_plain_group_under_a_possessive_repeat_fails_the_test_that_compiles_it():
    assert Pattern("(?>ab)*+").match(b"ab")
    with pytest.raises(pytest.fail.Exception, match="possessively"):
        Pattern("(?:ab)*+").match(b"ab")


def test_the_patterns_that_are_compiled_on_first_use_are_sound():
    modules = [importlib.import_module(each.name) for each in pkgutil.walk_packages(guards.__path__, "wardn.guards.")]
    patterns = [value for module in modules for value in vars(module).values() if isinstance(value, Pattern)]
    assert patterns
    for pattern in patterns:
        pattern.match(b"")
