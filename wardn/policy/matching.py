"""Whether a rule's tests on arguments, paths and commands hold.

Doubt favours refusal, so every test is built in one of two ways. A `sure` test, for an allow rule, holds only if
every reading of the value passes. The other kind holds if any reading does. `not` swaps the two.
"""

from typing import Any

from wardn.policy import paths, risks
from wardn.policy.constraints import (
    argument_test,
)
from wardn.policy.path_matching import (
    Test,
    path_test,
)
from wardn.policy.patterns import compile_glob, compile_globs, compile_word_glob, stays_in_words
from wardn.policy.schema import Match, listed
from wardn.policy.subjects import Part, Subject

# Of a coding agent's built-in tools: the arguments that play no part in what a call does.
INERT_ARGUMENTS = frozenset({"description", "explanation", "justification", "timeout", "timeout_ms", "yield_time_ms"})


def compile_tests(match: Match, sure: bool) -> list[Test]:
    """The tests that depend on what a call carries. Server, tool, agent, effect and marks are the rulebook's.

    A `seen` operator gets whichever answer lets its test hold. `seen_questions` says what then remains to be asked.
    """
    tests = [argument_test(name, constraint, sure) for name, constraint in match.args.items()]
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
