"""How a script's commands are connected: its outline, parsed by tree-sitter-bash."""

import functools

import msgspec
import tree_sitter
import tree_sitter_bash

from wardn.guards.shell.limits import MAX_DEPTH
from wardn.guards.shell.syntax.tokens import COMMAND, Script

MAX_OUTLINE = 2_000
"""tree-sitter needs quadratic time for long pipelines and for some errors, so longer outlines are read flat."""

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


def parse(script: Script) -> Shape | None:
    """None if the script is not valid bash, or too long or deep to parse."""
    return _parse_outline(" ".join(script.outline)) if len(script.outline) <= MAX_OUTLINE else None


def flatten(script: Script) -> Shape:
    """The script as one pipeline after another, so that an invalid one still shows what it may run."""
    pipelines: list[list[Shape]] = []
    for position, command in script.commands.items():
        if not pipelines or script.outline[position - 1] not in ("|", "|&"):
            pipelines.append([])
        pipelines[-1].append(Shape("command" if command.runs else "words", position))
    return Shape("sequence", -1, tuple(Shape("pipeline", -1, tuple(stages)) for stages in pipelines))


# Outlines repeat: a handful such as `_` and `_ | _` cover most command lines.
@functools.lru_cache(maxsize=256)
def _parse_outline(outline: str) -> Shape | None:
    # `_` is a special variable to the grammar, and any one letter will do in its place.
    root = tree_sitter.Parser(_BASH).parse(outline.replace(COMMAND, "x").encode() + b"\n").root_node
    try:
        shape = None if root.has_error else _shape(root, outline, 0)
    except _Malformed:
        return None
    return shape.children[0] if shape and len(shape.children) == 1 else shape


def _shape(node: tree_sitter.Node, outline: str, depth: int) -> Shape:
    if depth > MAX_DEPTH // 2:
        raise _Malformed
    position = outline.count(" ", 0, node.end_byte)
    if node.type == "command" or not node.child_count:
        if outline[node.start_byte : node.end_byte].strip() not in (COMMAND, ""):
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


def _list_members(node: tree_sitter.Node, outline: str, depth: int) -> tuple[Shape, ...]:
    members = []
    while node.type == "list":
        node, joiner, right = node.children
        members.append(msgspec.structs.replace(_shape(right, outline, depth + 1), joiner=joiner.type))
    members.append(_shape(node, outline, depth + 1))
    return tuple(reversed(members))
