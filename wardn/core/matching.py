"""Whether a rule's tests on arguments, paths and commands hold.

Doubt favours refusal, so every test is built in one of two moods. A `sure` test, for an allow rule, holds only if
every reading of the value passes. The other kind holds if any reading does. `not` swaps the two.
"""

import posixpath
import re
from collections.abc import Callable
from typing import Any

from msgspec import UNSET

from wardn.base.jsontext import dumps, strings
from wardn.core import paths
from wardn.core.patterns import TextTest, any_glob, compile_glob, compile_regex, is_glob, literal_runs
from wardn.core.policy import Constraint, Match, listed
from wardn.core.subjects import Part, Subject, embedded_list

Test = Callable[[Subject, Part], bool]
ValueTest = Callable[[Any, Subject], bool]

MISSING: Any = object()
_MAY_BE_TYPED = re.compile(r"\s*(?:[-+.\d[]|(?i:true|false|inf|nan))")


def compile_tests(match: Match, sure: bool) -> list[Test]:
    """The tests that depend on what a call carries. Server, tool, agent, effect and taint are the rulebook's."""
    tests = [_argument_test(name, constraint, sure) for name, constraint in match.args.items()]
    if match.command is not None:
        tests.append(_command_test(listed(match.command), sure))
    if match.path is not None:
        tests.append(_path_test(listed(match.path), sure))
    return tests


def values_at(args: Any, keys: list[str]) -> list[Any]:
    """What a dotted path leads to: one value, or one for each item of a list on the way."""
    values = [args]
    for key in keys:
        values = [item.get(key, MISSING) if isinstance(item, dict) else MISSING for item in _flatten(values)]
    return values


def _flatten(values: list[Any]) -> list[Any]:
    while any(isinstance(value, list) for value in values):
        values = [item for value in values for item in ((value or [MISSING]) if isinstance(value, list) else [value])]
    return values


def _argument_test(name: str, constraint: Constraint, sure: bool) -> Test:
    keys = name.split(".")
    holds = _value_test(constraint, sure, paths.is_path_name(keys[-1]))
    whole = _takes_lists_whole(constraint)
    quantifier = all if sure else any

    def test(subject: Subject, _part: Part) -> bool:
        args = subject.call.args
        values = [args.get(name, MISSING)] if len(keys) == 1 else values_at(args, keys)
        if len(values) == 1 and not isinstance(values[0], list):
            return holds(values[0], subject)
        return quantifier(holds(value, subject) for value in (values if whole else _flatten(values)))

    return test


def _takes_lists_whole(constraint: Constraint) -> bool:
    if constraint == Constraint(exists=constraint.exists):
        return True
    operands = [constraint.equals, *(constraint.in_ or ())]
    return any(isinstance(operand, list) for operand in operands) or (
        constraint.not_ is not UNSET and _takes_lists_whole(constraint.not_)
    )


def _value_test(constraint: Constraint, sure: bool, is_path: bool) -> ValueTest:
    """All of a constraint's operators, on one value."""
    tests: list[ValueTest] = []
    if constraint.exists is not UNSET:
        tests.append(lambda value, _: (value is not MISSING) == constraint.exists)
    if constraint.equals is not UNSET:
        tests.append(_equality([constraint.equals], sure, is_path))
    if constraint.in_ is not UNSET:
        tests.append(_equality(constraint.in_, sure, is_path))
    if constraint.lte is not UNSET or constraint.gte is not UNSET:
        tests.append(_within(constraint, sure))
    if constraint.glob is not UNSET:
        tests.append(_on_text(_glob(constraint.glob, sure, is_path), sure))
    if constraint.path_prefix is not UNSET:
        tests.append(_on_text(_prefix(constraint.path_prefix, sure), sure))
    if constraint.regex is not UNSET:
        tests.append(_on_text(_regex(constraint.regex, sure, is_path), sure))
    if constraint.not_ is not UNSET:
        inner = _value_test(constraint.not_, not sure, is_path)
        tests.append(lambda value, subject: not inner(value, subject))
    return tests[0] if len(tests) == 1 else lambda value, subject: all(test(value, subject) for test in tests)


def _retyped(value: Any) -> list[Any]:
    """What a lenient server may take a value for: "500" as a number, 500 as text, '["a"]' as a list."""
    if isinstance(value, bool | int | float):
        return [value, dumps(value).decode()]
    if not isinstance(value, str):
        return [value]
    if not _MAY_BE_TYPED.match(value):
        return [value]
    if items := embedded_list(value):
        return [value, items, *_flatten(items)]
    try:
        return [value, float(value)]
    except ValueError:
        truth = {"true": True, "false": False}.get(value.lower()) if len(value) <= 5 else None
        return [value] if truth is None else [value, truth]


def _equality(operands: list[Any], sure: bool, is_path: bool) -> ValueTest:
    if sure:
        return lambda value, _: value in operands
    texts = [operand for operand in operands if isinstance(operand, str)] if is_path else []
    same_path = _on_text(_any_of([_on_readings(text, paths.normalise(text).__eq__, sure) for text in texts]), sure)
    return lambda value, subject: (
        any(reading in operands for reading in _retyped(value)) or (bool(texts) and same_path(value, subject))
    )


def _within(constraint: Constraint, sure: bool) -> ValueTest:
    low = float("-inf") if constraint.gte is UNSET else constraint.gte
    high = float("inf") if constraint.lte is UNSET else constraint.lte

    def holds(number: Any) -> bool:
        return type(number) in (int, float) and not (number < low or number > high)

    return (lambda value, _: holds(value)) if sure else (lambda value, _: any(map(holds, _retyped(value))))


def _on_text(test: ValueTest, sure: bool) -> ValueTest:
    if sure:
        return lambda value, subject: isinstance(value, str) and test(value, subject)
    return lambda value, subject: any(test(text, subject) for text in strings(_retyped(value)))


def _any_of(tests: list[ValueTest]) -> ValueTest:
    return lambda text, subject: any(test(text, subject) for test in tests)


def _regex(pattern: str, sure: bool, is_path: bool) -> ValueTest:
    search = compile_regex(pattern)
    quantifier = all if sure else any
    return lambda text, _: quantifier(map(search, {text, *paths.spellings(text)} if is_path else (text,)))


def _glob(pattern: str, sure: bool, is_path: bool) -> ValueTest:
    as_text = compile_glob(pattern)
    as_path = _path_glob(pattern, sure)
    if is_path:
        return as_path
    # The value may be a path, or any other text.
    if sure:
        return lambda text, subject: bool(as_text(text)) and as_path(text, subject)
    return lambda text, subject: bool(as_text(text)) or as_path(text, subject)


def _prefix(prefix: str, sure: bool) -> ValueTest:
    folder = paths.normalise(prefix)
    start = folder.rstrip("/") + "/"

    def test(path: str) -> bool:
        if start == "./":
            return not (path + "/").startswith(("/", "../", "~/"))
        return not prefix or path.startswith(start) or path == (folder if sure else start[:-1])

    return _on_readings(folder, test, sure)


def _path_glob(pattern: str, sure: bool, from_bases: bool = False) -> ValueTest:
    pattern = paths.normalise(pattern)
    forms = [pattern]
    if pattern.startswith("**/") or (not sure and pattern.startswith("*/")):
        forms.append(pattern.partition("/")[2])  # no folder at all
    if not sure:
        forms += [form.rstrip("*").rstrip("/") for form in forms if form.endswith(("/*", "/**"))]  # the folder itself
    tests = [compile_glob(form) for form in forms if form]
    if sure:
        return _on_readings(pattern, lambda path: any(test(path) for test in tests), sure, from_bases)
    return _on_readings(pattern, lambda path: any(test(path) or test(path.rstrip("/")) for test in tests), sure)


def _on_readings(pattern: str, test: TextTest, sure: bool, from_bases: bool = False) -> ValueTest:
    """Apply `test` to a path's readings, each put in the same terms as the pattern: absolute, `~` or relative."""
    floating = pattern.startswith("*") or paths.is_url(pattern)

    def readings(path: str, subject: Subject) -> list[str]:
        if floating:
            return [path]
        path = paths.local(path)
        if pattern.startswith("/"):
            return [path] if path.startswith("/") else paths.absolute(path, subject.place) or [path]
        if paths.is_homely(pattern):
            home = subject.place.home
            if not home:
                return [path]
            found = paths.absolute(path, subject.place)
            return [
                paths.normalise(f"~/{rest[0]}") if (rest := paths.beneath([each], [home])) else each for each in found
            ]
        if path.startswith(("/", "../", "~")) and (from_bases or not sure):
            found = paths.beneath(paths.absolute(path, subject.place), subject.place.bases)
            return found if sure and path.startswith("/") else [path, *found]
        return [path]

    def holds(text: str, subject: Subject) -> bool:
        found = []
        for path in paths.spellings(text):
            found += readings(path, subject)
        return bool(found) and all(map(test, found)) if sure else any(map(test, found))

    return holds


def _path_test(patterns: list[str], sure: bool) -> Test:
    holds = _any_of([_path_glob(pattern, sure, from_bases=True) for pattern in patterns])
    file_names = [posixpath.basename(pattern).strip("*") for pattern in patterns]

    def test(subject: Subject, part: Part) -> bool:
        operands = subject.operands(part.command.paths) if part.command else []
        found = subject.named_paths + operands
        if sure:
            known = bool(found) and not (part.command and part.command.opaque)
            return known and all(holds(path, subject) for path in found)
        found += [text for _, text in subject.other_strings]
        found += [guess for operand in operands if is_glob(operand) for guess in _expansions(operand, file_names)]
        return any(holds(path, subject) for path in found)

    return test


def _expansions(operand: str, file_names: list[str]) -> list[str]:
    """The names in a rule that a shell glob such as `.en*` spells out. A bare `*` says too little to count."""
    folder, name = posixpath.split(operand)
    if sum(map(len, literal_runs(name))) < 2:
        return []
    return [posixpath.join(folder, each) for each in file_names if compile_glob(name)(each)]


def _command_test(patterns: list[str], sure: bool) -> Test:
    # `git push *` is also about a bare `git push`.
    forms = patterns + [pattern[:-2] for pattern in patterns if pattern.endswith(" *")]

    def test(_subject: Subject, part: Part) -> bool:
        if part.command is None:
            return False
        readings = (part.command.text,) if sure else (part.command.text, *part.command.aliases)
        return any(any_glob(forms, reading) for reading in readings)

    return test
