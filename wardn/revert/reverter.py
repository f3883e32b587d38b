"""Deciding, for one change after another, whether it can safely be undone, and undoing it."""

from collections import defaultdict
from typing import Any, Literal

import msgspec

from wardn.base.errors import WardnError
from wardn.core.answers import HEAD_CHARS, text_of
from wardn.core.records import Step
from wardn.core.screening import Screening
from wardn.core.undo import State, check_for
from wardn.guards.strings import rewrite_strings
from wardn.ledger.vault import UndoSecrets
from wardn.policy.schema import DEFAULT_ABSENT
from wardn.revert import files, graph
from wardn.revert.blockers import Blockers
from wardn.revert.changes import Change
from wardn.revert.forecast import Forecast
from wardn.revert.progress import Progress, Unfinished
from wardn.revert.recipes import Check, Recipe, holds, recipe_of
from wardn.revert.servers import Server, Servers

Status = Literal["undone", "nothing", "earlier", "remains"]

_ENDINGS = {"well": "", "error": "the call failed, perhaps partway, and ", "unknown": "its outcome is unknown, and "}


class Outcome(msgspec.Struct):
    """What became of one call. All of it is masked, and long texts are cut."""

    seq: int
    server: str
    tool: str
    args: dict[str, Any]
    status: Status
    why: str = ""
    steps: list[Step] = []


class _NothingToUndo(Exception):
    pass


class Reverter:
    """Undoes changes, which must come newest first.

    A change is undone only if its target is still as the call left it, and no later change to that target remains.
    Inside this class, a WardnError gives the reason why one call remains; it never ends the revert.
    """

    def __init__(
        self,
        vault: UndoSecrets,
        servers: Servers,
        progress: Progress,
        screening: Screening,
        *,
        dry_run: bool,
        force: bool,
    ) -> None:
        self._vault = vault
        self._servers = servers
        self._progress = progress
        self._screening = screening
        self._force = force
        self._forecasts: defaultdict[str, Forecast] | None = defaultdict(Forecast) if dry_run else None
        self._blockers: defaultdict[str, Blockers] = defaultdict(Blockers)

    def pass_over(self, change: Change) -> None:
        """Leave a change in place."""
        if change.ended != "error" and change.seq not in self._progress.finished:
            self._blockers[change.server].add(change)

    async def revert(self, change: Change) -> Outcome:
        recipe = Recipe()
        outcome = Outcome(change.seq, change.server, change.tool, self._shown(change.args, change, recipe), "earlier")
        if change.seq in self._progress.finished:
            self._forget_secrets(change)
            return outcome
        try:
            if change.hosted:
                raise WardnError("it was left to the agent's host, so wardn captured nothing")
            recipe = recipe_of(change, self._vault)
            await self._undo(change, recipe, outcome)
            outcome.status = "undone"
        except (_NothingToUndo, WardnError) as reason:
            outcome.status = "remains" if isinstance(reason, WardnError) else "nothing"
            outcome.why = self._shown(str(reason), change, recipe)
            self._progress.write("refused" if outcome.status == "remains" else "settled", change.seq, why=outcome.why)
            if outcome.status == "remains":
                self.pass_over(change)
        if outcome.status != "remains":
            self._forget_secrets(change)
        return outcome

    def _forget_secrets(self, change: Change) -> None:
        for piece in (change.capture, change.reversal) if self._forecasts is None else ():
            if piece:
                self._vault.forget(change.seq, piece)

    async def _undo(self, change: Change, recipe: Recipe, outcome: Outcome) -> None:
        if recipe.is_idle(change):
            raise _NothingToUndo("it changed nothing")
        may_be_idle = change.ended != "well" or recipe.before.get("exists") is False
        if not recipe.steps and not (recipe.read and may_be_idle):
            raise WardnError(_no_undo(change, recipe))
        server = await self._servers.get(change.server, change.roots)
        if later := self._blockers[change.server].blocking(change, server):
            raise WardnError(f"seq {later} changed the same target later, and is not undone")
        now = await self._look(server, recipe.read, recipe.absent) if recipe.read else None
        if now and recipe.read and recipe.check and not holds(recipe.check, now):
            emptied = await files.holds_only_moved_aside(recipe.read, now, server, self._look)
            now = now | {"value": ""} if emptied else now
        unfinished = self._progress.unfinished.get(change.seq)
        if unfinished:
            self._verify_rest(change, recipe, now, unfinished)
        else:
            await self._notice_no_effect(change, recipe, now, server)
            self._verify(change, recipe, now)
        for step in recipe.steps:
            (await self._server_of(step, change)).require(step)
            graph.refuse_loss(step, now or {})
        for index in range(unfinished.steps_done if unfinished else 0, len(recipe.steps)):
            step = recipe.steps[index]
            step = await files.without_overwriting(step, await self._server_of(step, change), self._look)
            shown = Step(step.tool, self._shown(step.args, change, recipe), step.server)
            if self._forecasts is None:
                await self._take(change, recipe, server, index, step, shown)
            else:
                self._forecasts[server.name].apply(server, recipe, step)
            outcome.steps.append(shown)

    async def _server_of(self, step: Step, change: Change) -> Server:
        return await self._servers.get(step.server or change.server, change.roots)

    async def _notice_no_effect(self, change: Change, recipe: Recipe, now: State | None, server: Server) -> None:
        move = files.moved(change.tool, change.args)
        if now and (change.ended != "well" or not recipe.steps) and recipe.is_as_before(now):
            if move and change.ended == "unknown" and await files.is_there(move[0], server, self._look) is False:
                raise WardnError("its outcome is unknown, and both its source and its destination are gone")
            raise _NothingToUndo("its target is as it was before the call")
        # A read that fails twice shows nothing by itself: only the server's own refusal says that the call did nothing.
        if now and change.ended == "error" and recipe.fails_as_before(now):
            raise _NothingToUndo("it failed, and its target is as much out of reach as before")
        if move and change.ended == "error" and not recipe.steps and await files.is_there(move[0], server, self._look):
            raise _NothingToUndo("the move failed, and its source is still there")

    def _verify(self, change: Change, recipe: Recipe, now: State | None) -> None:
        """Raises WardnError unless the undo may run."""
        if not recipe.steps:
            raise WardnError(_no_undo(change, recipe))
        if change.seen_before and recipe.before.get("exists") is False:
            raise WardnError("its capture took a failed read for absence, though the target was there just before")
        if now is None or recipe.read is None:
            if change.ended != "well":
                self._need_force(f"{_ENDINGS[change.ended]}no capture shows whether it took effect")
        elif recipe.check is None:
            self._need_force(f"{_ENDINGS[change.ended]}no check can tell whether its target has changed since")
        elif "failed" in now:
            unreadable = f"its target cannot be read ({now['failed']})"
            if not (change.legacy and recipe.check.get("expect_absent")):  # to 0.3.0, any failure was absence
                raise WardnError(unreadable)
            self._need_force(f"{unreadable}, which may or may not mean that it is absent")
        elif not holds(recipe.check, now):
            state = "has changed since the run" if now["exists"] else "is gone"
            raise WardnError(f"drifted: its target {state}")

    def _verify_rest(self, change: Change, recipe: Recipe, now: State | None, unfinished: Unfinished) -> None:
        """The same, where an earlier revert had begun this undo."""
        check = unfinished.check if unfinished.steps_done else recipe.check
        untouched = bool(now and check and holds(check, now))
        restored = bool(now and recipe.is_as_before(now))
        if restored and not untouched and unfinished.steps_done == len(recipe.steps) - 1:
            raise _NothingToUndo("an interrupted revert had already undone it")
        if unfinished.in_flight and (now is None or (restored and untouched)):
            self._need_force("a revert was interrupted during this undo, and nothing shows whether it took effect")
        if not unfinished.steps_done:
            self._verify(change, recipe, now)
        elif now is not None:
            self._verify(change, msgspec.structs.replace(recipe, check=check), now)

    async def _take(self, change: Change, recipe: Recipe, server: Server, index: int, step: Step, shown: Step) -> None:
        taker = await self._server_of(step, change)
        fields: dict[str, Any] = {"step": index, "server": taker.name, "tool": shown.tool, "args": shown.args}
        self._progress.write("intent", change.seq, **fields)
        result = await taker.call(step)
        failed, content = result.get("isError") is True, result.get("content", [])
        fields |= {"is_error": failed, "content": self._shown(content, change, recipe)}
        try:
            if index + 1 < len(recipe.steps) and not failed:
                fields["more"] = True
                fields["check"] = await self._check_between_steps(change, recipe, server)
            elif not failed and recipe.read and recipe.writes_back(step):
                fields["is_error"] = True  # until it is seen to be back; to write it again does no harm
                if not recipe.is_as_before(await server.look(recipe.read, recipe.absent)):
                    raise WardnError(f"its undo {step.tool} was accepted, but its target does not read as it did")
                fields["is_error"] = False
        finally:
            self._progress.write("undo", change.seq, **fields)
        if failed:
            place = f" at step {index + 1} of {len(recipe.steps)}" if len(recipe.steps) > 1 else ""
            raise WardnError(f"its undo {step.tool} failed{place}: {text_of(content)}")

    async def _check_between_steps(self, change: Change, recipe: Recipe, server: Server) -> Check | None:
        state = await server.look(recipe.read, recipe.absent) if recipe.read else {}
        # The hash of a short text with a secret in it would let anyone test guesses at that secret.
        return check_for(state) if self._masked(state, change, recipe) == state else None

    async def _look(self, server: Server, read: Step, absent: str = DEFAULT_ABSENT) -> State:
        if self._forecasts is None:
            return await server.look(read, absent)
        return await self._forecasts[server.name].look(server, read, absent)

    def _need_force(self, doubt: str) -> None:
        if not self._force:
            raise WardnError(f"{doubt}; --force undoes it anyway")

    def _masked(self, value: Any, change: Change, recipe: Recipe) -> Any:
        secrets = sorted(recipe.secrets.items(), key=lambda pair: -len(pair[1]))

        def hide(text: str, _name: str) -> str:
            for placeholder, secret in secrets:
                text = text.replace(secret, placeholder)
            return text

        return self._screening.mask(rewrite_strings(value, hide), change.seq)

    def _shown(self, value: Any, change: Change, recipe: Recipe) -> Any:
        def cut(text: str, _name: str) -> str:
            return text if len(text) <= HEAD_CHARS else f"{text[:HEAD_CHARS]}… ({len(text)} characters)"

        return rewrite_strings(self._masked(value, change, recipe), cut)


def _no_undo(change: Change, recipe: Recipe) -> str:
    if "lossy" in recipe.before:
        why = "its target could not be captured without loss, as with a binary file"
    elif "failed" in recipe.before:
        why = f"its capture failed ({recipe.before['failed']})"
    elif "unresolved" in recipe.before:
        why = "the call lacks an argument that its capture needs"
    else:
        why = "no undo was recorded"
    return _ENDINGS[change.ended] + why
