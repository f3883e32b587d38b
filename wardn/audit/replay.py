"""Deciding every recorded call again, and checking that wardn could have written the ledger."""

import operator
from typing import TYPE_CHECKING, Any, NamedTuple

from wardn.audit.calls import Ledger, SeqSet, is_masked
from wardn.base.errors import WardnError
from wardn.base.version import __version__
from wardn.core.decider import Decider, nothing_seen, recorded_answers
from wardn.core.recorded import Item, RecordedCall
from wardn.core.records import Attempt, Checkpoint, Header, Reload, Result, Seal, Tools
from wardn.core.reviewers import falls_short
from wardn.guards.placeholders import holds_placeholder
from wardn.ledger import signing
from wardn.policy.identity import policy_hash
from wardn.policy.rulebook import Rulebook
from wardn.policy.rulings import GUARD, Rulings, guard_ruling
from wardn.policy.schema import Policy

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

FIELDS = ("matched_rule", "effect", "effect_source", "disposition", "reason", "cost", "refusal")
_recorded = operator.attrgetter(*FIELDS)
_ruled = operator.attrgetter("rule_id", "effect", "source", "disposition", "reason", "cost")


class _Given(NamedTuple):
    name: str
    document: Any


class Replayed(NamedTuple):
    attempts: int
    by_others: int = 0  # decided while a live edit had put another policy than those given in force
    outdated: int = 0  # matched by an earlier release, where this one would find another rule


def replay(
    ledger: Ledger, policies: dict[str, Any] | None = None, values: dict[str, str] | None = None, only: bool = False
) -> Replayed:
    """The run must have had each of `policies` (documents by name) and `values`; with `only`, no other policy."""
    given = {policy_hash(document): _Given(name, document) for name, document in (policies or {}).items()}
    if ledger.legacy:
        return Replayed(_LegacyReplay(ledger, given).run())
    checker = _Replay(ledger, given, values or {}, only)
    return Replayed(checker.run(), checker.by_others, checker.outdated)


def check_signature(ledger: Ledger, key: "Ed25519PublicKey") -> None:
    """For a ledger that has been read to its end."""
    if ledger.legacy:
        problem = "wardn-ledger/1 is never signed"
    elif ledger.seal is None or ledger.journaled or ledger.torn:
        problem = "it does not end in a seal; it was cut short or added to, or its run has not ended"
    elif not ledger.seal.signature:
        problem = "its seal is not signed; it was rewritten, or its run had no --sign-key"
    elif not signing.is_signed_by(ledger.seal, ledger.sealed_head, key):
        problem = "its seal is not signed by this key; it was rewritten, or its run had another key"
    else:
        return
    raise WardnError(f"ledger {ledger.path}: {problem}")


class _Checker:
    """Checks the order of a ledger's records, in either format. A subclass decides each call again."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._stopped = SeqSet()  # a late result may come at any time
        self._unanswered = 0  # the first hold with no approval

    def run(self) -> int:
        decide, seq = self.decide, self.ledger.first_seq - 1
        for item in self.ledger.items(contents=False):
            if type(item) is not RecordedCall:
                self._check_item(item, seq)
                self.note(item)
                continue
            attempt = item.attempt
            seq += 1
            if attempt.seq != seq:
                raise self.ledger.fault(attempt.seq, f"expected seq {seq}; a call was dropped or moved")
            if attempt.disposition == "allow" and not (attempt.refusal or item.approval):
                decide(item, True)
            else:
                decide(item, item.committed)
                self._check_slot(item)
        return seq + 1 - self.ledger.first_seq

    def decide(self, call: RecordedCall, committed: bool) -> None:
        raise NotImplementedError

    def note(self, item: Any) -> None:
        raise NotImplementedError

    def differs(self, attempt: Attempt, verdict: tuple[Any, ...]) -> WardnError:
        fields = [field for field in zip(FIELDS, _recorded(attempt), verdict, strict=True) if field[1] != field[2]]
        found = "; ".join(f"{name} is {recorded!r}, but the policy gives {given!r}" for name, recorded, given in fields)
        return self.ledger.fault(attempt.seq, f"the decision on {attempt.tool} is not reproduced: {found}")

    def _check_slot(self, call: RecordedCall) -> None:
        attempt = call.attempt
        held = attempt.disposition == "quarantine" and not attempt.refusal
        if call.approval and not held:
            raise self.ledger.fault(attempt.seq, "there is an approval, but the call was not held")
        if not call.committed and (call.result or call.carried or call.capture or call.overtaken):
            raise self.ledger.fault(attempt.seq, "the call was not let through, yet there is a record of it running")
        if not call.committed:
            self._stopped.add(attempt.seq)
        if held and not call.approval:
            self._unanswered = self._unanswered or attempt.seq

    def _check_item(self, item: Item, attempts: int) -> None:
        if isinstance(item, Result) and (not 0 < item.seq <= attempts or item.seq in self._stopped):
            raise self.ledger.fault(item.seq, "there is a result, but no such call was let through")
        if isinstance(item, Seal) and item.attempts != attempts:
            raise self.ledger.fault(attempts, f"the seal that follows counts {item.attempts} attempt(s)")
        if isinstance(item, Seal) and self._unanswered:
            raise self.ledger.fault(self._unanswered, "the run is sealed, but this hold has no verdict")


class _Replay(_Checker):
    """Decides the calls of a `wardn-ledger/2` under the policy that was in force for each."""

    def __init__(self, ledger: Ledger, given: dict[str, _Given], values: dict[str, str], only: bool) -> None:
        super().__init__(ledger)
        header = ledger.header
        self.by_others = self.outdated = 0
        self._given, self._values, self._only = given, values, only
        self._is_other = False  # whether the policy in force is none of those given
        self._used: list[str] = []
        self._objection = ""  # why no call may be decided under the policy and variables in force
        self._decider = Decider(self._policy(header.provenance.policy_hash, header), header.checkpoint)
        self._next_headers = iter(ledger.headers[1:])
        self._same_release = header.provenance.wardn_version == __version__

    def run(self) -> int:
        attempts = super().run()
        _check_used(self.ledger, self._given, self._used)
        return attempts

    def decide(self, call: RecordedCall, committed: bool) -> None:
        attempt = call.attempt
        if self._objection:
            raise self.ledger.fault(attempt.seq, self._objection)
        if self._is_other:
            self.by_others += 1
        decider = self._decider
        rulings = self._rulings(decider.book, attempt)
        answers = recorded_answers(attempt) if attempt.seen else nothing_seen
        # Every earlier hold is settled, so no verdict has to wait.
        ruling, refusal = decider.decide(attempt.seq, attempt, rulings, answers)  # type: ignore[misc]
        if (
            attempt.matched_rule != ruling.rule_id
            or attempt.effect != ruling.effect
            or attempt.effect_source != ruling.source
            or attempt.disposition != ruling.disposition
            or attempt.reason != ruling.reason
            or attempt.cost != ruling.cost
            or attempt.refusal != refusal
        ):
            raise self.differs(attempt, (*_ruled(ruling), refusal))
        if attempt.over != ruling.over:
            raise self.ledger.fault(attempt.seq, "the limit that it passes is not the one that the policy gives")
        if (ruling.warnings or attempt.warnings) and attempt.warnings != tuple(rule.id for rule in ruling.warnings):
            raise self.ledger.fault(attempt.seq, "its warnings are not those that the policy gives")
        if ruling.disposition == "quarantine" and not refusal:
            if call.approval and falls_short(ruling.reviewers, call.approval, attempt.agent):
                raise self.ledger.fault(attempt.seq, "it was released without the reviewers that its rule asks for")
            decider.settle(attempt.seq, committed)
        if call.carried and committed:
            decider.carry(call, ruling)

    def note(self, item: Any) -> None:
        if isinstance(item, Reload):
            self._decider.follow(self._policy(item.policy_hash, item))
        elif isinstance(item, Seal) and item.part and (header := next(self._next_headers, None)):
            self._check_checkpoint(header, item.attempts)
        else:
            self._decider.apply(item)

    def _check_checkpoint(self, header: Header, attempts: int) -> None:
        """The next part must start with the policy, spend and taint that this one ends in."""
        found, due = header.checkpoint or Checkpoint(0), self._decider.checkpoint(attempts)
        name = header.provenance.policy_hash
        if (name, found.attempts, found.counts, found.windows) != (self._used[-1], attempts, due.counts, due.windows):
            raise self.ledger.fault(attempts, "the next part's checkpoint is not the state in which this part ends")
        self._decider.follow(self._policy(name, header))
        self._same_release = header.provenance.wardn_version == __version__

    def _rulings(self, book: Rulebook, attempt: Attempt) -> Rulings:
        """Match the call again, unless part of it is masked, or matching has since changed for such a call."""
        if attempt.evidence:
            if attempt.masked and not holds_placeholder(attempt.args):
                raise self.ledger.fault(attempt.seq, "the call is marked as masked, but nothing in it is")
            if is_masked(attempt):
                return self._as_recorded(book, attempt)
        today = book.rule(attempt)
        if today.matching <= attempt.matching and (self._same_release or not attempt.evidence):
            return today
        self.outdated += attempt.matched_rule not in [ruling.rule_id for ruling in today.possible()]
        return self._as_recorded(book, attempt)

    def _as_recorded(self, book: Rulebook, attempt: Attempt) -> Rulings:
        if attempt.veto and attempt.matched_rule == GUARD and not attempt.evidence:
            return Rulings(guard_ruling(attempt.effect, attempt.effect_source, attempt.veto))
        try:
            return book.conclude(attempt, attempt.found())
        except KeyError as error:
            raise self.ledger.fault(
                attempt.seq, f"its evidence names the rule {error}, which the policy lacks"
            ) from None

    def _policy(self, name: str, source: Header | Reload) -> Policy:
        self._used.append(name)
        document = source.policy or {}
        # A secret in `judge` or `review` is masked in the embedded copy, which then has another hash.
        if policy_hash(document) != name and not holds_placeholder([document.get("judge"), document.get("review")]):
            raise WardnError(f"ledger {self.ledger.path}: the policy in it does not have its hash, {name}")
        self._is_other = bool(self._given) and name not in self._given
        self._objection = self._object_to(name, source.vars)
        return self.ledger.policy(source, self._given[name].document if name in self._given else None)

    def _object_to(self, name: str, recorded: dict[str, str]) -> str:
        if self._only and self._is_other:
            names = " or ".join(each.name for each in self._given.values())
            return f"another policy decided this call ({name}), not {names}"
        for variable, value in self._values.items():
            if (had := recorded.get(variable, value)) != value and not holds_placeholder(had):
                return f"the run had {variable}={had!r} here; to try another --var, add --what-if"
        return ""


class _LegacyReplay(_Checker):
    """Decides the calls of a `wardn-ledger/1` as wardn 0.3.0 did."""

    def __init__(self, ledger: Ledger, given: dict[str, _Given]) -> None:
        super().__init__(ledger)
        if not given:
            raise WardnError(f"ledger {ledger.path} is wardn-ledger/1, which holds no policy; give it with --policy")
        used = ledger.header.provenance.policy_hash
        _check_used(ledger, given, [used])
        self._document = given[used].document

    def run(self) -> int:
        from wardn.audit.v1.legacy import LegacyDecider

        try:
            self._decider = LegacyDecider(self._document)
            return super().run()
        except (KeyError, TypeError, AttributeError, ValueError):
            raise WardnError(f"ledger {self.ledger.path} names a policy that wardn 0.3.0 cannot have run") from None

    def decide(self, call: RecordedCall, committed: bool) -> None:
        attempt = call.attempt
        verdict = self._decider.decide(attempt, committed)
        if verdict != _recorded(attempt):
            raise self.differs(attempt, verdict)

    def note(self, item: Any) -> None:
        if isinstance(item, Tools):
            self._decider.learn(item)


def _check_used(ledger: Ledger, given: dict[str, _Given], used: list[str]) -> None:
    for digest, policy in given.items():
        if digest not in used:
            raise WardnError(
                f"ledger {ledger.path}, line 1: the run never used this policy, {policy.name} (its hash is {digest}; "
                f"the run had {', '.join(dict.fromkeys(used))}). To try another policy on this run, add --what-if"
            )
