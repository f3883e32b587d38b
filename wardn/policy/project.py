"""What a project adds to the policy in force: its `.wardn.json`, and the user's own rules for it.

`.wardn.json` comes with a clone, so until the person trusts its content, it can only tighten. What they trusted, and
their own rules, are in the state folder, which no agent may reach.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wardn.base.errors import WardnError
from wardn.base.files import read_jsonc, write_private
from wardn.base.home import at_home, state_folder, state_path
from wardn.base.project import project_root
from wardn.policy.layers import Document, laid_over, tightened
from wardn.policy.loading import (
    PROJECT_FILE,
    LoadedPolicy,
    PolicySource,
    Resolved,
    errors_about,
    load_policy,
    loaded_policy,
    resolve,
)
from wardn.policy.validation import check_shape

MAX_BYTES = 1 << 20


class Project:
    """The three files of one project: the shared one, the copy of it that the person trusted, and their own."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._name = f"{root.name[:40]}-{hashlib.sha256(bytes(root)).hexdigest()[:16]}"
        self.shared_file = root / PROJECT_FILE
        self.trusted_file = state_path() / "projects" / self._name / "trusted.json"
        self.own_file = self.trusted_file.with_name("policy.json")

    def lay_over(self, base: LoadedPolicy, values: Mapping[str, str]) -> LoadedPolicy:
        """The user's own rules come before the project's, and those before the rules of `base`."""
        loaded, untrusted = base, None
        files = [*base.files, self.shared_file, self.own_file]
        if os.path.lexists(self.shared_file) and self.shared_file not in base.files:
            untrusted, trusted = self.read_shared(), self.trusted()
            shared = self._resolved() if trusted is not None else None
            files += [self.trusted_file, *(shared.files[1:] if shared else ())]
            if shared and _same(shared.document, trusted):
                untrusted = None
                with errors_about(self.shared_file):
                    loaded = loaded_policy(laid_over(shared.document, loaded.document, "base"), values)
        if self.own_file.exists():
            own = resolve(self.own_file, None)
            files += own.files[1:]
            with errors_about(self.own_file):
                check_shape(own.document)
                loaded = loaded_policy(laid_over(own.document, loaded.document, "base"), values)
        if untrusted is not None:
            with errors_about(self.shared_file):
                loaded = loaded_policy(tightened(loaded.document, untrusted), values)
        return LoadedPolicy(loaded.policy, loaded.document, loaded.hash, loaded.vars, tuple(files))

    def read_shared(self) -> Document:
        """`.wardn.json` as it is written. Nothing that it names is opened."""
        with errors_about(self.shared_file):
            if not self.shared_file.is_file() or self.shared_file.stat().st_size > MAX_BYTES:
                raise WardnError(f"must be an ordinary file of at most {MAX_BYTES >> 20} MB")
        return _read_layer(self.shared_file)

    def trusted(self) -> Any:
        """The content that the person last trusted, with all that it extended; or None."""
        return read_jsonc(self.trusted_file, "file") if self.trusted_file.exists() else None

    def own(self) -> Document:
        if not self.own_file.exists():
            return {"format": "wardn-policy/1", "extends": "default", "rules": []}
        return _read_layer(self.own_file)

    def save(self, path: Path, document: Document) -> None:
        state_folder("projects", self._name)
        write_private(path, as_text(document).encode())

    def _resolved(self) -> Resolved | None:
        try:
            return resolve(self.shared_file, None)
        except WardnError:
            return None  # then it is not what was trusted


def load_in_project(source: PolicySource, values: Mapping[str, str], hooks: bool, folder: Path | None) -> LoadedPolicy:
    """A policy as a door has it in this folder's project, or without one."""
    loaded = load_policy(source, values, hooks=hooks)
    return Project(project_root(at_home(folder))).lay_over(loaded, values) if folder else loaded


def as_text(document: Any) -> str:
    return json.dumps(document, indent=2) + "\n"


def _read_layer(path: Path) -> Document:
    document: Document = read_jsonc(path, "policy")
    with errors_about(path):
        check_shape(document)
    return document


def _same(document: Any, trusted: Any) -> bool:
    """As text, since the order of keys can matter, and 1 equals true in Python."""
    return as_text(document) == as_text(trusted)
