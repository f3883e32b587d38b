"""A session's snapshots, as a door uses them. The work is done in a thread, one piece at a time."""

import contextlib
import functools
import os
import time
from collections.abc import AsyncIterator, Callable, Iterable
from pathlib import Path

import trio

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.project import project_root, root_kept
from wardn.core.records import Files
from wardn.mcp.config.pins import pins_path
from wardn.policy.loading import policy_file
from wardn.policy.schema import Snapshots
from wardn.revert.snapshots import holdings
from wardn.revert.snapshots.attribution import Session, Span
from wardn.revert.snapshots.coverage import OwnFiles
from wardn.revert.snapshots.entries import shown
from wardn.revert.snapshots.holdings import Holdings
from wardn.revert.snapshots.recorder import Recorder
from wardn.revert.snapshots.reverting import note_file
from wardn.revert.snapshots.targets import Beginning, intent_of
from wardn.revert.snapshots.tree import QuietPeriod
from wardn.run.policy_watch import load_for
from wardn.run.settings import RunSettings

FIRST_COPY_S = 10.0  # a write waits this long for the copy of the project
GIVE_UP_S = 25.0  # and this long in all, as when another process holds the store
UNWRITTEN_S = 0.1  # a call that began in a quiet period is put into the store once it has run this long
_WAITING_JOBS = 256


class _Job:
    """`step` runs in the thread, again and again until it says that it is done."""

    def __init__(self, step: Callable[[], bool], seq: int) -> None:
        self.step, self.seq = step, seq
        self.done = trio.Event()


class ProjectSnapshots:
    """Nothing is saved until `configure` has been given settings that are enabled.

    No failure here stops a call. The call goes on uncovered, and a `Files` record says so.

    A call that begins while nothing in the project changes (a `QuietPeriod`) is kept in `_unwritten`, and not in the
    store. It is forgotten if that lasts until its end. Otherwise, or once it has run for UNWRITTEN_S, the recorder
    adopts it.
    """

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.root = recorder.root
        self._send, self._receive = trio.open_memory_channel[_Job](_WAITING_JOBS)
        self._records: list[Files] = []
        self._made: list[Files] = []  # in the round that the thread is working on
        self._notes: list[str] = []
        self._note = os.fsencode(note_file(recorder.store.folder, recorder.session.key))  # looked for at each result
        self._unwritten: dict[int, tuple[QuietPeriod, Span]] = {}  # by seq, oldest first
        self._some_unwritten = trio.Event()
        self._started = False
        self.enabled = False

    def configure(self, settings: Snapshots) -> None:
        """The first time that they are enabled, the copy of the project begins."""
        self._recorder.settings, self.enabled = settings, settings.enabled
        if self.enabled and not self._started:
            self._started = True
            self._send.send_nowait(_Job(self._start, 0))

    async def begin(self, calls: list[Beginning]) -> None:
        """Before calls that are no reads are run."""
        since = time.monotonic()
        if self.enabled:
            await self._do(*(_Job(functools.partial(self._begin, each, since), each.seq) for each in calls))

    def begin_at_once(self, call: Beginning) -> bool:
        """Instead of `begin`, while nothing in the project changes. It spares a server's small calls the thread."""
        if (quiet_period := self._recorder.tree.quiet_period) is None:
            return False
        try:
            intent = intent_of(call.call, call.shell_argument)
            span = intent and self._recorder.span_while_quiet(quiet_period, call.seq, intent)
        except (OSError, ValueError):
            return False
        if span:
            self._unwritten[call.seq] = quiet_period, span
            self._some_unwritten.set()
        return span is not None

    def end_at_once(self, seq: int) -> bool:
        """Instead of `end`, if the quiet period has lasted. The call changed nothing, so the store never has it."""
        if over := seq in self._unwritten and self._unwritten[seq][0] is self._recorder.tree.quiet_period:
            del self._unwritten[seq]
        return over

    async def end(self, seq: int | None = None, ran_s: float | None = None) -> None:
        """Record what a call changed, now that it has ended. With no `seq`, end the calls that were never reported."""
        since = time.monotonic()

        def step() -> bool:
            records = self._recorder.end(seq, since, ran_s)
            self._made.extend(records or ())
            return records is not None

        if self._started and (seq or self._recorder.has_open_calls):
            await self._do(*self._adoptions([seq or 0]), _Job(step, seq or 0))

    async def holdings(self, targets: list[str]) -> Holdings:
        """What these absolute paths and globs hold now. Like a write, it may wait for the first copy."""
        since, found = time.monotonic(), list[Holdings]()

        def step() -> bool:
            left = FIRST_COPY_S - (time.monotonic() - since)
            if self._recorder.tree.busy and left > 0:
                return False
            found.append(holdings.holdings(self._recorder, targets, left))
            return True

        if self.enabled and targets:
            await self._do(_Job(step, 0))
        unknown = Holdings()
        for target in targets:
            unknown.lacks(shown(os.fsencode(target), self.root), holdings.NOT_YET if self.enabled else holdings.OFF)
        return found[0] if found else unknown

    def take_records(self, seq: int | None = None) -> list[Files]:
        """For the ledger: those that are ready and have not been taken, or only one call's."""
        taken = [record for record in self._records if seq in (None, record.seq)]
        self._records = [record for record in self._records if seq not in (None, record.seq)]
        return taken

    def put_back(self, records: list[Files], notes: list[str]) -> None:
        """What was taken, and could not be delivered."""
        self._records[:0], self._notes[:0] = records, notes

    def take_notes(self) -> list[str]:
        """For the agent: what `wardn revert` has done since it was last told."""
        notes, self._notes = self._notes, []
        if os.access(self._note, os.F_OK):
            with contextlib.suppress(OSError):
                note = Path(os.fsdecode(self._note))
                taken = note.replace(note.with_suffix(".told"))
                notes += taken.read_text(errors="replace").splitlines()
                taken.unlink()
        return notes

    async def run(self) -> None:
        jobs: list[_Job] = []
        failed = False  # background work is then not tried again until a call comes
        try:
            while True:
                if not jobs and (failed or not (self._started and self._recorder.has_work)):
                    jobs.append(await self._receive.receive())
                with contextlib.suppress(trio.WouldBlock):
                    while True:
                        jobs.append(self._receive.receive_nowait())
                finished, failed = await trio.to_thread.run_sync(self._round, jobs)
                self._records += self._made
                self._made.clear()
                for job in finished:
                    job.done.set()
                jobs = [job for job in jobs if not job.done.is_set()]
        finally:
            with trio.CancelScope(shield=True), contextlib.suppress(OSError, WardnError):
                await trio.to_thread.run_sync(self._recorder.close)

    async def write_long_calls(self) -> None:
        """So that other sessions know of them, and a crash does not forget them."""
        while True:
            await self._some_unwritten.wait()
            await trio.sleep(UNWRITTEN_S)
            before = time.time() - UNWRITTEN_S
            await self._do(
                *self._adoptions([seq for seq, (_, span) in self._unwritten.items() if span.started < before])
            )
            if not self._unwritten:
                self._some_unwritten = trio.Event()

    def _adoptions(self, seqs: list[int]) -> list[_Job]:
        def step(span: Span) -> bool:
            self._recorder.adopt(span)
            return True

        spans = [self._unwritten.pop(seq)[1] for seq in seqs if seq in self._unwritten]
        return [_Job(functools.partial(step, span), span.seq) for span in spans]

    def _begin(self, call: Beginning, since: float) -> bool:
        recorder, waited = self._recorder, time.monotonic() - since
        if recorder.tree.busy and waited < FIRST_COPY_S:
            return False
        if waited > GIVE_UP_S - 1:  # the tool may be running by now
            raise WardnError("the store was busy")
        if intent := intent_of(call.call, call.shell_argument):
            recorder.begin(call.seq, intent, asked=call.asked, patience_s=FIRST_COPY_S - waited, since=since)
        return True

    def _start(self) -> bool:
        self._recorder.start_pass()
        return True

    def _round(self, jobs: list[_Job]) -> tuple[list[_Job], bool]:
        """A step of each job, or else a slice of background work. Returns the finished jobs, and whether any failed."""
        finished: list[_Job] = []
        failed = False
        for job in jobs:
            try:
                if not job.step():
                    continue
            except Exception as error:  # even a fault of our own must not take the session's calls down
                failed = True
                _warn(error)
                if job.seq:
                    self._made.append(Files(job.seq, uncovered=f"the snapshots failed: {_without_paths(error)}"))
            finished.append(job)
        if not finished:
            try:
                self._recorder.work()
            except Exception as error:
                failed = True
                _warn(error)
        return finished, failed

    async def _do(self, *jobs: _Job) -> None:
        """The jobs go on if their caller leaves."""
        with trio.move_on_after(GIVE_UP_S):
            for job in jobs:
                try:
                    self._send.send_nowait(job)  # without a pause, so that they are done in one round
                except trio.WouldBlock:
                    await self._send.send(job)
            for job in jobs:
                await job.done.wait()


@contextlib.asynccontextmanager
async def open_snapshots(
    folder: str, session: Session, run: RunSettings, own_folders: Iterable[Path] = ()
) -> AsyncIterator[ProjectSnapshots]:
    """The snapshots of the project that `folder` is in."""
    ledger = Path(session.ledger) if session.ledger else None
    if ledger:
        session = Session(session.key, session.peer, session.host, os.path.realpath(ledger), ledger.stat().st_ino)
    policy = policy_file(run.policy)
    settings = [policy, policy and pins_path(policy), *run.own_files]
    with contextlib.suppress(WardnError):  # a policy that has broken since the run began
        settings += load_for(run).files
    own = OwnFiles(_real(settings), _real([ledger, run.queue]), _real([*own_folders, run.sign_key]))
    root = project_root(folder)
    snapshots = ProjectSnapshots(Recorder(os.fsencode(root), session, own))
    with root_kept(root):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(snapshots.run)
            nursery.start_soon(snapshots.write_long_calls)
            yield snapshots
            nursery.cancel_scope.cancel()


def _real(paths: Iterable[Path | None]) -> frozenset[bytes]:
    return frozenset(os.fsencode(os.path.realpath(path)) for path in paths if path)


def _warn(error: Exception) -> None:
    log.warning(f"snapshots: {error if isinstance(error, OSError | WardnError) else repr(error)}")


def _without_paths(error: Exception) -> str:
    """A ledger holds nothing of this machine."""
    if isinstance(error, WardnError):
        return str(error).rpartition(": ")[2]
    return getattr(error, "strerror", None) or type(error).__name__
