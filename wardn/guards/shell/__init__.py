"""What a shell command would do, worked out from its text alone."""

import tree_sitter
import tree_sitter_bash

from wardn.guards.shell.model import DESTRUCTIVE, READ, UNKNOWN, Classification, SimpleCommand, gravest

__all__ = ["Classification", "SimpleCommand", "classify_command"]
_BASH = tree_sitter.Language(tree_sitter_bash.language())


def classify_command(command: str) -> Classification:
    """Classify a command line as read, write, unknown or destructive."""
    found = []
    stack = [tree_sitter.Parser(_BASH).parse(command.encode(errors="replace")).root_node]
    while stack:
        node = stack.pop()
        stack += reversed(node.children)
        if node.type == "command":
            words = [(child.text or b"").decode().strip("'\"") for child in node.children]
            effect = UNKNOWN
            if words[0] in ("ls", "cat", "echo", "grep") or words[:2] == ["git", "status"]:
                effect = UNKNOWN if ">" in command else READ
            if words[0] == "rm" or words[:3] == ["git", "reset", "--hard"]:
                effect = DESTRUCTIVE
            paths = tuple(word for word in words[1:] if not word.startswith("-"))
            found.append(SimpleCommand(" ".join(words), (), effect, paths, () if effect == READ else paths, False))
    found = found or [SimpleCommand(command, (), UNKNOWN, (), (), True)]
    return Classification(gravest(each.effect for each in found), (), tuple(found))
