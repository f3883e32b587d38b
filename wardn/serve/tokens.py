"""Bearer tokens for agents and reviewers.

Each is a file named by the token's SHA-256, so one look at the folder tells whether a token holds now, and adding
or revoking needs neither a lock nor a word to the running gate.
"""

import hashlib
import os
import re
import secrets
from datetime import UTC, datetime
from typing import Literal

import msgspec

from wardn.base.errors import WardnError
from wardn.base.files import write_private
from wardn.base.home import state_folder
from wardn.base.posix import sync_folder

Role = Literal["agent", "reviewer"]


class Holder(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    role: Role
    created: str = ""
    conversations: bool = False  # its program keeps conversations' names and the person's words from its model


class TokenStore:
    def __init__(self) -> None:
        self.folder = state_folder("tokens")

    def add(self, name: str, role: Role, *, conversations: bool = False) -> str:
        """Make a token. This is the only time that anyone sees it."""
        if not re.fullmatch(r"\w[\w.@+ -]{0,63}(?<! )", name):
            raise WardnError(f'"{name}" cannot name a token: use up to 64 letters, digits, spaces and . _ - + @')
        if any(holder.name == name for holder in self.holders().values()):
            raise WardnError(f"{name} already has a token; to replace it, first run `wardn token revoke {name}`")
        token = f"wardn_{secrets.token_urlsafe(32)}"
        holder = Holder(name, role, f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", conversations)
        write_private(self.folder / digest_of(token.encode()), msgspec.json.encode(holder))
        sync_folder(self.folder)
        return token

    def revoke(self, name: str) -> None:
        digests = [digest for digest, holder in self.holders().items() if holder.name == name]
        if not digests:
            raise WardnError(f"no token is named {name}; see `wardn token list`")
        for digest in digests:
            (self.folder / digest).unlink(missing_ok=True)
        sync_folder(self.folder)

    def holders(self) -> dict[str, Holder]:
        return {digest: holder for digest in self.digests() if (holder := self.holder(digest))}

    def digests(self) -> set[str]:
        try:
            return {name for name in os.listdir(self.folder) if not name.startswith(".")}
        except (FileNotFoundError, NotADirectoryError):
            return set()

    def stamp(self) -> int:
        """It changes when a token is added or revoked."""
        try:
            return self.folder.stat().st_mtime_ns
        except OSError:
            return 0

    def holds(self, digest: str) -> bool:
        return os.access(f"{self.folder}/{digest}", os.F_OK)

    def holder(self, digest: str) -> Holder | None:
        try:
            return msgspec.json.decode((self.folder / digest).read_bytes(), type=Holder)
        except (OSError, msgspec.DecodeError):
            return None


def digest_of(token: bytes) -> str:
    return hashlib.sha256(token).hexdigest()
