"""What a shell command would do, worked out from its text, and from what the caller says that the disk holds.

`syntax/` cuts the text into commands, `walk` follows their structure, `unwrap` sees through wrappers, and `classify`
applies what `tables/` and `programs/` know of each program. `read` is a proof: whatever is not proved is `unknown`.
"""

import re

from wardn.guards.questions import Ask
from wardn.guards.shell.call import Line
from wardn.guards.shell.limits import TOO_DEEP, Budget, OverLimit
from wardn.guards.shell.model import DESTRUCTIVE, READ, UNKNOWN, UNSURE, Classification, SimpleCommand, gravest
from wardn.guards.shell.scope import Context, Scope
from wardn.guards.shell.syntax.quoting import decode_escapes
from wardn.guards.shell.tables import alarming_words
from wardn.guards.shell.walk import Walker

__all__ = ["Classification", "SimpleCommand", "classify_command"]

MAX_REASONS = 8
_MOVES_TARGETS = r"\b(?:GIT_(?:DIR|WORK_TREE|INDEX_FILE)|CDPATH|GLOBIGNORE|shopt|setopt|mount)\b"
_UNQUOTE = str.maketrans(";&|<>(){}`$/=,.:", " " * 16, "'\"\\")


def classify_command(command: str, ask: Ask | None = None) -> Classification:
    """Classify a command line as read, write, unknown or destructive. Never raises, and never runs anything.

    `ask` answers questions about the disk, such as what a script holds. Without it, only the text counts.
    """
    source = _clean(command)
    try:
        walker = _walk(source, ask)
    except OverLimit as limit:
        return _unread(source, str(limit))
    except RecursionError:
        return _unread(source, TOO_DEEP)
    if "\0" in command:
        walker.doubt(0, "it holds a NUL character, which shells treat in different ways")
    if not walker.commands:
        walker.doubt(0, "it holds no command")
    commands = walker.commands
    if any(each.harms for each in commands) and re.search(_MOVES_TARGETS, source):
        commands = [each.without_targets() for each in commands]
    effect = gravest([each.effect for each in commands])
    reasons = ["every command in it only reads"]
    if effect != READ:
        reasons = [reason for each, reason in zip(commands, walker.reasons, strict=True) if each.effect == effect]
    shown = tuple(dict.fromkeys(reasons))[:MAX_REASONS]
    return Classification(effect, shown, tuple(commands), "", tuple(walker.line.answers))


def _clean(command: str) -> str:
    """Without NULs, which bash drops, and without lone surrogates, which could not be written to a ledger."""
    return command.encode(errors="replace").decode().replace("\0", "").removeprefix("\ufeff")


def _walk(source: str, ask: Ask | None) -> Walker:
    walker = Walker(Line(Budget(len(source)), ask))
    walker.run_source(source, Scope(), Context())
    # A variable's value is followed only if it is set once, which is known only at the end.
    if reassigned := walker.reassigned_variables():
        walker = Walker(Line(Budget(len(source)), ask), reassigned)
        walker.run_source(source, Scope(), Context())
    return walker


def _unread(source: str, limit: str) -> Classification:
    """Past the limits there is no telling a command from a mention, so any name that could destroy counts."""
    text = source.replace("\\\n", "")
    if "$'" in text:
        text += " " + decode_escapes(text).replace("$'", "")
    named = sorted(alarming_words().intersection(text.translate(_UNQUOTE).lower().split()))
    named += re.findall(r"/dev/(?:sd|nvme|disk)", text)[:1]
    effect = DESTRUCTIVE if named else UNKNOWN
    reason = limit + (f", and names {named[0]}" if named else "")
    return Classification(effect, (reason,), (SimpleCommand(UNSURE + source, (source,), effect, (), (), True),), limit)
