"""The card check: whether a job's held call may run with nobody there."""

import trio

from wardn.core.records import Approval, Attempt
from wardn.judge import questions
from wardn.judge.evidence import Evidence
from wardn.judge.model import Prompt, Unavailable
from wardn.judge.model_clients import NAME, ModelClients
from wardn.judge.skill_cards import SkillCards
from wardn.review.targets import short_list, targets_of

MOST_TARGETS = 100


async def check_cards(models: ModelClients, skill_cards: SkillCards, evidence: Evidence, attempt: Attempt) -> Approval:
    """Every target must meet some governing card, and no card may escalate it. Raises Unavailable."""
    subject = models.run.rules.book.subject(attempt)
    targets = models.mask(targets_of(subject))
    if len(targets) > MOST_TARGETS:
        raise Unavailable(f"it checks at most {MOST_TARGETS} targets in one call")
    acting = [part.command for part in subject.parts() if part.command and part.effect != "read"]
    programs = [command.text.partition(" ")[0].rpartition("/")[2] or command.text for command in acting]
    skills = skill_cards.naming(attempt.agent, attempt.tool, programs)
    covered = programs and all(any(skill.names(program) for skill in skills) for program in programs)
    if not (covered or any(skill.names(attempt.tool) for skill in skills)):
        return Approval(attempt.seq, "ask", NAME, f"no card governs {attempt.tool}")

    call, cards = models.call_text(attempt), [(await skill_cards.card(skill)).text for skill in skills]

    def ask() -> list[Prompt]:
        """What an agent wrote itself can count against its call, but never for it."""
        asked: list[Prompt] = []
        for target in targets:
            independent, whole = evidence.about(target), evidence.about(target, own_too=True)
            for card in cards:
                asked += (
                    questions.meets(card, independent, call, target),
                    questions.escalates(card, whole, call, target),
                )
        return asked

    found = await models.scores(await trio.to_thread.run_sync(ask, abandon_on_cancel=True))

    scores: dict[str, float] = {}
    unmet, escalated, threshold, answers = [], [], models.thresholds.card, iter(found)
    for number, target in enumerate(targets, 1):
        by_card = [(next(answers), next(answers)) for _ in cards]  # in the order of `ask`
        meets, escalates = map(max, zip(*by_card, strict=True))
        scores |= {f"meets.{number}": meets, f"escalates.{number}": escalates}
        if escalates >= threshold:
            escalated.append(target)
        elif meets < threshold:
            unmet.append(target)
    reasons = [f"a card says to escalate: {short_list(escalated)}"] if escalated else []
    reasons += [f"the run's evidence meets no card for: {short_list(unmet)}"] if unmet else []
    return Approval(attempt.seq, "ask" if reasons else "approve", NAME, "; ".join(reasons), "card", scores)
