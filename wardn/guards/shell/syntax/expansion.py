"""From a word as written to the arguments that a program receives, as far as the text decides them."""

import re
from collections.abc import Callable, Iterator

from wardn.guards.shell.limits import Budget
from wardn.guards.shell.syntax.tokens import BARE, QUOTED, RANGE, Part
from wardn.guards.shell.words import DOWNLOAD, Glob, RuntimeWord, is_downloaded, runtime_word

LONG_RANGE = 256
"""A range of more numbers than this, as in `{1..100000}`, stands as one word that is known only at run time."""
_WILDCARD = re.compile(r"[*?]|\[.")
_RANGE = r"(-?\d{1,9}|[A-Za-z])\.\.(-?\d{1,9}|[A-Za-z])(\.\.-?\d++)?"

Evaluate = Callable[[Part], str]
"""Gives the value of an expansion: an `RuntimeWord` word if it is not known."""


def expand(parts: list[Part], evaluate: Evaluate, budget: Budget) -> list[str]:
    """Expand braces and known values, and split the result into words."""
    if len(parts) == 1 and parts[0].kind == BARE and "{" not in (text := parts[0].text):
        return [Glob(text) if _WILDCARD.search(text) else text]
    values = {id(part): evaluate(part) for part in parts if part.kind > QUOTED}
    variants = _brace_variants(parts, values, budget)
    return [_word(field, budget) for variant in variants for field in _fields(variant, values, budget)]


def expand_whole(parts: list[Part], evaluate: Evaluate, budget: Budget) -> str:
    """Expand an assigned value or a here-document, which is neither split nor matched against files."""
    pieces = [(part.text if part.kind <= QUOTED else evaluate(part), True) for part in parts]
    budget.spend(
        len(pieces), sum(len(value) for (value, _), part in zip(pieces, parts, strict=True) if part.kind > QUOTED)
    )
    return _word(pieces, budget)


def _fields(parts: list[Part], values: dict[int, str], budget: Budget) -> Iterator[list[tuple[str, bool]]]:
    field: list[tuple[str, bool]] = []
    for part in parts:
        if part.kind <= QUOTED:
            field.append((part.text, part.kind == QUOTED))
            continue
        value = values[id(part)]
        budget.spend(1, len(value))
        if part.quoted or isinstance(value, RuntimeWord):
            field.append((value, part.quoted))
            continue
        for index, piece in enumerate(re.split(r"[ \t\n]++", value)):
            budget.spend(1)
            if index and field:
                yield field
                field = []
            if piece:
                field.append((piece, False))
    if field:
        yield field


def _word(pieces: list[tuple[str, bool]], budget: Budget) -> str:
    text = "".join([value for value, _ in pieces])
    unknown = [(value, quoted) for value, quoted in pieces if isinstance(value, RuntimeWord)]
    globs = any(not quoted and _WILDCARD.search(value + "]") for value, quoted in pieces if type(value) is str)
    if not unknown:
        return Glob(text) if globs and _WILDCARD.search(text) else text
    first = next(index for index, (value, _) in enumerate(pieces) if isinstance(value, RuntimeWord))
    like = [""]
    for value, _ in pieces:
        patterns = value.like if isinstance(value, RuntimeWord) else (value,)
        budget.spend(len(like) * len(patterns) // 4, sum(map(len, like)) * len(patterns))
        like = [start + pattern for start in like for pattern in patterns]
    source = unknown[0][0].source if text == unknown[0][0] else None
    lead = "".join([value for value, _ in pieces[:first]]) + unknown[0][0].lead
    # If the expansions in front turn out empty, the word starts with whatever follows them.
    known = "".join([value.lead if isinstance(value, RuntimeWord) else value for value, _ in pieces])
    return runtime_word(
        text,
        lead=lead or ("-" if known.startswith("-") else ""),
        splits=any(value.splits or not (quoted or value.like) for value, quoted in unknown),
        many=globs or any(value.many or not quoted for value, quoted in unknown),
        like=tuple(like),
        source=source or (DOWNLOAD if any(is_downloaded(value) for value, _ in unknown) else None),
    )


def _brace_variants(parts: list[Part], values: dict[int, str], budget: Budget) -> list[list[Part]]:
    """The words that `{a,b}` and `{1..3}` stand for. Adds the value of each long range to `values`."""
    bare = "".join([part.text for part in parts if part.kind == BARE])
    if "{" not in bare or not ("," in bare or ".." in bare):
        return [parts]
    atoms: list[Part] = []
    for part in parts:
        atoms += [Part(BARE, text) for text in re.split(r"([{,}])", part.text) if text] if part.kind == BARE else [part]
    done, pending = [], [atoms]
    while pending:
        atoms = pending.pop()
        budget.spend(1 + len(atoms) // 4, sum(len(atom.text) for atom in atoms))
        group = _first_group(atoms)
        if group is None:
            done.append(atoms)
            continue
        start, end, choices = group
        if choices[0] and choices[0][0].kind == RANGE:
            values[id(choices[0][0])] = runtime_word(choices[0][0].text, many=True)
        budget.spend(len(atoms) * len(choices) // 4)
        pending += [atoms[:start] + choice + atoms[end + 1 :] for choice in reversed(choices)]
    return done


def _first_group(atoms: list[Part]) -> tuple[int, int, list[list[Part]]] | None:
    opened: list[list[int]] = []  # for each open brace, its position and those of its commas
    first: tuple[list[int], list[list[Part]]] | None = None
    for index, atom in enumerate(atoms):
        if atom.kind != BARE:
            continue
        if atom.text == "{":
            opened.append([index])
        elif atom.text == "," and opened:
            opened[-1].append(index)
        elif atom.text == "}" and opened:
            marks = [*opened.pop(), index]
            if first is None or marks[0] < first[0][0]:
                steps = _range(atoms[index - 1]) if marks == [index - 2, index] else []
                first = (marks, steps) if steps or len(marks) > 2 else first
    if first is None:
        return None
    marks, steps = first
    return marks[0], marks[-1], steps or [atoms[marks[i] + 1 : marks[i + 1]] for i in range(len(marks) - 1)]


def _range(atom: Part) -> list[list[Part]]:
    match = re.fullmatch(_RANGE, atom.text) if atom.kind == BARE else None
    if match is None or match[1].isalpha() != match[2].isalpha():
        return []
    letters = match[1].isalpha()
    first, last = (ord(end) if letters else int(end) for end in match.group(1, 2))
    stride = (abs(int(match[3][2:12])) if match[3] else 1) or 1
    steps = range(first, last + 1, stride) if first <= last else range(first, last - 1, -stride)
    if len(steps) > LONG_RANGE:
        return [[Part(RANGE, f"{{{atom.text}}}", quoted=True)]]
    width = max((len(end) for end in match.group(1, 2) if end.startswith("0")), default=0)
    return [[Part(QUOTED, chr(step) if letters else str(step).zfill(width))] for step in steps]
