"""`wardn replay`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wardn.audit.calls import Ledger
from wardn.audit.naming import json_text
from wardn.audit.replay import check_signature
from wardn.audit.replay import replay as replay_ledger
from wardn.base.assignments import parse_vars
from wardn.base.errors import DRIFT, WardnError
from wardn.base.home import at_home
from wardn.cli.options import AsJson, InProject, PolicyName, Vars
from wardn.cli.run_choice import RunKey, chosen
from wardn.ledger.parts import check_none_missing
from wardn.ledger.signing import load_public_key
from wardn.policy.calls import NOWHERE, Place
from wardn.policy.loading import door_preset, resolve
from wardn.policy.project import load_in_project

if TYPE_CHECKING:
    from wardn.audit.whatif import WhatIf


def replay(
    *,
    ledger: tuple[Path, ...] = (),
    run: RunKey = "",
    policy: tuple[PolicyName, ...] = (),
    only: bool = False,
    public_key: Path | None = None,
    what_if: bool = False,
    var: Vars = (),
    project: InProject = None,
    base: tuple[Path, ...] = (),
    home: Path | None = None,
    as_json: AsJson = False,
) -> int:
    """Decide every call in a ledger again, offline, and check that nothing in it was changed.

    Example: `wardn replay --policy policy.json --ledger run.jsonl`

    Example: `wardn replay --what-if --policy stricter.json --ledger run.jsonl`

    Parameters
    ----------
    ledger
        The ledger to replay. Repeat it for the parts of one run, oldest first.
    policy
        A policy file or preset that the run must have had. Default: the policies in the ledger.
    only
        Fail if any call was decided by another policy than those given, as after a live edit.
    public_key
        An Ed25519 public key that must have signed the ledger's seal.
    what_if
        List the calls whose verdict --policy would change, and exit 4 if there are any.
    base
        For --what-if: a folder that relative paths start from, where the ledger does not say.
    home
        With --base: what `~` meant. Default: your home folder.
    """
    key = load_public_key(public_key) if public_key else None
    path, earlier = chosen(ledger, run)
    source = Ledger(path, earlier=(earlier or ()) if ledger else None, progress=not (what_if and sys.stdout.isatty()))
    if not ledger:
        check_none_missing(path, source.header)
    if what_if:
        trial = _trial(source, policy, parse_vars(var), project, base, home)
        from wardn.audit import whatif_forms

        if key:  # first, so that no finding comes from a ledger that is then disowned
            check_signature(Ledger(source.path, earlier=source.earlier).read_through(), key)
        sys.stdout.writelines((whatif_forms.as_json if as_json else whatif_forms.as_text)(trial, source))
        return DRIFT if trial.changed or trial.undecidable else 0
    if base or home:
        raise WardnError("--base and --home go with --what-if")
    if only and not policy:
        raise WardnError("--only goes with --policy")
    if project and not policy:
        raise WardnError("--project goes with --policy")
    documents = {name: _document(name, source, parse_vars(var), project) for name in policy}
    attempts, by_others, outdated = replay_ledger(source, documents, parse_vars(var), only)
    if key:
        check_signature(source, key)
    if as_json:
        found = {"attempts": attempts, "by_other_policies": by_others, "sealed": source.seal is not None}
        found |= {"signature_checked": key is not None, "matched_otherwise_today": outdated}
        print(json_text({"format": source.header.format, **found, "notes": source.caveats()}))
        return 0
    whose = f", {by_others} of them by other versions of the run's policy" if by_others else " by this policy"
    print(f"replayed {attempts} attempt(s) — every decision reproduced{whose}")
    if key:
        print(f"the seal is signed by this key: the ledger is as wardn left it after {attempts} attempt(s)")
    elif source.seal and source.seal.signature:
        print("note: the seal is signed; check it with --public-key")
    elif source.legacy:
        print("note: wardn-ledger/1 has no hash chain, so an edit that keeps every decision does not show")
    if outdated:
        print(f"note: {outdated} call(s) stand as an earlier release matched them; --what-if shows today's verdicts")
    for note in source.caveats():
        print(f"note: the ledger is {note}")
    return 0


def _document(name: str, source: Ledger, values: dict[str, str], project: Path | None) -> Any:
    if project:
        return load_in_project(name, source.header.vars | values, _by_hooks(source), project).document
    return resolve(name, door_preset(_by_hooks(source))).document  # a policy of 0.3.0 need not be valid today


def _by_hooks(source: Ledger) -> bool:
    """Whether it is a hook session's ledger, in which the host stands as the only server."""
    from wardn.hooks.hosts import all_hosts

    return any(source.header.provenance.servers == [host.name] for host in all_hosts())


def _trial(
    source: Ledger,
    policy: tuple[str, ...],
    values: dict[str, str],
    project: Path | None,
    bases: tuple[Path, ...],
    home: Path | None,
) -> "WhatIf":
    from wardn.audit.whatif import WhatIf
    from wardn.policy.paths import normalise

    if len(policy) != 1:
        raise WardnError("--what-if needs the --policy to try, and only one")
    if home and not bases:
        raise WardnError("--home goes with --base")
    place = NOWHERE
    if bases:
        *folders, own = (normalise(str(at_home(path).absolute())) for path in (*bases, home or Path.home()))
        place = Place(tuple(folders), own)
    return WhatIf(
        source, load_in_project(policy[0], source.header.vars | values, _by_hooks(source), project).policy, place
    )
