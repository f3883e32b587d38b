"""The one error that a person is meant to read, and the exit codes of every command."""

CANNOT = 2
DRIFT = 4


class WardnError(Exception):
    """Something cannot be done. The message names the cause and its place; commands print it and exit 2."""


def first_error(error: BaseException) -> BaseException:
    """The error itself, or the first one inside the groups that nurseries have wrapped around it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
