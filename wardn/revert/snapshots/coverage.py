"""Which paths are a project's, and which of those are left out."""

import os
import re
from collections.abc import Iterable

import msgspec

from wardn.base.home import state_path
from wardn.base.project import holds_home
from wardn.policy.patterns import compile_glob

DRAFT = b".wardn-revert.tmp"  # a file that revert is writing

# These are left out only where git ignores them and tracks nothing in them.
REBUILDABLE_NAMES = frozenset(
    b"""node_modules bower_components .pnpm-store .next .nuxt .svelte-kit .angular .turbo .parcel-cache .vite
    .venv venv site-packages __pycache__ .tox .nox .eggs
    .cache .mypy_cache .pytest_cache .ruff_cache .import_linter_cache
    target build dist _build .build .gradle Pods DerivedData .dart_tool .stack-work dist-newstyle elm-stuff
    .zig-cache zig-out cmake-build-debug cmake-build-release""".split()
)
_NEVER = (b"/dev", b"/proc", b"/sys")


def is_project(root: bytes) -> bool:
    """If not, only the paths that calls name are saved."""
    return not holds_home(root)


def matches(patterns: Iterable[str], path: bytes, root: bytes) -> bool:
    """Whether a glob fits the path or a folder that holds it. One without a slash fits a name at any depth."""
    whole, inside = os.fsdecode(path), os.fsdecode(path.removeprefix(root + b"/"))
    for pattern in patterns:
        pattern = os.path.expanduser(pattern).rstrip("/")
        if "/" not in pattern and any(map(compile_glob(pattern), inside.split("/"))):
            return True
        for glob in {os.path.normpath(pattern), pattern.removeprefix("**/"), pattern.removesuffix("/**")}:
            fits = compile_glob(glob), compile_glob(f"{glob}/*")
            if any(test(text) for test in fits for text in ([whole, f"/{inside}"] if glob[:1] == "/" else [inside])):
                return True
    return False


class OwnFiles(msgspec.Struct, frozen=True):
    """wardn's own files, as all of a project's sessions have named them."""

    settings: frozenset[bytes] = frozenset()  # saved like any other, but never restored
    ledgers: frozenset[bytes] = frozenset()  # with all that lies beside them, not looked at
    folders: frozenset[bytes] = frozenset()  # likewise

    def merged(self, other: "OwnFiles") -> "OwnFiles":
        return OwnFiles(self.settings | other.settings, self.ledgers | other.ledgers, self.folders | other.folders)

    def hidden(self) -> re.Pattern[bytes]:
        folders = [*_NEVER, os.fsencode(os.path.realpath(state_path())), *self.folders]
        patterns = [re.escape(folder) + rb"(?:/|\Z)" for folder in folders]
        for ledger in self.ledgers:
            folder, name = os.path.split(ledger)
            stem, ending = map(re.escape, os.path.splitext(name))
            patterns.append(rb"%s/\.?%s(?:\.(?:part-)?\d+)?%s(?:\.[^/]*)?\Z" % (re.escape(folder), stem, ending))
        return re.compile(b"|".join(patterns))
