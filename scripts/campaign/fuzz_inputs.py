"""How the fuzzer's bytes are changed, and turned into what a target takes."""

import contextlib
import json
import random
from pathlib import Path

import atheris

from wardn.base.errors import WardnError
from wardn.base.jsontext import loads, too_deep

FILE = Path("input")
ODD_VALUES = [None, True, -1, 0, 1.5, 10**30, "", "\ud83d", "$", "${A}", "*", "../x", "a\0b", [], [[]], {}, {"": {}}]
KEY = "ghp_" + "k9Xw2Lq8Zt4Vb7Nc1Rm5Yh3Df6Gs0JpAeUio"


def mutate(data, most, seed):
    """Half the time, change one value inside the JSON, so that inputs get past the parser to what lies behind it."""
    rng = random.Random(seed)
    with contextlib.suppress(ValueError, RecursionError, IndexError):
        if rng.random() < 0.5:
            lines = [json.loads(line) for line in data.split(b"\n") if line]
            slots, stack = [], [lines]
            while stack:
                item = stack.pop()
                keys = list(item) if isinstance(item, dict) else range(len(item)) if isinstance(item, list) else ()
                slots += [(item, key) for key in keys]
                stack += [item[key] for key in keys]
            (parent, key), (other, other_key) = rng.choice(slots), rng.choice(slots)
            parent[key] = json.loads(json.dumps(rng.choice([rng.choice(ODD_VALUES), other[other_key], [parent[key]]])))
            if rng.random() < 0.2:
                del parent[key]
            return b"\n".join(json.dumps(line).encode() for line in lines)[:most]
    return atheris.Mutate(data, most)


def text(data):
    return data.decode(errors="surrogateescape")


def as_object(data):
    with contextlib.suppress(ValueError):
        if isinstance(value := loads(data), dict) and not too_deep(value):
            return value
    raise WardnError("no object")


def read_into(restorer, reader):
    from wardn.core.recorded import grouped

    for items in grouped(reader.batches(), "ledger"):
        restorer.feed(items)
