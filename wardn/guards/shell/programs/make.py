"""make: the recipes that it runs."""

import posixpath
import shlex

from wardn.guards.questions import Question
from wardn.guards.shell.call import Nested, ProgramCall
from wardn.guards.shell.program import Arguments
from wardn.guards.shell.unfamiliar import guess_by_verbs
from wardn.guards.shell.words import UNSEEN

FILES = "-f --file --makefile"
TAKES_VALUE = "-C --directory -I --include-dir -o --old-file -W --what-if"


def make(call: ProgramCall, arguments: Arguments) -> None:
    guess_by_verbs(arguments.operands, call)
    if arguments.has("-n --dry-run --just-print --recon -q --question -t --touch"):
        return
    folder = posixpath.join("", *arguments.all_of("-C --directory"))
    files = [f"--file={name}" for name in arguments.all_of(FILES)]
    words = shlex.join([*files, *(word for word in arguments.operands if not word.isdigit())])  # as in `-j 4`
    for path in call.on_disk(call.locate(folder or ".")):
        for recipe in call.ask(Question("recipe", path, words)):
            call.nested.append(Nested(recipe.text, UNSEEN, folder, folded=True, origin=recipe.question))
