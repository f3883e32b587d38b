"""Drafting the tightest policy that allows the calls which a run let through."""

import itertools
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from wardn.audit.calls import Ledger
from wardn.audit.v1.masking import masked_batches
from wardn.base.jsontext import dumps, loads
from wardn.core.recorded import RecordedCall
from wardn.core.records import Attempt, Reload, Result
from wardn.guards import placeholders
from wardn.policy import paths
from wardn.policy.argument_names import FOLDER_ARGUMENTS, WORD_ARGUMENTS
from wardn.policy.authoring.drafts import RECIPE_KEYS, denying_all_but, preset_recipe
from wardn.policy.layers import Document
from wardn.policy.patterns import escape_glob
from wardn.policy.rulebook import Rulebook
from wardn.policy.rulings import SEVERITY
from wardn.policy.validation import parse_policy

MAX_VALUES = 50  # of one argument; past this, a range or a folder stands for them
MAX_VALUE_BYTES = 256
KEPT_KEYS = ("secrets", "shell_tools", "sql_tools")  # or the draft would mask less and classify less than the run did
SHELL_EXTRAS = (*WORD_ARGUMENTS, *FOLDER_ARGUMENTS, "env")  # each changes what a command line does

_PLACEHOLDER = re.compile(placeholders.PATTERN.replace("(", "(?:"))
_SECRET = r"[\w./+=:@~-]+"  # any token, but nothing that a shell would act on


class _Values:
    """The values that one argument has had, summed up in three ways. Each way becomes None once it no longer fits.

    The constraint is the tightest that is left: the values themselves, their range, or the folder that holds them all.
    """

    def __init__(self, name: str, exact: bool) -> None:
        self._exact = exact
        self._seen: dict[bytes, None] | None = {}
        self._range: tuple[float, ...] | None = ()
        self._folder: str | None = "" if paths.is_path_name(name) else None

    def add(self, value: Any) -> None:
        if self._seen is not None:
            self._seen[text := dumps(value, sort=True)] = None
            too_much = len(text) > MAX_VALUE_BYTES or len(self._seen) > MAX_VALUES
            if not self._exact and (too_much or placeholders.holds_placeholder(value)):
                self._seen = None
        if self._range is not None:
            ends = (*self._range, value)
            self._range = (min(ends), max(ends)) if type(value) in (int, float) else None
        for path in (value or [None]) if isinstance(value, list) else [value]:
            if self._folder is not None:
                self._folder = _shared_folder(self._folder, path)

    def constraint(self) -> Document:
        if self._seen is not None:
            values = [loads(text) for text in self._seen]
            return {"equals": values[0]} if len(values) == 1 else {"in": values}
        if self._range:
            return {"gte": self._range[0], "lte": self._range[1]}
        return {"path_prefix": self._folder} if self._folder else {"exists": True}


def _shared_folder(folder: str, path: Any) -> str | None:
    if not isinstance(path, str) or paths.is_url(path) or placeholders.holds_placeholder(path):
        return None
    path = paths.normalise(path)
    if not path or path.startswith(("..", "~")) or (folder and folder.startswith("/") != path.startswith("/")):
        return None
    return posixpath.commonpath([folder or path, path]) or "."


class _Group:
    """The calls to one tool that have the same argument names. They become one rule."""

    def __init__(
        self, first: Attempt, recipe: Document, shell_argument: str | None, command: str, sql_argument: str | None
    ) -> None:
        self.first = first
        self.recipe = recipe
        self.shell_argument = shell_argument
        self.command = command  # a pattern, if the command or the SQL holds a secret
        self.code_argument = sql_argument or shell_argument
        self.agents: set[str] = set()
        self.unmasked: set[str] = set()
        self.effects: Counter[str] = Counter()
        self.values = {name: _Values(name, name in (shell_argument, sql_argument)) for name in first.args}

    def add(self, attempt: Attempt) -> None:
        self.agents.add(attempt.agent)
        self.unmasked.update(attempt.unmasked)
        # The draft declares no effect for a shell tool, so only what the classifier found to be a read stays one.
        unsure = self.shell_argument and attempt.effect_source != "shell"
        self.effects["unknown" if unsure else attempt.effect] += 1
        for name, value in attempt.args.items():
            self.values[name].add(value)

    @property
    def effect(self) -> str | None:
        if self.shell_argument:
            return None
        worst = max(self.effects, key=SEVERITY.__getitem__)
        return "write" if worst == "unknown" else worst

    @property
    def writes(self) -> int:
        return self.effects.total() - (self.effects["read"] if self.effect in (None, "read") else 0)

    def rule(self, name: str, all_arguments: set[str]) -> Document:
        unseen = all_arguments.union(SHELL_EXTRAS if self.shell_argument else ())
        args: Document = {key: {"exists": False} for key in sorted(unseen)}
        args |= {key: values.constraint() for key, values in self.values.items()}
        if self.command and self.code_argument:
            args[self.code_argument] = {"regex": self.command}
        match: Document = {"server": self.first.server, "tool": escape_glob(self.first.tool)}
        if any(self.agents):
            match["agent"] = sorted(map(escape_glob, self.agents))
        if args:
            match["args"] = args
        count = self.effects.total()
        rule = {"id": name, "match": match, "effect": self.effect, "disposition": "allow"}
        rule |= {"reason": f"the observed run made {count} such call(s)", "bound": {"max_calls": count}}
        kept = self.recipe | {"unmask": sorted(self.unmasked) or None}
        return {key: value for key, value in (rule | kept).items() if value is not None}


def draft_from_ledger(ledger: Ledger) -> Document:
    document = ledger.header.policy or denying_all_but([])
    book, recipes = _in_force(document, ledger.header.vars)
    groups: dict[tuple[str, str], dict[tuple[frozenset[str], str], _Group]] = {}
    for item in _let_through(ledger):
        if isinstance(item, Reload):
            document = item.policy
            book, recipes = _in_force(document, item.vars)
        else:
            attempt = item.attempt
            # To a rule, a dot in a name is a step inward, so such an argument cannot be tested.
            attempt.args = {name: value for name, value in attempt.args.items() if "." not in name}
            shell_argument, sql = book.code_arguments(attempt.server, attempt.tool)
            code = attempt.args.get(sql.argument if sql else shell_argument or "")
            names, command = frozenset(attempt.args), _command_pattern(code)
            shapes = groups.setdefault((attempt.server, attempt.tool), {})
            if (names, command) not in shapes:
                writes = attempt.effect != "read" and not attempt.hosted
                recipe = recipes.get(attempt.matched_rule) or (preset_recipe(attempt.tool, names) if writes else {})
                shapes[names, command] = _Group(attempt, recipe, shell_argument, command, sql.argument if sql else None)
            shapes[names, command].add(attempt)
    rules: list[Document] = []
    for (server, tool), shapes in groups.items():
        arguments = {name for names, _ in shapes for name in names}
        for number, group in enumerate(shapes.values(), 1):
            rules.append(group.rule(f"{server}-{tool}" + (f"-{number}" if number > 1 else ""), arguments))
    every = [group for shapes in groups.values() for group in shapes.values()]
    budget = {"max_calls": sum(g.effects.total() for g in every), "max_writes": sum(g.writes for g in every)}
    if not document.get("secrets", {}).get("personal"):  # an edit has ended its masking
        for rule in rules:
            rule.pop("unmask", None)
    return denying_all_but(rules, budget=budget, **{key: document[key] for key in KEPT_KEYS if key in document})


def _let_through(ledger: Ledger) -> Iterator[RecordedCall | Reload]:
    """The calls that ran, and the reloads between them. One that the person was asked about needs a result."""
    asked: dict[int, RecordedCall] = {}
    for item in itertools.chain.from_iterable(masked_batches(ledger)):
        if isinstance(item, RecordedCall) and item.asked:
            asked[item.attempt.seq] = item
        elif isinstance(item, Result) and item.seq in asked:
            yield asked.pop(item.seq)
        elif isinstance(item, Reload) or (isinstance(item, RecordedCall) and item.committed):
            yield item


def _in_force(document: Document, values: dict[str, str]) -> tuple[Rulebook, dict[str, Document]]:
    """A recorded policy, and each of its rules' recipes. The draft has no variables, so they are filled in."""
    policy = parse_policy(document, values)
    rules = msgspec.to_builtins(policy.rules) if policy.vars else document["rules"]
    return Rulebook(policy), {rule["id"]: {key: rule[key] for key in RECIPE_KEYS if rule.get(key)} for rule in rules}


def _command_pattern(command: Any) -> str:
    parts = _PLACEHOLDER.split(command) if isinstance(command, str) else []
    return "^" + _SECRET.join(map(_literal, parts)) + "$" if len(parts) > 1 else ""


def _literal(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
