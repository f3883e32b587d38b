"""Saving the state of the core and of the review queue as JSON, and restoring it.

That state is a graph: waiting calls share meters, and lanes and calls refer to each other. So each container and
object is one numbered node, `[KIND, PART...]`, and `[NUMBER]` refers to a node. Loading builds only wardn's own classes
of data, and calls no constructor but a Struct's.
"""

import base64
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

import msgspec

from wardn.base.errors import WardnError
from wardn.core.sets import Sets

Graph = list[list[Any]]

_FOLDERS = ("wardn.core.", "wardn.policy.", "wardn.guards.repeats", "wardn.review.", "wardn.fleet.")
_PLAIN = (type(None), bool, int, float, str)
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}
_FACTORIES = {**_COLLECTIONS, **_MAPPINGS, "int": int}

# Attributes that follow from the policy or belong to one process. A root keeps its own, and a case has no tasks.
_LOCAL = {
    "SharedMachine": {"rules"},
    "Decider": {"book"},
    "Budgets": {"claim", "_policy", "_budgets"},
    "OpenCases": {"_run", "_activity", "_judges"},
}


def save(*roots: object) -> Graph:
    """The roots are the first nodes. Raises TypeError for a value that is not data."""
    graph: Graph = []
    numbers: dict[int, tuple[int, object]] = {}  # the object is kept, so that no other gets its id
    unfilled: list[tuple[list[Any], object]] = []  # every circle passes through an object, so these are filled last

    def refer(value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if id(value) not in numbers:
            numbers[id(value)] = len(graph), value
            node: list[Any] = []
            graph.append(node)
            node += parts(value, kind, node)
        return [numbers[id(value)][0]]

    def pairs(mapping: Any) -> list[Any]:
        return [refer(part) for pair in mapping.items() for part in pair]

    def parts(value: Any, kind: type, node: list[Any]) -> list[Any]:
        if kind in _MAPPINGS.values():
            return [kind.__name__, *pairs(value)]
        if kind in _COLLECTIONS.values():
            return [kind.__name__, *map(refer, value)]
        if kind is defaultdict:
            factory = value.default_factory
            return [
                "defaultdict",
                factory.__name__ if factory in _FACTORIES.values() else _name(factory),
                *pairs(value),
            ]
        if kind is deque:
            return ["deque", value.maxlen, *map(refer, value)]
        if kind is bytes:
            return ["bytes", base64.b64encode(value).decode()]
        if kind is Sets:  # millions of hashes, which it can join
            return ["sets", *map(refer, value.additions())]
        if isinstance(value, msgspec.Struct):
            fields = msgspec.structs.asdict(value).items()
            return [_name(kind), *pairs({name: each for name, each in fields if each is not msgspec.UNSET})]
        if isinstance(value, tuple):
            return [_name(kind), *pairs(value._asdict())]  # type: ignore[attr-defined]
        unfilled.append((node, value))
        return [_name(kind)]

    for root in roots:
        refer(root)
    for node, value in unfilled:
        local = _LOCAL.get(type(value).__name__, ())
        node += pairs(
            {name: [] if name == "tasks" else each for name, each in vars(value).items() if name not in local}
        )
    return graph


def load(graph: Graph, *roots: object) -> None:
    """Give these objects the state that was saved from their like."""
    made: dict[int, Any] = dict(enumerate(roots))
    unfilled = [(root, graph[number][1:]) for number, root in made.items()]

    def value_of(part: Any) -> Any:
        if type(part) is not list:
            return sys.intern(part) if type(part) is str and len(part) < 20 else part  # stages are compared with `is`
        if part[0] not in made:
            made[part[0]] = make(*graph[part[0]])
        return made[part[0]]

    def pairs(parts: Any) -> dict[Any, Any]:
        return dict(zip(map(value_of, parts[::2]), map(value_of, parts[1::2]), strict=True))

    def make(name: str, *parts: Any) -> Any:
        if name in _MAPPINGS:
            return _MAPPINGS[name](pairs(parts))
        if name in _COLLECTIONS:
            return _COLLECTIONS[name](map(value_of, parts))
        if name == "defaultdict":
            return defaultdict(_FACTORIES.get(parts[0]) or _class(parts[0]), pairs(parts[1:]))
        if name == "deque":
            return deque(map(value_of, parts[1:]), parts[0])
        if name == "bytes":
            return base64.b64decode(parts[0])
        if name == "sets":
            return Sets(map(value_of, parts))
        kind = _class(name)
        if issubclass(kind, msgspec.Struct | tuple):
            return kind(**pairs(parts))
        unfilled.append((blank := object.__new__(kind), list(parts)))
        return blank

    for blank, parts in unfilled:
        vars(blank).update(pairs(parts))


def _name(kind: type) -> str:
    if not kind.__module__.startswith(_FOLDERS):
        raise TypeError(f"a checkpoint cannot hold a {kind.__module__}.{kind.__name__}")
    return f"{kind.__module__}:{kind.__name__}"


def _class(name: str) -> Any:
    module, _, own_name = name.partition(":")
    kind = getattr(sys.modules.get(module), own_name, None)
    if not (isinstance(kind, type) and kind.__module__.startswith(_FOLDERS)):
        raise WardnError(f"the run's checkpoint holds a {name}, which this wardn does not know")
    return kind
