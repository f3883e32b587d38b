"""Loading a policy from a file, a preset or a document, in the form in which a ledger embeds it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from wardn.base.errors import WardnError
from wardn.base.files import read_jsonc
from wardn.base.home import at_home
from wardn.policy.identity import policy_hash
from wardn.policy.schema import Policy
from wardn.policy.validation import parse_policy

PRESETS = ("careful", "coding", "observe")
PRESET_FOLDER = Path(__file__).parent / "presets"

PolicySource = str | Path | dict[str, Any]


class LoadedPolicy(msgspec.Struct):
    policy: Policy
    document: dict[str, Any]  # as written: variables unexpanded, no defaults filled in
    hash: str
    vars: dict[str, str]  # the values of the variables that it declares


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


def load_policy(source: PolicySource, values: Mapping[str, str]) -> LoadedPolicy:
    document = read_document(source)
    try:
        # The tests check the presets. To compile their templates at every start would only delay it.
        policy = msgspec.convert(document, Policy) if source in PRESETS else parse_policy(document, values)
    except WardnError as error:
        raise WardnError(f"policy{'' if isinstance(source, dict) else f' {source}'}: {error}") from None
    return LoadedPolicy(policy, document, policy_hash(document), {name: values[name] for name in policy.vars})
