"""Reading the files that people write, and writing the files that only their owner may read."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jsonc

from wardn.base import posix
from wardn.base.errors import WardnError
from wardn.base.jsontext import MAX_DEPTH, too_deep

MAX_CONFIG_BYTES = 64 << 20


def read_text(path: Path, what: str) -> str:
    """The text of a file, whatever byte-order mark its editor left. `what` names it in errors: "policy"."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
        if len(data) > MAX_CONFIG_BYTES:
            raise WardnError(f"{what} {path} is larger than {MAX_CONFIG_BYTES >> 20} MB")
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise WardnError(f"cannot read {what} {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise WardnError(f"{what} {path}, line {line}: not UTF-8 text; save the file as UTF-8") from None


def read_jsonc(path: Path, what: str) -> Any:
    """A JSON file as editors save it, with comments and trailing commas."""
    text = read_text(path, what)
    try:
        value = jsonc.loads(text)
        if too_deep(value):
            raise RecursionError
    except json.JSONDecodeError as error:
        raise WardnError(f"{what} {path}, line {_true_line(error, text)}: not valid JSON ({error.msg})") from None
    except RecursionError:
        raise WardnError(f"{what} {path} is nested more than {MAX_DEPTH} levels deep") from None
    except ValueError as error:
        raise WardnError(f"{what} {path}: not valid JSON ({error})") from None
    return value


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the file's place in one step if the block ends well."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield draft
        draft.replace(path)
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def write_private(path: Path, data: bytes) -> None:
    """Replace a file in one step, durably, with mode 0600."""
    with replacing(path) as draft, open(draft, "wb", opener=private_opener) as file:
        file.write(data)
        file.flush()
        posix.sync_data(file.fileno())


def create_private(path: Path) -> None:
    """Make an empty file for SQLite. One that exists is not opened: closing it would drop this process's locks."""
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def private_opener(path: str, flags: int) -> int:
    """For `open(..., opener=)`: a new file gets mode 0600."""
    return os.open(path, flags, 0o600)


def _true_line(error: json.JSONDecodeError, text: str) -> int:
    """The parser counts lines after comments are gone, so find the text that it stopped at in the original."""
    token = re.match(r"[^\s/,]{1,16}|,", error.doc[error.pos :])
    if token is None:
        return error.lineno if error.doc[error.pos :].strip() else text.rstrip().count("\n") + 1
    places = [found.start() for found in re.finditer(re.escape(token[0]), text)]
    earlier = error.doc.count(token[0], 0, error.pos)
    return text.count("\n", 0, places[earlier]) + 1 if earlier < len(places) else error.lineno
