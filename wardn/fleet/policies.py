"""A policy on its way from one replica's files to all replicas."""

import hashlib

import msgspec

from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps, loads
from wardn.core.records import Reload
from wardn.core.screening import Screening
from wardn.fleet.events import PolicyOffer
from wardn.fleet.sealing import VARIABLE, Key
from wardn.guards.secrets.known import secret_values
from wardn.policy.identity import with_recorded_reasons
from wardn.policy.loading import LoadedPolicy
from wardn.policy.schema import Policy
from wardn.policy.validation import parse_policy

_PLACE = "the run's policy"


def offer_of(loaded: LoadedPolicy, record: Reload, key: Key) -> PolicyOffer:
    """`record` is the policy as a ledger keeps it. Raises WardnError if it needs a key that there is not."""
    has_secrets = (record.policy, record.vars) != (loaded.document, loaded.vars)
    _check_key(loaded.policy, has_secrets, key)
    if not has_secrets:
        return recorded_offer(record)
    identity = key.hide(dumps([loaded.hash, loaded.vars], sort=True)).hex()
    return PolicyOffer(identity, record, key.seal(dumps([loaded.document, loaded.vars]), _PLACE))


def recorded_offer(record: Reload) -> PolicyOffer:
    return PolicyOffer(hashlib.sha256(dumps([record.policy_hash, record.vars], sort=True)).hexdigest(), record)


def opened(offer: PolicyOffer, key: Key, known: tuple[str, ...]) -> tuple[Policy, Screening]:
    """The true policy, and a screen that knows its secrets too."""
    record = offer.record
    document, values = record.policy, record.vars
    if offer.sealed:
        document, values = msgspec.convert(loads(key.open(offer.sealed, _PLACE)), tuple[dict, dict])  # type: ignore[type-arg]
    policy = with_recorded_reasons(parse_policy(document, values), document, record.vars)
    _check_key(policy, bool(offer.sealed), key)  # a run that began without a key may have been given one since
    return policy, Screening(policy, (*known, *secret_values(values.items())))


def _check_key(policy: Policy, has_secrets: bool, key: Key) -> None:
    keeps_values = any(rule.remembers or rule.match.sets or rule.unmask for rule in policy.rules)
    if not key and (has_secrets or keeps_values):
        what = "holds a secret" if has_secrets else "remembers values or unmasks them"
        raise WardnError(f"the policy {what}, so a fleet can share it only if {VARIABLE} is set")
