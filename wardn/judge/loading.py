"""The run's judge, made when a policy first has one. Until then nothing else in this folder is imported."""

from typing import TYPE_CHECKING

import trio

from wardn.run.channels import Run

if TYPE_CHECKING:
    from wardn.judge.reviewer import RunJudge


class JudgeLoader:
    def __init__(self, run: Run, nursery: trio.Nursery) -> None:
        self.loaded: RunJudge | None = None  # it stays, and follows the run, while a later policy has no judge
        self._run, self._nursery = run, nursery

    def active(self) -> "RunJudge | None":
        if not self._run.rules.has_judge:
            return None
        if self.loaded is None:
            from wardn.judge.reviewer import RunJudge

            self.loaded = RunJudge(self._run, self._nursery)
        return self.loaded
