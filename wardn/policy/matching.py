"""Whether a rule's tests on arguments, paths and commands hold.

Doubt favours refusal, so every test is built in one of two ways. A `sure` test, for an allow rule, holds only if
every reading of the value passes. The other kind holds if any reading does. `not` swaps the two.
"""

import re
from typing import Any, NamedTuple

from msgspec import UNSET

from wardn.base.jsontext import dumps, strings
from wardn.policy import paths, risks
from wardn.policy.path_matching import (
    Test,
    ValueTest,
    any_of,
    on_readings,
    path_glob,
    path_prefix,
    path_test,
    same_path,
    through_links,
)
from wardn.policy.patterns import compile_glob, compile_globs, compile_regex, compile_word_glob, stays_in_words
from wardn.policy.schema import Constraint, Match, Rule, listed
from wardn.policy.subjects import Part, Subject, spelled

MISSING: Any = object()
MAX_SOUGHT = 1000  # distinct values of one argument that `seen` looks up
# Of a coding agent's built-in tools: the arguments that play no part in what a call does.
INERT_ARGUMENTS = frozenset({"description", "explanation", "justification", "timeout", "timeout_ms", "yield_time_ms"})
_MAY_BE_TYPED = re.compile(r"\s*(?:[-+.\d[{]|(?i:inf|nan))")
_TYPED_WORDS: dict[str, bool | None] = {  # as pydantic reads them
    **dict.fromkeys(("true", "t", "yes", "y", "on"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off"), False),
    "null": None,
}
_NAMES_ABSOLUTE_PATH = re.compile(r"\^/[\w(]")  # a bare `^/` asks how a path is written, not where it leads
_ASKS_FOR_CASE = re.compile(r"A-Z|:upper:|\\p\{Lu")
_NAMES_FOLDER = re.compile(r"\w/")


class Question(NamedTuple):
    """What a `seen` test asks. It holds if "every (or any) text is in one of the sets" is as `wanted`."""

    sets: tuple[str, ...]
    texts: list[str]
    every: bool
    wanted: bool


def compile_tests(match: Match, sure: bool) -> list[Test]:
    """The tests that depend on what a call carries. Server, tool, agent, effect and marks are the rulebook's.

    A `seen` operator gets whichever answer lets its test hold. `seen_questions` says what then remains to be asked.
    """
    tests = [_argument_test(name, constraint, sure) for name, constraint in match.args.items()]
    if match.command is not None:
        tests.append(_command_test(listed(match.command), sure))
    if match.path is not None:
        tests.append(path_test(listed(match.path), sure))
    if match.opens is not None:
        tests.append(path_test(listed(match.opens), sure, opened=True))
    if match.secret is not None:
        tests.append(lambda subject, part: risks.has_secret(subject, part) == match.secret)
    if match.sends is not None:
        tests.append(lambda subject, part: risks.sends(subject, part) in listed(match.sends))
    if match.loses is not None:
        tests.append(lambda subject, part: risks.loss_of(subject, part).level in listed(match.loses))
    if match.host is not None:
        from wardn.policy.host_matching import host_test

        tests.append(host_test(listed(match.host), sure))
    if match.table is not None:
        tests.append(_column_test([f"{glob}.*" for glob in listed(match.table)], sure))
    if match.column is not None:
        tests.append(_column_test(listed(match.column), sure))
    return tests


def no_other_arguments(match: Match) -> Test:
    """Holds if the call has only the arguments that the match tests, since one more could change what it does."""
    named = {name.partition(".")[0] for name in match.args}
    hosted = named | INERT_ARGUMENTS
    return lambda subject, _part: subject.call.args.keys() <= (hosted if subject.call.hosted else named)


def seen_questions(rule: Rule, subject: Subject) -> list[Question]:
    """For a rule whose tests hold: it matches if all of these do."""
    sure, questions = rule.disposition == "allow", []
    for name, constraint in rule.match.args.items():
        if (wanted := _wants_seen(constraint)) is None:
            continue
        keys = name.split(".")
        # Only a value that passes with the wanted answer, and fails with the other, has to be looked up.
        at_best, at_worst = (_value_test(constraint, sure, keys[-1], seen) for seen in (wanted, not wanted))
        values = _tested(
            values_at(subject.call.args, keys), paths.is_path_name(keys[-1]), _takes_lists_whole(constraint)
        )
        open_values = [value for value in values if not at_worst(value, subject)]
        if not sure and len(open_values) < len(values):
            continue
        every = sure == wanted
        texts = {text: None for value in open_values if at_best(value, subject) for text in _sought(value, every)}
        sets = tuple(constraint.sets)
        if len(texts) <= MAX_SOUGHT:
            questions.append(Question(sets, list(texts), every, wanted))
        elif sure:
            questions.append(Question(sets, [], every=False, wanted=True))  # this never holds
    return questions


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


def _sought(value: Any, sure: bool) -> list[str]:
    """The readings of a value that `seen` looks up."""
    if sure:
        return [] if isinstance(value, list | dict) else texts_of(value)
    return texts_of(_retyped(value))


def _wants_seen(constraint: Constraint) -> bool | None:
    """The answer of its one `seen` operator that lets it hold; None if it has none."""
    return next((depth % 2 == 0 for depth, level in enumerate(constraint.levels()) if level.seen is not UNSET), None)


def values_at(args: Any, keys: list[str]) -> list[Any]:
    """What a dotted path leads to: one value, or one for each item of a list on the way."""
    values = [args]
    for key in keys:
        values += [inner for value in values if (inner := spelled(value))]
        values = [item.get(key, MISSING) if isinstance(item, dict) else MISSING for item in _flatten(values)]
    return values


def needs_bases(match: Match) -> bool:
    """Whether a verdict may hang on the folders that relative paths start from."""
    patterns: list[Any] = listed(match.path) + listed(match.opens)
    for name, outer in match.args.items():
        for constraint in outer.levels():
            patterns += [constraint.path_prefix and f"{constraint.path_prefix}/", *listed(constraint.glob)]
            if paths.is_path_name(name.rpartition(".")[2]):
                patterns += [constraint.equals, *(constraint.in_ or ()), constraint.regex]
    return any(
        isinstance(each, str) and "/" in each.removeprefix("**/") and not paths.is_url(each) for each in patterns
    )


def _flatten(values: list[Any]) -> list[Any]:
    flat, stack = [], values[::-1]
    while stack:
        if isinstance(value := stack.pop(), list):
            stack += value[::-1] or [MISSING]
        else:
            flat.append(value)
    return flat


def _argument_test(name: str, constraint: Constraint, sure: bool) -> Test:
    keys = name.split(".")
    is_path = paths.is_path_name(keys[-1])
    holds = _value_test(constraint, sure, keys[-1], bool(_wants_seen(constraint)))
    whole = _takes_lists_whole(constraint)
    quantifier = all if sure else any

    def test(subject: Subject, _part: Part) -> bool:
        args = subject.call.args
        values = [args.get(name, MISSING)] if len(keys) == 1 else values_at(args, keys)
        if len(values) == 1 and not isinstance(values[0], list) and not (is_path and spelled(values[0])):
            return holds(values[0], subject)
        return quantifier(holds(value, subject) for value in _tested(values, is_path, whole))

    return test


def _tested(values: list[Any], is_path: bool, whole: bool) -> list[Any]:
    """The values one by one, with the paths that a string spells as JSON; or `whole`, as they are."""
    if whole:
        return values
    return _flatten(values + [inner for value in values if is_path and (inner := spelled(value))])


def _takes_lists_whole(constraint: Constraint) -> bool:
    if constraint == Constraint(exists=constraint.exists):
        return True
    operands = [constraint.equals, *(constraint.in_ or ())]
    return any(isinstance(operand, list) for operand in operands) or (
        constraint.not_ is not UNSET and _takes_lists_whole(constraint.not_)
    )


def _value_test(constraint: Constraint, sure: bool, name: str, seen: bool) -> ValueTest:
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
        tests.append(_within(constraint, sure))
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
        tests.append(lambda value, _: seen and bool(_sought(value, sure)))
    if constraint.not_ is not UNSET:
        inner = _value_test(constraint.not_, not sure, name, seen)
        tests.append(lambda value, subject: not inner(value, subject))
    return tests[0] if len(tests) == 1 else lambda value, subject: all(test(value, subject) for test in tests)


def _retyped(value: Any) -> list[Any]:
    """What a lenient server may take a value for: "500" as a number, 500 as text, '["a"]' as a list."""
    if isinstance(value, bool | int | float):
        return [value, dumps(value).decode()]
    if not isinstance(value, str):
        return [value]
    if len(word := value.strip()) <= 5 and word.lower() in _TYPED_WORDS:
        return [value, _TYPED_WORDS[word.lower()]]
    if not _MAY_BE_TYPED.match(value):
        return [value]
    if (inner := spelled(value)) is not None:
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
        any(reading in operands for reading in _retyped(value)) or (bool(texts) and as_path(value, subject))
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
    like = "/" if _NAMES_ABSOLUTE_PATH.match(pattern) else "*/*" if _NAMES_FOLDER.search(pattern) else "*"
    in_any_case = search if _ASKS_FOR_CASE.search(pattern) else compile_regex(f"(?i){pattern}")
    as_path = on_readings(like, search, sure, from_bases=True, in_any_case=in_any_case)
    return lambda text, subject: bool(search(text)) or as_path(text, subject)


def _glob(pattern: str, sure: bool, is_path: bool) -> ValueTest:
    as_text = compile_glob(pattern)
    as_path = path_glob([pattern], sure, from_bases=is_path and not sure, any_case=is_path)
    if is_path:
        return as_path
    # The value may be a path, or any other text.
    if sure:
        return lambda text, subject: bool(as_text(text)) and as_path(text, subject)
    return lambda text, subject: bool(as_text(text)) or as_path(text, subject)


def _command_test(patterns: list[str], sure: bool) -> Test:
    # `git push *` is also about a bare `git push`.
    forms = patterns + [pattern[:-2] for pattern in patterns if pattern.endswith(" *")]

    any_form = compile_globs(tuple(forms))

    def test(_subject: Subject, part: Part) -> bool:
        if (command := part.command) is None:
            return False
        if not sure:
            return any(map(any_form, (command.text, *command.aliases)))
        return bool(any_form(command.text)) and any(
            compile_glob(form)(command.text) and (not stays_in_words(form) or compile_word_glob(form)(command.divided))
            for form in forms
        )

    return test


def _column_test(globs: list[str], sure: bool) -> Test:
    from wardn.guards.sql.names import may_use_columns, uses_only_columns

    def test(_subject: Subject, part: Part) -> bool:
        if sure:  # a shell command may do more than run its SQL, so it is never allowed by that
            return part.statement is not None and uses_only_columns(part.statement, globs)
        return any(may_use_columns(statement, globs) for statement in part.statements)

    return test
