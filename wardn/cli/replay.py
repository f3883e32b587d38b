"""`wardn replay`."""

from pathlib import Path

from wardn.audit import replay as replaying
from wardn.audit.calls import Ledger
from wardn.ledger import signing
from wardn.ledger.policy_file import read_document


def replay(*, ledger: Path, policy: str | None = None, public_key: Path | None = None) -> None:
    """Decide every call in a ledger again, offline, and check the ledger's hash chain.

    Example: `wardn replay --policy policy.json --ledger run.jsonl`

    Parameters
    ----------
    ledger
        The ledger to replay.
    policy
        A policy file or preset that the run must have used. Default: the policy in the ledger.
    public_key
        An Ed25519 public key that must have signed the seal.
    """
    key = signing.load_public_key(public_key) if public_key else None
    source = Ledger(ledger)
    attempts = replaying.replay(source, None if policy is None else read_document(policy))
    if key:
        replaying.check_signature(source, key)
    print(f"replayed {attempts} attempt(s) — every decision reproduced by this policy")
    for note in source.caveats():
        print(f"note: the ledger is {note}")
