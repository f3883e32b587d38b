"""Rules that can never decide a call: their own tests contradict each other, or an earlier rule takes their calls.

It reports only what follows from the patterns themselves, so a rule that it passes may still be dead.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from wardn.base.jsontext import dumps
from wardn.policy import paths
from wardn.policy.calls import Call
from wardn.policy.matching import compile_tests
from wardn.policy.patterns import (
    any_glob,
    compile_glob,
    compile_word_glob,
    escape_glob,
    is_glob,
    stays_in_words,
    without_sets,
)
from wardn.policy.rulebook import Rulebook
from wardn.policy.schema import CONTENT_KEYS, RISK_KEYS, Constraint, Match, Rule, listed
from wardn.policy.shortlist import Shortlist
from wardn.policy.subjects import Part, Subject

_OPERATORS = Constraint.__struct_fields__


class _EarlierRules:
    """Finds the few earlier rules that could take a rule's calls: their tool and their words must stand in it."""

    def __init__(self, rules: list[Rule]) -> None:
        self._rules = rules
        self._by_start: defaultdict[str, list[int]] = defaultdict(list)
        for place, rule in enumerate(rules):
            if rule.decides:
                for start in {re.split(r"[*?[]", tool)[0] for tool in listed(rule.match.tool) or [""]}:
                    self._by_start[start].append(place)
        self._shortlist = functools.cache(
            lambda start: Shortlist([_match_for_shortlist(rules[at]) for at in self._by_start[start]])
        )

    def before(self, place: int, tool: str) -> list[Rule]:
        text, found = dumps(self._rules[place].match), set[int]()
        for start in self._by_start.keys() & {tool[:end] for end in range(len(tool) + 1)}:
            shortlist = self._shortlist(start)
            found.update(self._by_start[start][index] for index in shortlist.select(shortlist.search(text)))
        return [self._rules[at] for at in sorted(found) if at < place]


def _match_for_shortlist(rule: Rule) -> Match:
    """Here globs are compared as they are written, so these have words to look for too."""
    match = rule.match
    return replace(match, command=match.command or match.host or match.table or match.column or match.agent)


def dead_rules(book: Rulebook) -> Iterator[tuple[Rule, str]]:
    earlier = _EarlierRules(book.policy.rules)
    for place, rule in enumerate(book.policy.rules):
        if why := _contradiction(rule, book):
            yield rule, f"can never match: {why}"
        elif not rule.hide:  # a rule hides its tools wherever it stands
            shadowing = [
                _shadowing_rule(rule, tool, earlier.before(place, tool)) for tool in listed(rule.match.tool) or ["*"]
            ]
            if all(shadowing):
                names = " and ".join(dict.fromkeys(filter(None, shadowing)))
                yield rule, f"can never match: it is shadowed by {names}, earlier in the list"


def _contradiction(rule: Rule, book: Rulebook) -> str:
    match, tools = rule.match, listed(rule.match.tool)
    if match.server and set(match.server) & {"*", "?"}:
        return "`server` is an exact name, not a pattern; leave it out to match every server"
    if match.command and not _may_be_shell(tools, book):
        return f"`command` needs a shell tool, and {tools[0]} is not in `shell_tools`"
    if match.loses and "nothing" not in listed(match.loses) and listed(match.effect) == ["read"]:
        return "a read loses nothing"
    if match.secret and not (book.policy.secrets.enabled or _may_be_shell(tools, book)):
        return "`secret` needs `secrets.enabled`"
    if match.table or match.column:
        names = [tool.rpartition("/")[2] for tool in tools]
        takes_sql = [glob.rpartition("/")[2] for glob in book.policy.sql_tools]
        # A refusal also covers the SQL in a shell command.
        known = any(
            any_glob(takes_sql, name) or (rule.disposition != "allow" and book.shell_argument(name)) for name in names
        )
        if not known and not (takes_sql and (not tools or any(map(is_glob, tools)))):
            return f"`{'table' if match.table else 'column'}` needs a tool that is in `sql_tools`"
    for name, constraint in match.args.items():
        if _is_impossible(name, constraint, sure=rule.disposition == "allow"):
            return f"no value passes all the tests on the argument {name}"
    return ""


def _may_be_shell(tools: list[str], book: Rulebook) -> bool:
    return not tools or any(is_glob(tool) or book.shell_argument(tool.rpartition("/")[2]) for tool in tools)


def _is_impossible(name: str, constraint: Constraint, sure: bool) -> bool:
    if constraint.lte is not UNSET and constraint.gte is not UNSET and constraint.lte < constraint.gte:
        return True
    if constraint.exists is False and _needs_value(constraint):
        return True
    if constraint.not_ is not UNSET and _implies(name, replace(constraint, not_=UNSET), constraint.not_):
        return True
    values = _listed_values(constraint)
    # Where a path leads depends on the server's folders, which only a run knows.
    if values is None or (values and (constraint.glob or constraint.path_prefix) and _is_relative(values, constraint)):
        return False
    return not any(_passes(name, constraint, value, sure) for value in values)


def _is_relative(values: list[Any], constraint: Constraint) -> bool:
    anchors = set(map(_anchor, listed(constraint.glob or constraint.path_prefix)))
    return any(isinstance(value, str) and anchors != {_anchor(value)} for value in values)


def _anchor(path: str) -> str:
    return path[0] if path.startswith(("/", "~")) else ""


def _shadowing_rule(rule: Rule, tool: str, earlier: list[Rule]) -> str | None:
    return next(
        (
            other.id
            for other in earlier
            if _match_covers(other.match, rule.match, tool) and _covers_whole_calls(other, rule)
        ),
        None,
    )


def _covers_whole_calls(first: Rule, later: Rule) -> bool:
    """An allow rule needs every host, table or column of a call, so it leaves a refusal the calls that have several."""
    match = first.match
    has_several = (
        match.sets or match.host or match.table or match.column or any(test.host for test in match.args.values())
    )
    leaves_some = has_several and first.disposition == "allow" and later.disposition != "allow"
    return not leaves_some and _commands_cover(first, later)


def _match_covers(first: Match, later: Match, tool: str) -> bool:
    """Whether `first` matches each call to `tool` that `later` matches."""
    return (
        first.server in (None, later.server)
        and first.marks.items() <= later.marks.items()
        and all(name in later.args and _implies(name, later.args[name], test) for name, test in first.args.items())
        and all(_includes(getattr(first, key), getattr(later, key)) for key in ("effect", *RISK_KEYS))
        and not any(_excepts_more(getattr(first, key), getattr(later, key)) for key in ("opens", "table", "column"))
        and _globs_cover(first.tool, tool)
        and _globs_cover(first.agent, later.agent or "*")
        and _globs_cover(first.group, later.group)
        and all(_globs_cover(getattr(first, key), getattr(later, key)) for key in CONTENT_KEYS)
    )


def _excepts_more(first: Any, later: Any) -> bool:
    return first != later and any(glob.startswith("!") for glob in listed(first))


def _includes(wide: Any, narrow: Any) -> bool:
    return wide is None or (narrow is not None and {*listed(narrow)} <= {*listed(wide)})


def _commands_cover(first: Rule, later: Rule) -> bool:
    wide, narrow = first.match.command, later.match.command
    if first.disposition != "allow" or wide is None or narrow is None:
        return _globs_cover(wide, narrow)

    def covers(outer: str, inner: str) -> bool:
        if not stays_in_words(outer) or (outer == inner and later.disposition == "allow"):
            return _glob_covers(outer, inner)
        # A `*` of the later rule that may take several words must not fit into one.
        crosses = later.disposition != "allow"
        words = [word.replace("*", "*\0*") if crosses or word == "*" else word for word in inner.split(" ")]
        return _glob_covers(outer, inner) and bool(compile_word_glob(outer)("\0".join(words)))

    return all(any(covers(outer, inner) for outer in listed(wide)) for inner in listed(narrow))


def _globs_cover(wide: Any, narrow: Any) -> bool:
    """Whether the globs `wide` match all that the globs `narrow` do. None is no test at all."""
    if wide is None or narrow is None:
        return wide is None
    return all(any(_glob_covers(outer, inner) for outer in listed(wide)) for inner in listed(narrow))


@functools.lru_cache(8192)
def _glob_covers(outer: str, inner: str) -> bool:
    if outer == inner or not is_glob(inner):
        return outer == inner or bool(compile_glob(outer)(inner))
    # Read as text, the wildcards of `inner` can only fall within a `*` of `outer`.
    return not set(outer) & {"?", "["} and bool(compile_glob(outer)(without_sets(inner)))


def _implies(name: str, narrow: Constraint, wide: Constraint) -> bool:
    if wide.sets:
        return wide == narrow
    if (values := _listed_values(narrow)) is not None:
        if (allowed := _listed_values(wide)) is not None and not all(value in allowed for value in values):
            return False
        return all(_passes(name, wide, value, sure=True) for value in values)
    return all(
        _implies_operator(narrow, key, operand) for key in _OPERATORS if (operand := getattr(wide, key)) is not UNSET
    )


def _implies_operator(narrow: Constraint, key: str, operand: Any) -> bool:
    own = getattr(narrow, key)
    if own is not UNSET and own == operand:
        return True
    if key in ("lte", "gte"):
        return own is not UNSET and bool(own <= operand if key == "lte" else own >= operand)
    if key == "exists":
        return operand is True and _needs_value(narrow)
    if key == "glob":
        return any(
            _globs_cover(operand, pattern) for pattern in [narrow.glob, _glob_under(narrow.path_prefix)] if pattern
        )
    if key == "path_prefix" and narrow.path_prefix and operand:
        return paths.is_within(paths.normalise(narrow.path_prefix), paths.normalise(operand))
    if key == "path_prefix" and narrow.glob and operand:
        return _globs_cover(_glob_under(operand), [*map(paths.normalise, listed(narrow.glob))])
    return False


def _glob_under(folder: Any) -> str:
    return escape_glob(paths.normalise(folder).rstrip("/")) + "/*" if folder else ""


def _listed_values(constraint: Constraint) -> list[Any] | None:
    """All the values that it takes, if it lists them."""
    if constraint.equals is not UNSET:
        return [constraint.equals]
    return None if constraint.in_ is UNSET else constraint.in_


def _needs_value(constraint: Constraint) -> bool:
    return any(getattr(constraint, key) is not UNSET for key in _OPERATORS if key not in ("exists", "not_"))


def _passes(name: str, constraint: Constraint, value: Any, sure: bool) -> bool:
    key = name.rpartition(".")[2]
    [test] = compile_tests(Match(args={key: constraint}), sure)
    return test(Subject(Call("", "", {key: value}), None), Part("unknown", ""))
