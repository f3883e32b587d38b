"""How a script's commands are connected: its outline, parsed by tree-sitter-bash."""

import bisect
import functools
import re

import msgspec
import tree_sitter
import tree_sitter_bash

from wardn.guards.shell.limits import MAX_DEPTH, TOO_DEEP, Budget, OverLimit
from wardn.guards.shell.syntax.tokens import COMMAND, Script

_BASH = tree_sitter.Language(tree_sitter_bash.language())
_KINDS = {
    "program": "sequence",
    "compound_statement": "sequence",
    "pipeline": "pipeline",
    "subshell": "subshell",
    "for_statement": "for",
    "while_statement": "loop",
    "do_group": "sequence",
    "function_definition": "function",
}


class Shape(msgspec.Struct, frozen=True):
    kind: str
    """command, words, sequence, list, pipeline, subshell, branch, loop, for, function or background."""
    position: int
    """Where its last token is in the outline."""
    children: tuple["Shape", ...] = ()
    joiner: str = ""
    """The `&&` or `||` before it, in a list."""


class _Malformed(Exception):
    pass


def parse(script: Script, budget: Budget) -> Shape | None:
    """None if the script is not valid bash."""
    # tree-sitter needs quadratic time for a long pipeline that ends in an error.
    budget.spend((script.outline.count("|") + script.outline.count("|&")) ** 2 // 100)
    outline = " ".join(script.outline)
    return _parse_short(outline) if len(outline) < 256 else _parse_outline(outline)


def flatten(script: Script) -> Shape:
    """The script as pipelines that may each run, so that an invalid one still shows its commands and their folders."""
    pipelines: list[list[Shape]] = []
    for position, command in script.commands.items():
        if not pipelines or script.outline[position - 1] not in ("|", "|&"):
            pipelines.append([])
        pipelines[-1].append(Shape("command" if command.runs else "words", position))
    parts = (Shape("pipeline", -1, tuple(stages)) if len(stages) > 1 else stages[0] for stages in pipelines)
    return Shape("branch", -1, tuple(parts))


class _Outline:
    def __init__(self, text: str) -> None:
        self.text = text
        self.spaces = [space.start() for space in re.finditer(" ", text)]


def _parse_outline(outline: str) -> Shape | None:
    # `_` is a special variable to the grammar, and any one letter will do in its place.
    root = tree_sitter.Parser(_BASH).parse(outline.replace(COMMAND, "x").encode() + b"\n").root_node
    try:
        shape = None if root.has_error else _shape(root, _Outline(outline), 0)
    except _Malformed:
        return None
    return shape.children[0] if shape and len(shape.children) == 1 else shape


_parse_short = functools.lru_cache(256)(_parse_outline)  # a few, such as `_` and `_ | _`, cover most command lines


def _shape(node: tree_sitter.Node, outline: _Outline, depth: int) -> Shape:
    if depth > 2 * MAX_DEPTH:  # a loop or a function takes two levels of the tree
        raise OverLimit(TOO_DEEP)
    position = bisect.bisect_left(outline.spaces, node.end_byte)
    if node.type == "command" or not node.child_count:
        if outline.text[node.start_byte : node.end_byte].strip() not in (COMMAND, ""):
            raise _Malformed
        if node.type == "program":
            return Shape("sequence", -1)
        return Shape("command" if node.type == "command" else "words", position)
    if node.type == "list":
        return Shape("list", -1, _list_members(node, outline, depth))
    children: list[Shape] = []
    for child in node.children:
        if child.is_named:
            children.append(_shape(child, outline, depth + 1))
        elif child.type == "&" and children:
            children[-1] = Shape("background", -1, (children[-1],))
    # Only a node that ends with its own closing token owns the redirections after that token.
    closes = node.children[-1].type in ("done", "fi", "esac", "}", ")") and node.type != "case_item"
    kind = _KINDS.get(node.type, "branch")
    if kind in ("for", "loop"):
        body = children.pop()
        return Shape(kind, body.position, (*children, *body.children))
    return Shape(kind, position if closes else -1, tuple(children))


def _list_members(node: tree_sitter.Node, outline: _Outline, depth: int) -> tuple[Shape, ...]:
    members = []
    while node.type == "list":
        node, joiner, right = node.children
        members.append(msgspec.structs.replace(_shape(right, outline, depth + 1), joiner=joiner.type))
    members.append(_shape(node, outline, depth + 1))
    return tuple(reversed(members))
