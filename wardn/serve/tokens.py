"""wardn's own bearer tokens, for agents and reviewers.

Each is stored under its SHA-256, so one lookup checks it, and a running gate need not be told of a change.
"""

import hashlib
import math
import re
import secrets
import time
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from wardn.base.errors import WardnError
from wardn.base.home import state_folder
from wardn.base.key_values import FolderValues, KeyValues

Role = Literal["agent", "reviewer"]

PREFIX = "wardn_"
# No colon, which every name from an OpenID provider has.
_NAME = re.compile(r"\w[\w.@+ -]{0,63}(?<! )")
_GROUP = re.compile(r"[\w/][\w.@+/ -]{0,127}(?<! )")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class BadToken(Exception):
    """The request has no valid token. The message says why, and may be shown to whoever sent it."""


class Identity(NamedTuple):
    """What a token proves. Tokens that prove the same share their sessions and limits."""

    name: str
    role: Role
    groups: tuple[str, ...] = ()
    conversations: bool = False


class Holder(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    role: Role
    created: str = ""
    conversations: bool = False  # trusted to name conversations and report the person's words
    groups: tuple[str, ...] = ()
    expires: datetime | None = None
    rotations: int = 0  # how many tokens of this name came before it

    @property
    def identity(self) -> Identity:
        return Identity(self.name, self.role, self.groups, self.conversations)

    @property
    def expires_at(self) -> float:
        return self.expires.timestamp() if self.expires else math.inf

    @property
    def expired(self) -> bool:
        return self.expires_at <= time.time()


class TokenStore:
    """The tokens of the state folder, or with a `database` those of every run in it."""

    def __init__(self, database: str = "") -> None:
        self.values: KeyValues
        if database:
            from wardn.fleet.database import Database
            from wardn.fleet.key_values import DatabaseValues

            self.values = DatabaseValues(Database(database), "tokens")
        else:
            self.values = FolderValues(state_folder("tokens"))

    def add(
        self,
        name: str,
        role: Role,
        *,
        conversations: bool = False,
        groups: tuple[str, ...] = (),
        expires: str = "",
        rotate: bool = False,
    ) -> str:
        """Make a token. This is the only time that anyone sees it."""
        if not _NAME.fullmatch(name):
            raise WardnError(f'"{name}" cannot name a token: use up to 64 letters, digits, spaces and . _ - + @')
        for group in groups:
            if not _GROUP.fullmatch(group):
                raise WardnError(
                    f'"{group}" cannot name a group: use up to 128 letters, digits, spaces and . _ - + @ /'
                )
        now, earlier = datetime.now(UTC), self._named(name)
        end = _expiry(expires, now) if expires else None
        holder = Holder(name, role, f"{now:%Y-%m-%dT%H:%M:%SZ}", conversations, tuple(sorted(set(groups))), end)
        live = [each for each in earlier.values() if not each.expired]
        if rotate:
            if not earlier:
                raise _unknown(name)
            if len(live) > 1:
                raise WardnError(f"{name} already has two tokens; first run `wardn token revoke {name} --old`")
            holder = _successor([*earlier.values()][-1], holder)
        elif live:
            raise WardnError(
                f"{name} already has a token; make a second with --rotate, or first run `wardn token revoke {name}`"
            )
        token = PREFIX + secrets.token_urlsafe(32)
        self.values.put(digest_of(token.encode()), msgspec.json.encode(holder))
        self.values.remove(digest for digest, each in earlier.items() if each not in live)
        return token

    def revoke(self, name: str, *, old: bool = False) -> None:
        """With `old`, the name's newest token stays."""
        if not (digests := list(self._named(name))):
            raise _unknown(name)
        if old and len(digests) == 1:
            raise WardnError(f"{name} has only one token, which stays")
        self.values.remove(digests[:-1] if old else digests)

    def holders(self) -> dict[str, Holder]:
        """By digest, in the order of their names, and the oldest of a name first."""
        found = [(digest, holder) for digest in self.values.listing() if (holder := self.holder(digest))]
        return dict(sorted(found, key=lambda each: (each[1].name, each[1].rotations)))

    def holder(self, digest: str) -> Holder | None:
        try:
            return msgspec.json.decode(self.values.get(digest) or b"", type=Holder)
        except msgspec.DecodeError:
            return None

    def _named(self, name: str) -> dict[str, Holder]:
        return {digest: holder for digest, holder in self.holders().items() if holder.name == name}


def digest_of(token: bytes) -> str:
    return hashlib.sha256(token).hexdigest()


def _unknown(name: str) -> WardnError:
    return WardnError(f"no token is named {name}; see `wardn token list`")


def _successor(old: Holder, asked: Holder) -> Holder:
    """Whatever was not asked for is as in the old token, which also gives the length of its life."""
    if asked.role == "reviewer" != old.role:
        raise WardnError(f"{old.name} is an agent, and --rotate cannot make it a reviewer")
    expires = asked.expires
    if old.expires and not expires:
        expires = datetime.fromisoformat(asked.created) + (old.expires - datetime.fromisoformat(old.created))
    return replace(
        asked, role=old.role, conversations=asked.conversations or old.conversations,
        groups=asked.groups or old.groups, expires=expires, rotations=old.rotations + 1,
    )  # fmt: skip


def _expiry(text: str, now: datetime) -> datetime:
    try:
        if length := re.fullmatch(r"(\d+)([smhdw])", text):
            end = now + timedelta(**{_UNITS[length[2]]: int(length[1])})
        else:
            end = datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise WardnError(f"--expires takes a length such as 12h or 90d, or a date or time, not {text!r}") from None
    if end <= now:
        raise WardnError(f"--expires {text} is not in the future")
    return end.replace(microsecond=0)
