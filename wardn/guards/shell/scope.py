"""What a command inherits: the state of its shell, and the wrappers, pipes and redirections around it."""

import msgspec

from wardn.guards.shell.call import ProgramCall
from wardn.guards.shell.words import UNKNOWN_FOLDER, UNSEEN, Stream

FEW_FOLDERS = 4


class Scope(msgspec.Struct):
    """The state of one shell."""

    folders: tuple[str, ...] = ("",)
    """Where it may be, if the last command succeeded."""
    otherwise: tuple[str, ...] = ()
    """Where else it may be, if not."""
    variables: dict[str, str] = {}
    """Replaced, never changed, so that copies can share it."""
    exits_on_error: bool = False

    def copy(self) -> "Scope":
        return Scope(self.folders, self.otherwise, self.variables, self.exits_on_error)

    def settle(self) -> None:
        """Go on whether or not the last command succeeded."""
        if self.otherwise:
            self.folders, self.otherwise = likeliest(self.folders + self.otherwise), ()

    def merge(self, other: "Scope") -> None:
        self.folders = likeliest(self.folders + other.folders + other.otherwise)


class Context(msgspec.Struct, frozen=True):
    """What a command takes over from the wrappers, pipes and redirections around it."""

    stdin: Stream = UNSEEN
    prefix: tuple[str, ...] = ()
    outer: tuple[ProgramCall, ...] = ()
    guessed: bool = False

    def including(self, call: ProgramCall) -> "Context":
        return Context(self.stdin, self.prefix, (*self.outer, call), self.guessed)


def likeliest(folders: tuple[str, ...]) -> tuple[str, ...]:
    """The likeliest folders. The rest become one that is not known, for which `Line.visited` stands in."""
    distinct = tuple(dict.fromkeys(folders))
    kept = tuple(folder for folder in distinct if folder != UNKNOWN_FOLDER)[:FEW_FOLDERS]
    return kept if len(kept) == len(distinct) else (*kept, UNKNOWN_FOLDER)
