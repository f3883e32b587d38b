"""From a parsed document to a Policy, or to an error that names the place."""

import re
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NoReturn

import msgspec
from msgspec import UNSET

from wardn.base.errors import WardnError
from wardn.policy import templates
from wardn.policy.patterns import compile_regex, escape_glob
from wardn.policy.schema import CONTENT_KEYS, SAID, UNTRUSTED_MARK, Constraint, Policy, Rule, listed, mark_names

GLOB_KEYS = frozenset({"glob", "tool", "agent", "group", "from", *CONTENT_KEYS})
_LOOSENING_KEYS = frozenset(
    {"reveal", "unmask", "allow", "over", "lifts", "remembers", "clearances", "enabled"}
    | {"extends", "taint_scope", "exclude", "judge", "question_tools", "elicit"}
)
_DEFAULTS = {"format": "wardn-policy/1", "default": "deny", "rules": []}  # what a layer may leave to the one below
_VARIABLE = re.compile(r"\$\{(\w+)\}")
# The keys of a rule that act only on a call which it lets through.
_RUNNING_ONLY = (
    *("bound", "capture", "inverse", "cost_per_call", "cost_from", "charges"),
    *("taints", "remembers", "reveal", "unmask", "reviewers"),
)


def parse_policy(document: Any, values: Mapping[str, str]) -> Policy:
    """Check a document and put in the values of its variables."""
    names = document.get("vars") if isinstance(document, dict) else None
    if names and isinstance(names, list):
        for name in map(str, names):
            if name not in values:
                _fail("vars", f"{name} has no value; pass --var {name}=VALUE")
        document = _expand(document, {str(name): values[str(name)] for name in names})
    policy = _convert(document)
    for place, problem in _problems(policy):
        _fail(place, problem)
    return policy


def check_shape(document: Any) -> None:
    """Check the keys and types of one layer of a policy, so that a mistake is reported in its own file."""
    if isinstance(document, dict):
        document = _DEFAULTS | document
        rules = document["rules"]
        has_ids = isinstance(rules, list) and all(isinstance(r, dict) and isinstance(r.get("id"), str) for r in rules)
        if document.get("vars") and has_ids:
            return  # its types are known only once its variables have their values
    _convert(document)


def check_fragment(document: dict[str, Any]) -> None:
    """Check a layer of a policy as far as is possible without the layers below it and the values of its variables."""
    check_shape(document)
    if not document.get("vars"):
        policy = _convert(_DEFAULTS | document)
        for place, problem in _problems(policy):
            if not place.endswith((".charges", ".match", ".unmask")) and place != "judge":
                _fail(place, problem)


def _convert(document: Any) -> Policy:
    try:
        return msgspec.convert(document, Policy)
    except (msgspec.ValidationError, UnicodeError) as error:
        _locate(document, Policy, "", error)


def _fail(place: str, problem: str) -> NoReturn:
    raise WardnError(f"{place.lstrip('.') or 'top level'}: {problem}")


def _expand(value: Any, values: dict[str, str], key: str = "", matching: bool = False) -> Any:
    if isinstance(value, dict) and key == "rules" and value.get("untrusted"):
        return value | {"match": _expand(value.get("match"), values, "match", True)}  # a reason would show the values
    if isinstance(value, dict):
        return {
            name: _expand(item, values, name, (matching or name in ("match", "reviewers")) and key != "examples")
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [_expand(item, values, key, matching) for item in value]
    if not isinstance(value, str):
        return value
    # A folder called `a[1]` must not turn into a pattern.
    quote = re.escape if matching and key == "regex" else escape_glob if matching and key in GLOB_KEYS else str
    return _VARIABLE.sub(lambda found: quote(values[found[1]]) if found[1] in values else found[0], value)


def _locate(value: Any, kind: Any, place: str, error: Exception) -> NoReturn:
    """Descend to the innermost value that does not convert; msgspec's own path leaves out the keys of maps."""
    for child, child_kind, child_place in _children(value, kind, place):
        try:
            msgspec.convert(child, child_kind)
        except (msgspec.ValidationError, UnicodeError) as inner:
            _locate(child, child_kind, child_place, inner)
    choices = [
        choice for option in _options(kind) if typing.get_origin(option) is typing.Literal for choice in option.__args__
    ]
    if choices:
        _fail(place, f"{value!r} is not one of {', '.join(choices)}")
    if place.endswith(".window"):
        _fail(place, f"{value!r} is not a number above 0 followed by s, m, h or d")
    if "A-Za-z0-9_-" in str(error):
        _fail(place, "a name is made of letters, digits, _ and -")
    if place.endswith(".reason") and isinstance(value, str):
        _fail(place, "must not be blank")
    problem = str(error).replace("Object missing required field", "missing the key")
    _fail(place, problem[0].lower() + problem[1:])


def _options(kind: Any) -> Iterator[Any]:
    origin = typing.get_origin(kind)
    if origin is typing.Annotated:
        yield from _options(kind.__origin__)
    elif origin in (typing.Union, type(int | str)):
        for option in kind.__args__:
            yield from _options(option)
    else:
        yield kind


def _children(value: Any, kind: Any, place: str) -> Iterator[tuple[Any, Any, str]]:
    for option in _options(kind):
        origin = typing.get_origin(option)
        if origin is list and isinstance(value, list):
            for index, item in enumerate(value):
                name = f" ({item['id']})" if isinstance(item, dict) and isinstance(item.get("id"), str) else ""
                yield item, option.__args__[0], f"{place}[{index}]{name}"
        elif origin is dict and isinstance(value, dict):
            yield from ((item, option.__args__[1], f"{place}.{key}") for key, item in value.items())
        elif origin is None and isinstance(value, dict) and hasattr(option, "__struct_fields__"):
            kinds = {field.encode_name: field.type for field in msgspec.structs.fields(option)}
            for key, item in value.items():
                if key not in kinds:
                    _fail(place, f"unknown key {key!r}{_meant(key, list(kinds))}")
                yield item, kinds[key], f"{place}.{key}"


def _meant(key: str, keys: list[str]) -> str:
    """People take such advice without a second look, so a key that lets more through is never offered."""
    if nearest(key, keys, cutoff=0.5) in ("", *_LOOSENING_KEYS):
        return "; see docs/policy.md for the keys"
    return did_you_mean(key, keys)


def did_you_mean(word: str, choices: list[str]) -> str:
    return f"; did you mean {nearest(word, choices)!r}?" if choices else ""


def nearest(word: str, choices: list[str], cutoff: float = 0) -> str:
    import difflib

    return "".join(difflib.get_close_matches(word, choices, n=1, cutoff=cutoff))


def _problems(policy: Policy) -> Iterator[tuple[str, str]]:
    """What the types alone cannot say."""
    taken = {"default"}
    for index, rule in enumerate(policy.rules):
        place = f"rules[{index}] ({rule.id})"
        if rule.id in taken:
            yield f"{place}.id", "is reserved" if rule.id == "default" else "is a duplicate of an earlier rule's"
        taken.add(rule.id)
        yield from ((f"{place}.{key}", problem) for key, problem in _rule_problems(rule, policy))
    yield from _unknown_names(policy)
    patterns = policy.secrets.patterns
    for name, pattern in patterns.items() if isinstance(patterns, dict) else enumerate(patterns):
        yield from _regex_problems(pattern, f"secrets.patterns.{name}")
    if any(value.startswith("*@") for value in policy.secrets.allow):
        yield "secrets.allow", "takes whole values, and no globs"
    if policy.judge and policy.judge.enabled and not (policy.judge.url and policy.judge.model):
        yield "judge", "needs both `url` and `model`"


def _unknown_names(policy: Policy) -> Iterator[tuple[str, str]]:
    """A test of a mark or a set that nothing brings is a typo, which would switch its rule off."""
    brought = Brought(policy)
    for index, rule in enumerate(policy.rules):
        if not rule.untrusted:  # its file's `taints` and `remembers` do not count yet
            for problem in brought.unknown(rule.match.marks, rule.match.sets):
                yield f"rules[{index}] ({rule.id}).match", problem


class Brought:
    """The marks and the sets that a policy's rules bring."""

    def __init__(self, policy: Policy) -> None:
        self._marks = {UNTRUSTED_MARK, *(mark for rule in policy.rules for mark in mark_names(rule.taints))}
        self._sets = {SAID, *(name for rule in policy.rules for name in rule.remembers)}

    def unknown(self, marks: Iterable[str], sets: Iterable[str]) -> Iterator[str]:
        for names, known, verb in ((marks, self._marks, "taints"), (sets, self._sets, "remembers")):
            for name in names:
                if name not in known:
                    yield f"no rule's `{verb}` names {name!r}{did_you_mean(name, sorted(known))}"


def _rule_problems(rule: Rule, policy: Policy) -> Iterator[tuple[str, str]]:
    match = rule.match
    if rule.disposition in ("deny", "warn"):
        for key in _RUNNING_ONLY:
            if getattr(rule, key):
                yield key, f"means nothing on a {rule.disposition} rule, which lets no call through"
    if rule.lifts or rule.untrusted:
        beside = "lifts" if rule.lifts else "untrusted"
        for key in (*_RUNNING_ONLY, "effect", "hide", "person"):
            if getattr(rule, key):
                yield key, f"means nothing beside `{beside}`, which changes only a verdict"
    if rule.unmask and not policy.secrets.personal:
        yield "unmask", "needs `secrets.personal`, since only personal data is ever unmasked"
    if nested := next((name for name in rule.unmask if "." in name), None):
        yield "unmask", f"{nested!r} is a path, and only a whole argument or an item of it can be unmasked"
    if rule.lifts and (rule.disposition != "allow" or rule.untrusted):
        yield "lifts", "needs the disposition allow, and a rule that is not `untrusted`"
    if rule.hide and (match.reads_call or match.tainted is not None):
        yield "hide", "hides whole tools, so the rule may match only on server, tool, agent and effect"
    for name in listed(rule.charges):
        if name not in policy.budgets:
            advice = did_you_mean(name, list(policy.budgets)) or "; add it there"
            yield "charges", f"{name!r} is not in `budgets`{advice}"
    yield from _host_problems(match.host, "match.host")
    yield from _sql_name_problems(listed(match.table), "match.table")
    yield from _sql_name_problems(listed(match.column), "match.column")
    for name, constraint in match.args.items():
        yield from _constraint_problems(constraint, f"match.args.{name}")
        if sum(level.seen is not UNSET for level in constraint.levels()) > 1:
            yield f"match.args.{name}", "may have one `seen`; put the other in a rule of its own"
    for name, given in rule.remembers.items():
        if name == SAID:
            yield "remembers", f"only the person adds to `{SAID}`"
        for template in listed(given):
            if not templates.roots(template):
                yield f"remembers.{name}", f"{template!r} is no template, such as $args.id or $result[*].id"
        yield from ((f"remembers.{name}", problem) for problem in templates.problems({name: given}, ("args", "result")))
    if rule.capture:
        yield from _regex_problems(rule.capture.absent, "capture.absent")
        for problem in templates.problems(rule.capture.args_from, ("args",)):
            yield "capture.args_from", problem
    roots = ("args", "result", "capture") if rule.capture else ("args", "result")
    for step in listed(rule.inverse):
        if not rule.capture and (step.expect is not None or step.when_absent):
            yield "inverse", "`expect` and `when_absent` need a `capture`"
        expect = {} if step.expect == templates.ABSENT else {"expect": step.expect}
        for arguments in (step.args, expect, step.when_absent.args if step.when_absent else {}):
            yield from (("inverse", problem) for problem in templates.problems(arguments, roots))


def _constraint_problems(constraint: Constraint, place: str) -> Iterator[tuple[str, str]]:
    if constraint == Constraint():
        yield place, "an empty constraint tests nothing"
    for limit in (constraint.lte, constraint.gte):
        if limit != limit:
            yield place, "NaN is no limit"
    if constraint.regex is not UNSET:
        yield from _regex_problems(constraint.regex, f"{place}.regex")
    if constraint.host is not UNSET:
        yield from _host_problems(constraint.host, f"{place}.host")
    if constraint.not_ is not UNSET:
        yield from _constraint_problems(constraint.not_, f"{place}.not")


def _host_problems(globs: Any, place: str) -> Iterator[tuple[str, str]]:
    for glob in listed(globs):
        if not glob or re.search(r"[/@\s]|^[^:]*+:[^:]*+$|\]:\d++$", glob):
            yield place, f"{glob!r} must be a host alone, such as *.example.com, with no scheme, user, port or path"
        elif glob.startswith("."):
            yield place, f"no host starts with a dot; for the hosts below {glob[1:]}, write *{glob}"
        elif glob.startswith("!") or "," in glob:
            yield place, f"{glob!r} is no host; give several as a list, and an exception as a rule of its own"


def _sql_name_problems(globs: list[str], place: str) -> Iterator[tuple[str, str]]:
    for glob in globs:
        if re.search(r"[\"`,]", glob) or any(not part or part != part.strip() for part in glob.lstrip("!").split(".")):
            yield place, f"{glob!r} must be one name without quotes, such as users or users.ssn; give several as a list"
    if globs and all(glob.startswith("!") for glob in globs):
        yield place, "has only exceptions, so it names nothing; add the glob that they are exceptions to"


def _regex_problems(pattern: str, place: str) -> Iterator[tuple[str, str]]:
    try:
        compile_regex(pattern)
    except ValueError as error:
        yield place, f"not an RE2 pattern: {error}"
