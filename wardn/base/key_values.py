"""Small values by key, which several processes share: in a folder here, or in a fleet's database."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Protocol, TypeVar

from wardn.base.errors import WardnError
from wardn.base.files import write_private
from wardn.base.posix import sync_folder

T = TypeVar("T")


class KeyValues(Protocol):
    """Each method but `soon` blocks, and may raise WardnError."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, value: bytes) -> None: ...

    def remove(self, keys: Iterable[str]) -> None: ...

    def listing(self) -> set[str]: ...

    def missing(self, keys: set[str]) -> set[str]:
        """Those of the keys that are not there. It is meant to be asked often."""

    def vanished(self, key: str) -> bool:
        """Whether the key is gone, if that can be told without waiting."""

    async def soon(self, work: Callable[..., T], *arguments: Any) -> T:
        """From the event loop: run work that only reads these keys, or one value."""


class FolderValues:
    """One private file for each key, so that no change needs a lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, key: str) -> bytes | None:
        try:
            return (self.folder / key).read_bytes()
        except OSError:
            return None

    def put(self, key: str, value: bytes) -> None:
        write_private(self.folder / key, value)
        sync_folder(self.folder)

    def remove(self, keys: Iterable[str]) -> None:
        for key in keys:
            (self.folder / key).unlink(missing_ok=True)
        sync_folder(self.folder)

    def listing(self) -> set[str]:
        try:
            return {name for name in os.listdir(self.folder) if not name.startswith(".")}
        except (FileNotFoundError, NotADirectoryError):
            return set()
        except OSError as error:  # such as no file descriptor to spare
            raise WardnError(f"cannot read {self.folder}: {error.strerror}") from None

    def missing(self, keys: set[str]) -> set[str]:
        return keys - self.listing()

    def vanished(self, key: str) -> bool:
        return not os.access(f"{self.folder}/{key}", os.F_OK)

    async def soon(self, work: Callable[..., T], *arguments: Any) -> T:
        return work(*arguments)
