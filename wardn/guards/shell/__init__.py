"""What a shell command would do, worked out from its text alone.

`syntax/` cuts the text into commands, `walk` follows their structure, `unwrap` sees through wrappers, and `classify`
applies what `tables/` and `programs/` know of each program. `read` is a proof: whatever is not proved is `unknown`.
"""

import re

from wardn.guards.shell.limits import Budget, TooComplex
from wardn.guards.shell.model import DESTRUCTIVE, READ, UNKNOWN, UNSURE, Classification, SimpleCommand, gravest
from wardn.guards.shell.syntax.quoting import decode_escapes
from wardn.guards.shell.tables import alarming_words
from wardn.guards.shell.unwrap import Context, Scope
from wardn.guards.shell.walk import Walker

__all__ = ["Classification", "SimpleCommand", "classify_command"]

MAX_REASONS = 8
_UNQUOTE = str.maketrans(";&|<>(){}`$/=,.:", " " * 16, "'\"\\")


def classify_command(command: str) -> Classification:
    """Classify a command line as read, write, unknown or destructive. Never raises, and never runs anything."""
    source = _clean(command)
    try:
        walker = _walk(source)
    except (TooComplex, RecursionError):
        return _skim(source)
    if "\0" in command:
        walker.doubt(0, "it holds a NUL character, which shells treat in different ways")
    if not walker.commands:
        walker.doubt(0, "it holds no command")
    commands = walker.commands
    effect = gravest([each.effect for each in commands])
    if effect == READ:
        return Classification(READ, ("every command in it only reads",), tuple(commands))
    reasons = [reason for each, reason in zip(commands, walker.reasons, strict=True) if each.effect == effect]
    return Classification(effect, tuple(dict.fromkeys(reasons))[:MAX_REASONS], tuple(commands))


def _clean(command: str) -> str:
    """Without NULs, which bash drops, and without lone surrogates, which could not be written to a ledger."""
    return command.encode(errors="replace").decode().replace("\0", "").removeprefix("\ufeff")


def _walk(source: str) -> Walker:
    walker = Walker(Budget(len(source)))
    walker.run_source(source, Scope(), Context())
    # A variable's value is followed only if it is set once, which is known only at the end.
    if misjudged := walker.misjudged_variables():
        walker = Walker(Budget(len(source)), misjudged)
        walker.run_source(source, Scope(), Context())
    return walker


def _skim(source: str) -> Classification:
    """Past the limits there is no telling a command from a mention, so any name that could destroy counts."""
    text = source.replace("\\\n", "")
    if "$'" in text:
        text += " " + decode_escapes(text).replace("$'", "")
    named = sorted(alarming_words().intersection(text.translate(_UNQUOTE).lower().split()))
    named += re.findall(r"/dev/(?:sd|nvme|disk)", text)[:1]
    effect = DESTRUCTIVE if named else UNKNOWN
    reason = "it is too long or too deeply nested to examine" + (f", and names {named[0]}" if named else "")
    return Classification(effect, (reason,), (SimpleCommand(UNSURE + source, (source,), effect, (), (), True),))
