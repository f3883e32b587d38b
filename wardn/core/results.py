"""What becomes of a server's answers: masked records, undos, taint, and the notices that steer an agent."""

from collections import Counter, defaultdict
from typing import Literal

from wardn.base.jsontext import dumps
from wardn.core import recording, undo, wording
from wardn.core.answers import Answer
from wardn.core.commands import Command, Entry, Keep, Stage, Warn
from wardn.core.decider import Decider
from wardn.core.records import Capture, Notice, Record, Reversal, Taint
from wardn.core.screening import Screening, call_digest
from wardn.guards.repeats import Repeats
from wardn.guards.screen import PLANTED, SECRET, Masking
from wardn.policy.schema import CaptureSpec


class Steering:
    """How often each agent has been steered since its person last spoke, and what it keeps failing at."""

    def __init__(self) -> None:
        self.repeats: defaultdict[str, Repeats] = defaultdict(Repeats)
        self.used: Counter[str] = Counter()

    def spend(self, agent: str, budget: int) -> bool:
        if self.used[agent] >= budget:
            return False
        self.used[agent] += 1
        return True

    def reset(self, agent: str) -> None:
        self.repeats.pop(agent, None)
        self.used.pop(agent, None)


class Results:
    def __init__(self, decider: Decider, screening: Screening, commands: list[Command]) -> None:
        self.screening = screening
        self.steering = Steering()
        self._decider = decider
        self._commands = commands

    def masking(self, entry: Entry) -> Masking:
        if entry.masking is None:
            entry.masking = self.screening.screen.masking(entry.seq)
        return entry.masking

    def capture(self, entry: Entry, spec: CaptureSpec) -> Capture:
        record = recording.capture_record(entry, spec, self._undo_masking(entry))
        self._keep(entry, record)
        return record

    def screen(
        self, entry: Entry, answer: Answer, after: undo.State | None = None
    ) -> tuple[list[Record], Taint | None, Answer]:
        """A result's records, the taint that it brings, and what the agent gets."""
        ruling, screening = entry.ruling, self.screening
        masked, untrusted = answer, None
        try:
            if flags := screening.sniff(answer.raw) & screening.wanted & (SECRET | PLANTED):
                masked, untrusted = screening.answer(answer, flags, self.masking(entry))
            result = masked.record(entry.seq)
            if ruling.rule and ruling.rule.inverse and entry.stage is not Stage.UNNUMBERED:
                plan = undo.plan(ruling.rule, entry.call.args, entry.state, answer)
                result.reversal = recording.reversal_record(entry, plan, after, self._undo_masking(entry))
                self._keep(entry, result.reversal)
        except ValueError as error:
            failure = {"content": [{"type": "text", "text": f"wardn: {error}"}], "isError": True}
            return self.screen(entry, Answer.of(failure), after)
        records: list[Record] = [result]
        shown, taint = answer if ruling.reveal else masked, None
        if answer.planted is not None:
            untrusted = untrusted or wording.JUDGED
        if untrusted or ruling.taints:
            # A rule has tainted the agent already, unless a reviewer cleared that while the call ran.
            reason = untrusted or wording.TAINTS_RULE.format(rule=ruling.rule_id)
            if untrusted or not self._decider.tainted(entry.call.agent):
                scores = None if answer.planted is None else {"planted": answer.planted}
                taint = Taint(entry.seq, reason, entry.call.agent, scores=scores)
            if text := self._steer(entry, "taint", wording.TAINT.format(reason=reason), records):
                shown = shown.with_notice(text)
        if result.is_error and (text := self.failed(entry, records)):
            shown = shown.with_notice(text)
        return records, taint, shown

    def failed(self, entry: Entry, records: list[Record]) -> str:
        """Note that the call failed or was refused. Returns what to tell the agent, and adds to its `records`."""
        stuck = self.steering.repeats[entry.call.agent].failed(entry.arrival, call_digest(entry.call))
        return self._steer(entry, "repeat", wording.REPEAT, records) if stuck else ""

    def _steer(self, entry: Entry, about: Literal["repeat", "taint"], text: str, records: list[Record]) -> str:
        records.append(Notice(entry.seq, about, entry.call.agent))
        self._commands.append(Warn(f"call {entry.seq} ({entry.call.tool}): {text.removeprefix('wardn notice: ')}"))
        return text if self.steering.spend(entry.call.agent, self._decider.book.policy.steer_budget) else ""

    def _undo_masking(self, entry: Entry) -> Masking | None:
        return self.masking(entry) if self.screening.wanted & SECRET else None

    def _keep(self, entry: Entry, piece: Capture | Reversal | None) -> None:
        if piece and piece.masked:
            text = dumps(piece)
            secrets = {name: secret for name, secret in self.masking(entry).found.items() if name.encode() in text}
            self._commands.append(Keep(entry, piece, secrets))
