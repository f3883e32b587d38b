"""Loading a policy from a file, a preset or a document, in the form in which a ledger embeds it."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from wardn.base.errors import WardnError
from wardn.base.files import read_jsonc
from wardn.base.home import at_home
from wardn.policy.identity import policy_hash
from wardn.policy.layers import laid_over
from wardn.policy.schema import Policy
from wardn.policy.validation import check_shape, parse_policy

PRESETS = ("careful", "coding", "observe", "unattended")
PROJECT_FILE = ".wardn.json"
MAX_EXTENDS = 16  # files in one chain
PRESET_FOLDER = Path(__file__).parent / "presets"

PolicySource = str | Path | dict[str, Any]


class LoadedPolicy(msgspec.Struct):
    policy: Policy
    document: dict[str, Any]  # as written, with what it extends: variables unexpanded, no defaults filled in
    hash: str
    vars: dict[str, str]  # the values of the variables that it declares
    files: tuple[Path, ...] = ()  # the user's files that it was made from
    own_rules: int = 0  # how many of its rules do not come from `extends`


def policy_file(source: PolicySource) -> Path | None:
    """The user's own file behind a source. A preset's bare name is always the preset; `./careful` is a file."""
    return None if isinstance(source, dict) or source in PRESETS else at_home(source).absolute()


def read_document(source: PolicySource) -> Any:
    if isinstance(source, dict):
        return source
    path = PRESET_FOLDER / f"{source}.json" if source in PRESETS else at_home(source)
    if not path.suffix and not path.exists():
        raise WardnError(f"policy {source} is neither a file nor a preset ({', '.join(PRESETS)})")
    return read_jsonc(path, "policy")


class Resolved(msgspec.Struct):
    """A document with all that it extends."""

    document: Any
    files: tuple[Path, ...]
    own_rules: int


def load_policy(source: PolicySource, values: Mapping[str, str], *, hooks: bool = False) -> LoadedPolicy:
    """`hooks` says which preset `"extends": "default"` means."""
    found = resolve(source, door_preset(hooks))
    with errors_about(source):
        loaded = loaded_policy(found.document, values, checked=source in PRESETS)
    loaded.files, loaded.own_rules = found.files, found.own_rules
    return loaded


def loaded_policy(document: Any, values: Mapping[str, str], *, checked: bool = False) -> LoadedPolicy:
    # The tests check the presets. To compile their templates at every start would only delay it.
    policy = msgspec.convert(document, Policy) if checked else parse_policy(document, values)
    return LoadedPolicy(policy, document, policy_hash(document), {name: values[name] for name in policy.vars})


def door_preset(hooks: bool) -> str:
    return "coding" if hooks else "careful"


def resolve(source: PolicySource, default: str | None, above: tuple[Path, ...] = ()) -> Resolved:
    """`default` is the door's own preset, or None for a layer that will be laid over the policy in force.

    `above` are the files that extend this one.
    """
    document = read_document(source)
    path = policy_file(source)
    files: tuple[Path, ...] = (path,) if path else ()
    if not isinstance(document, dict) or not isinstance(rules := document.get("rules", []), list):
        return Resolved(document, files, 0)  # validation will name the mistake
    extends = document.get("extends", "default" if path and path.name == PROJECT_FILE else None)
    if extends == "default" and default is None:
        document = {key: value for key, value in document.items() if key != "extends"}
    elif extends is not None:
        with errors_about(source):
            name = _extended(extends, path, default or "", (*above, *files))
            lower = resolve(name, default, (*above, *files))
            with errors_about(name):
                check_shape(lower.document)
        document = laid_over(document, lower.document, Path(name).stem)
        files += lower.files
    return Resolved(document, files, len(rules))


def check_extends(name: str, path: Path) -> None:
    """Raises WardnError unless a policy file at `path` can extend this."""
    check_shape(resolve(_extended(name, path, "careful", (path,)), "careful", (path,)).document)


@contextlib.contextmanager
def errors_about(source: PolicySource) -> Iterator[None]:
    """Put the policy's name in front of any WardnError."""
    try:
        yield
    except WardnError as error:
        raise WardnError(f"policy{'' if isinstance(source, dict) else f' {source}'}: {error}") from None


def _extended(name: Any, path: Path | None, default: str, chain: tuple[Path, ...]) -> str | Path:
    """What `extends` names. A relative path starts from the folder of the file that it stands in."""
    if not isinstance(name, str) or not name or re.search(r"[\0\ud800-\udfff]", name):
        raise WardnError(f"extends: must be a file, a preset ({', '.join(PRESETS)}) or default")
    if name in (*PRESETS, "default"):
        return default if name == "default" else name
    lower = Path(os.path.realpath(path), "..", at_home(name)) if path else at_home(name).absolute()
    lower = Path(os.path.normpath(lower))
    if os.path.realpath(lower) in map(os.path.realpath, chain):
        raise WardnError(f"extends: {name} leads in a circle")
    if lower.exists() and not lower.is_file():
        raise WardnError(f"extends: {name} is not an ordinary file")
    if len(chain) >= MAX_EXTENDS:
        raise WardnError(f"extends: more than {MAX_EXTENDS} files extend each other")
    return lower
