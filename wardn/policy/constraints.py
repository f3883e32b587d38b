"""A rule's constraint on one argument: `equals`, `glob`, `regex` and the rest. `matching` explains `sure`."""

import re
from typing import Any

from msgspec import UNSET

from wardn.base.jsontext import dumps, strings
from wardn.policy import paths
from wardn.policy.path_matching import (
    Test,
    ValueTest,
    any_of,
    on_readings,
    path_glob,
    path_prefix,
    same_path,
    through_links,
)
from wardn.policy.patterns import compile_glob, compile_regex
from wardn.policy.schema import Constraint, listed
from wardn.policy.subjects import Part, Subject, embedded_json

MISSING: Any = object()
_MAY_BE_TYPED = re.compile(r"\s*(?:[-+.\d[{]|(?i:inf|nan))")
_TYPED_WORDS: dict[str, bool | None] = {  # as pydantic reads them
    **dict.fromkeys(("true", "t", "yes", "y", "on"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off"), False),
    "null": None,
}
_NAMES_ABSOLUTE_PATH = re.compile(r"\^/[\w(]")  # a bare `^/` asks how a path is written, not where it leads
_ASKS_FOR_CASE = re.compile(r"A-Z|:upper:|\\p\{Lu")
_NAMES_FOLDER = re.compile(r"\w/")


def argument_test(name: str, constraint: Constraint, sure: bool) -> Test:
    keys = name.split(".")
    is_path = paths.is_path_name(keys[-1])
    holds = value_test(constraint, sure, keys[-1], bool(wanted_seen_answer(constraint)))
    whole = takes_lists_whole(constraint)
    quantifier = all if sure else any

    def test(subject: Subject, _part: Part) -> bool:
        args = subject.call.args
        values = [args.get(name, MISSING)] if len(keys) == 1 else values_at(args, keys)
        if len(values) == 1 and not isinstance(values[0], list) and not (is_path and embedded_json(values[0])):
            return holds(values[0], subject)
        return quantifier(holds(value, subject) for value in tested_values(values, is_path, whole))

    return test


def values_at(args: Any, keys: list[str]) -> list[Any]:
    """What a dotted path leads to: one value, or one for each item of a list on the way."""
    values = [args]
    for key in keys:
        values += [inner for value in values if (inner := embedded_json(value))]
        values = [item.get(key, MISSING) if isinstance(item, dict) else MISSING for item in _flatten(values)]
    return values


def tested_values(values: list[Any], is_path: bool, whole: bool) -> list[Any]:
    """The values one by one, with the paths that a string spells as JSON; or `whole`, as they are."""
    if whole:
        return values
    return _flatten(values + [inner for value in values if is_path and (inner := embedded_json(value))])


def _flatten(values: list[Any]) -> list[Any]:
    flat, stack = [], values[::-1]
    while stack:
        if isinstance(value := stack.pop(), list):
            stack += value[::-1] or [MISSING]
        else:
            flat.append(value)
    return flat


def takes_lists_whole(constraint: Constraint) -> bool:
    """Whether the constraint is about a list itself, and not about each of its items."""
    if constraint == Constraint(exists=constraint.exists):
        return True
    operands = [constraint.equals, *(constraint.in_ or ())]
    return any(isinstance(operand, list) for operand in operands) or (
        constraint.not_ is not UNSET and takes_lists_whole(constraint.not_)
    )


def value_test(constraint: Constraint, sure: bool, name: str, seen: bool) -> ValueTest:
    """All of a constraint's operators, on one value of the argument with this name. `seen` is the supposed answer."""
    is_path = paths.is_path_name(name)
    tests: list[ValueTest] = []
    if constraint.exists is not UNSET:
        tests.append(lambda value, _: (value is not MISSING) == constraint.exists)
    if constraint.equals is not UNSET:
        tests.append(_equality([constraint.equals], sure, is_path))
    if constraint.in_ is not UNSET:
        tests.append(_equality(constraint.in_, sure, is_path))
    if constraint.lte is not UNSET or constraint.gte is not UNSET:
        tests.append(_in_range(constraint, sure))
    if constraint.glob is not UNSET:
        tests.append(_on_text(any_of([_glob(glob, sure, is_path) for glob in listed(constraint.glob)]), sure))
    if constraint.path_prefix is not UNSET:
        tests.append(_on_text(path_prefix(constraint.path_prefix, sure), sure))
    if constraint.regex is not UNSET:
        tests.append(_on_text(_regex(constraint.regex, sure, is_path), sure))
    if constraint.host is not UNSET:
        from wardn.policy.host_matching import host_operator

        tests.append(host_operator(listed(constraint.host), sure, name))
    if constraint.seen is not UNSET:
        tests.append(lambda value, _: seen and bool(texts_to_look_up(value, sure)))
    if constraint.not_ is not UNSET:
        inner = value_test(constraint.not_, not sure, name, seen)
        tests.append(lambda value, subject: not inner(value, subject))
    return tests[0] if len(tests) == 1 else lambda value, subject: all(test(value, subject) for test in tests)


def wanted_seen_answer(constraint: Constraint) -> bool | None:
    """The answer of its one `seen` operator that lets it hold; None if it has none."""
    return next((depth % 2 == 0 for depth, level in enumerate(constraint.levels()) if level.seen is not UNSET), None)


def texts_to_look_up(value: Any, sure: bool) -> list[str]:
    """The readings of a value that `seen` looks for in its sets."""
    if sure:
        return [] if isinstance(value, list | dict) else texts_of(value)
    return texts_of(_lenient_readings(value))


def texts_of(value: Any) -> list[str]:
    """Each text and number at any depth, but not keys. A number is its shortest text: 5.0 is "5"."""
    texts, stack = [], [value]
    while stack:
        if isinstance(item := stack.pop(), str):
            texts.append(item)
        elif isinstance(item, list | dict):
            stack += reversed(item.values() if isinstance(item, dict) else item)
        elif type(item) in (int, float):
            texts.append(repr(item).removesuffix(".0"))
    return texts


def _lenient_readings(value: Any) -> list[Any]:
    """What a lenient server may take a value for: "500" as a number, 500 as text, '["a"]' as a list."""
    if isinstance(value, bool | int | float):
        return [value, dumps(value).decode()]
    if not isinstance(value, str):
        return [value]
    if len(word := value.strip()) <= 5 and word.lower() in _TYPED_WORDS:
        return [value, _TYPED_WORDS[word.lower()]]
    if not _MAY_BE_TYPED.match(value):
        return [value]
    if (inner := embedded_json(value)) is not None:
        return [value, inner, *(_flatten(inner) if isinstance(inner, list) else ())]
    try:
        return [value, float(value)]
    except ValueError:
        return [value]


def _equality(operands: list[Any], sure: bool, is_path: bool) -> ValueTest:
    if sure:
        return lambda value, _: value in operands
    texts = [operand for operand in operands if isinstance(operand, str)] if is_path else []
    as_path = _on_text(any_of([same_path(text) for text in texts]), sure)
    return lambda value, subject: (
        any(reading in operands for reading in _lenient_readings(value)) or (bool(texts) and as_path(value, subject))
    )


def _in_range(constraint: Constraint, sure: bool) -> ValueTest:
    low = float("-inf") if constraint.gte is UNSET else constraint.gte
    high = float("inf") if constraint.lte is UNSET else constraint.lte

    def holds(number: Any) -> bool:
        return type(number) in (int, float) and not (number < low or number > high)

    return (lambda value, _: holds(value)) if sure else (lambda value, _: any(map(holds, _lenient_readings(value))))


def _on_text(test: ValueTest, sure: bool) -> ValueTest:
    if sure:
        return lambda value, subject: isinstance(value, str) and test(value, subject)
    return lambda value, subject: any(test(text, subject) for text in strings(_lenient_readings(value)))


def _regex(pattern: str, sure: bool, is_path: bool) -> ValueTest:
    search = compile_regex(pattern)
    if not is_path:
        return lambda text, _: bool(search(text))
    if sure:
        return through_links(
            pattern.removeprefix("^"),
            lambda text, _: all(map(search, {text, *paths.spellings(text, compose=False)})),
            sure,
        )
    in_any_case = search if _ASKS_FOR_CASE.search(pattern) else compile_regex(f"(?i){pattern}")
    as_path = on_readings(_glob_like(pattern), search, sure, from_bases=True, in_any_case=in_any_case)
    return lambda text, subject: bool(search(text)) or as_path(text, subject)


def _glob_like(regex: str) -> str:
    """A glob that spells paths as this regex does: from the root, with folders, or by name alone."""
    if _NAMES_ABSOLUTE_PATH.match(regex):
        return "/"
    return "*/*" if _NAMES_FOLDER.search(regex) else "*"


def _glob(pattern: str, sure: bool, is_path: bool) -> ValueTest:
    as_text = compile_glob(pattern)
    as_path = path_glob([pattern], sure, from_bases=is_path and not sure, any_case=is_path)
    if is_path:
        return as_path
    # The value may be a path, or any other text.
    if sure:
        return lambda text, subject: bool(as_text(text)) and as_path(text, subject)
    return lambda text, subject: bool(as_text(text)) or as_path(text, subject)
