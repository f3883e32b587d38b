"""The skills that have entered a run, and their cards."""

import time
from collections import defaultdict
from pathlib import PurePosixPath

import trio

from wardn.audit.calls import Ledger
from wardn.base import log
from wardn.base.errors import WardnError
from wardn.core.records import Attempt
from wardn.guards.strings import strings_in
from wardn.judge import cards, skills
from wardn.judge.cards import Card
from wardn.judge.model import Unavailable
from wardn.judge.model_clients import ModelClients
from wardn.judge.skills import Mention, Skill
from wardn.ledger import runs
from wardn.policy.calls import Place
from wardn.skills.files import FILE_NAME

MOST_SKILLS = 200  # for one agent

_EVERYONE = None


class SkillCards:
    """A skill counts for the agent that read it, or for all if the run was given it. Its card is built once."""

    def __init__(self, models: ModelClients) -> None:
        self._models = models
        self._skills: defaultdict[str | None, dict[str, Skill]] = defaultdict(dict)
        self._cards: dict[str, Card] = {}
        self._building: defaultdict[str, trio.Lock] = defaultdict(trio.Lock)
        self._opened = time.time()
        self._began: float | None = None

    def give(self, skill: Skill, agent: str | None = _EVERYONE) -> None:
        if skill.hash not in self._skills[agent]:
            self._skills[agent][skill.hash] = skill
            self._models.spawn(self._prepare, skill)

    async def take(self, mentions: list[Mention], agent: str | None, place: Place) -> list[Skill]:
        """Add the skills behind these mentions, unless the run may have written them. Returns those that count."""
        taken = []
        for mention in mentions:
            for skill in await trio.to_thread.run_sync(skills.resolve, mention, place, abandon_on_cancel=True):
                if skill.hash not in self._skills_of(agent) and (why := await self._why_no_card(skill, agent)):
                    log.warning(f"skill {self._models.mask(skill.source)} gets no card: {why}")
                else:
                    self.give(skill, agent)
                    taken.append(skill)
        return taken

    def naming(self, agent: str, tool: str, programs: list[str]) -> list[Skill]:
        """The skills that name the tool, or any of the programs that a shell tool would run."""
        return [skill for skill in self._skills_of(agent).values() if any(map(skill.names, [tool, *programs]))]

    async def card(self, skill: Skill) -> Card:
        """Waits for one that is being built. Raises Unavailable."""
        async with self._building[skill.hash]:
            if skill.hash not in self._cards:
                try:
                    card = cards.stored(skill.hash) or await cards.build(
                        skill, self._models.card_model, self._models.mask
                    )
                except WardnError as error:
                    raise Unavailable(self._models.mask(f"skill {skill.name} has no card: {error}")) from None
                self._cards[skill.hash] = card
        return self._cards[skill.hash]

    def _skills_of(self, agent: str | None) -> dict[str, Skill]:
        return self._skills[_EVERYONE] | self._skills[agent]

    async def _prepare(self, skill: Skill) -> None:
        try:
            await self.card(skill)
        except Unavailable as error:
            log.warning(str(error))

    async def _why_no_card(self, skill: Skill, agent: str | None) -> str:
        if len(self._skills[agent]) >= MOST_SKILLS:
            return f"the agent has {MOST_SKILLS} already"
        try:
            written = await trio.to_thread.run_sync(self._written, skill, abandon_on_cancel=True)
        except WardnError as error:
            return str(error)
        return "it was written during this run" if written else ""

    def _written(self, skill: Skill) -> bool:
        """Whether it changed since the run's first start. For a file on another machine, only the ledger can tell."""
        ledger = self._models.run.ledger_path
        if self._began is None:
            starts = (run.started for run in runs.list_runs() if run.ledger == str(ledger))
            self._began = next(starts, self._opened)
        if skill.changed is not None:
            return skill.changed >= self._began
        if skill.local_file_changed >= self._began:  # a tool may give the file in another form, such as JSON
            return True
        names = {name.lower() for name in (FILE_NAME, skill.name, PurePosixPath(skill.source).parent.name) if name}
        for record in Ledger(ledger):
            if isinstance(record, Attempt) and record.effect != "read" and not record.refusal:
                if record.tool.lower() in skills.SKILL_TOOLS:
                    continue
                if any(name in text.lower() for text in strings_in(record.args) for name in names):
                    return True
        return False
