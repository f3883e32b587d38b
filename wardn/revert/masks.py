"""Masks for what is shown of a project's files. The snapshots hold them with their secrets."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from wardn.audit.calls import Ledger
from wardn.audit.v1.masking import DEFAULTS
from wardn.base.errors import WardnError
from wardn.core.screening import Screening
from wardn.guards.secrets.known import secret_values
from wardn.ledger.runs import run_of
from wardn.revert.snapshots.store import Store
from wardn.run.env_files import is_env_file, project_secrets, settings_in

Mask = Callable[[Any], Any]


def project_mask(store: Store) -> Mask:
    """Inside the store's lock."""
    return Screening(DEFAULTS, tuple(dict.fromkeys(_env_secrets(store)))).mask


def run_mask(ledger: Ledger, store: Store | None = None) -> Mask:
    """It also has the run's own patterns, even where its policy turned masking off."""
    policy, run = DEFAULTS if ledger.legacy else ledger.policy(ledger.header), run_of(ledger.path)
    known = [*(_env_secrets(store) if store else ()), *(project_secrets(run.project) if run and run.project else ())]
    return Screening(replace(policy, secrets=replace(policy.secrets, enabled=True)), tuple(dict.fromkeys(known))).mask


def _env_secrets(store: Store) -> Iterator[str]:
    """Those in the project's env files, and in their earlier versions."""
    yield from project_secrets(os.fsdecode(store.root))
    paths = [path for (path,) in store.run("SELECT DISTINCT path FROM changes")]
    for path in (path for path in paths if is_env_file(os.fsdecode(os.path.basename(path)))):
        sides = (side for change in store.changes("path = ?", path) for side in (change.before, change.after))
        for entry in {side.content: side for side in sides if side.is_file and not side.unsaved}.values():
            with contextlib.suppress(WardnError):  # a damaged copy shows nothing either
                yield from secret_values(settings_in(store.read(entry)) or ())
