"""The judge's model clients, for the current policy."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

import trio

from wardn.base import log
from wardn.core.records import Attempt
from wardn.judge import cards, questions
from wardn.judge.model import AT_ONCE, Model, Prompt, Unavailable
from wardn.policy.schema import Judge, Thresholds
from wardn.run.channels import Run

NAME = "judge"  # as `by` in the ledger


class ModelClients:
    """They are made on first use, and again when a reload changes `judge`. The old ones may finish their answers."""

    def __init__(self, run: Run, nursery: trio.Nursery) -> None:
        self.run = run
        self._nursery = nursery
        self._made_for: Judge | None = None
        self._models: tuple[Model, ...] = ()
        self._replaced = trio.Event()
        self._logged_problem = ""

    @property
    def settings(self) -> Judge:
        return self.run.rules.policy.judge or Judge(enabled=False)

    @property
    def thresholds(self) -> Thresholds:
        return self.settings.thresholds

    @property
    def problem(self) -> str:
        return self.mask(self._models[0].problem) if self._models else ""

    @property
    def card_model(self) -> Model:
        return self._current()[1]

    def mask(self, value: Any) -> Any:
        """It masks even if the policy lets the agent see secrets, because the judge's endpoint is another party."""
        return self.run.rules.screening.screen.masking(0).mask(value)

    def call_text(self, attempt: Attempt) -> str:
        return questions.call_text(f"{attempt.server}/{attempt.tool}", self.mask(attempt.args))

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """No fault in the judge's own work may end the run."""
        try:
            yield
        except Exception as error:
            if not self.run.stopping:
                log.warning(f"the judge failed: {self.mask(repr(error))}")

    def spawn(self, work: Callable[..., Awaitable[object]], *arguments: Any) -> None:
        async def guarded() -> None:
            with self.guarded():
                await work(*arguments)

        self._nursery.start_soon(guarded)

    async def score(self, question: Prompt) -> float:
        """Raises Unavailable."""
        model = self._current()[0]
        try:
            return await model.probability(question)
        finally:
            if model.problem != self._logged_problem:
                self._logged_problem = model.problem
                if model.problem:
                    log.warning(f"the judge is unavailable, and releases nothing for now: {self.problem}")
                else:
                    log.info("the judge answers again")

    async def scores(self, asked: Sequence[Prompt]) -> list[float]:
        """All of them, or Unavailable."""
        found, pending, failures = [0.0] * len(asked), iter(enumerate(asked)), []

        async def ask() -> None:
            try:
                for place, question in pending:
                    found[place] = await self.score(question)
            except Unavailable as error:
                failures.append(error)
                nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            for _ in range(AT_ONCE):
                nursery.start_soon(ask)
        if failures:
            raise failures[0]
        return found

    def _current(self) -> tuple[Model, ...]:
        """The model for questions, and the one for cards."""
        settings = self.settings
        if not settings.enabled:
            raise Unavailable("the policy has turned it off")
        if settings != self._made_for:
            self._replaced.set()
            self._made_for, self._replaced = settings, trio.Event()
            self._models = Model(settings), cards.card_model(settings)
            self.spawn(_close, self._models, self._replaced, cards.TIMEOUT_FACTOR * settings.timeout_s)
        return self._models


async def _close(models: tuple[Model, ...], replaced: trio.Event, last_answer_s: float) -> None:
    try:
        await replaced.wait()
        await trio.sleep(last_answer_s)
    finally:
        for model in models:
            model.close()
