"""The end of an agent's turn. The gate runs in the hook's own process, which has the person's environment."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wardn.base.errors import WardnError
from wardn.hooks.event import UNFINISHED, read_event
from wardn.hooks.hosts.base import Reply
from wardn.skills import active, gates

_RECORDING_S = 5.0  # of the hook's time, kept for the governor
_SESSIONS_KEPT = 64


def at_stop(document: dict[str, Any], until: float, send: Callable[..., Reply]) -> Reply:
    event = read_event(document)
    skill, unhooked = active.find(event.project, event.cwd), event.host.unhooked_results(event.sent)
    if skill is None or skill.result is None:
        if unhooked:
            return send(unhooked=unhooked)
        with contextlib.suppress(WardnError):  # unreported calls end here, and a judge hears what the agent last said
            send(start=False)
        return {}
    left_s = until - time.monotonic()
    outcome = gates.run(skill.result, Path(skill.project), left_s - min(_RECORDING_S, left_s / 3))
    used = 0 if outcome.passed else skill.used.get(event.session, 0) + 1
    count_rounds(skill.project, event.session, used)
    name, label, rounds = skill.name, skill.result.gate.label, skill.rounds

    def reply(output: str) -> Reply:
        if outcome.passed:
            return {}
        if used > rounds:
            told = f"wardn: skill {name} is NOT done. Its gate {label} still fails after {rounds} round(s)."
            return event.host.to_person(f"{told}\n{output}")
        told = f"{UNFINISHED} The gate {label} of skill {name} failed (round {used} of {rounds})."
        return event.host.objection(f"{told} Fix what it reports, then finish again.\n{output}")

    record = {"skill": name, "gate": label, "passed": outcome.passed, "output": outcome.output}
    try:
        return send(gate=record, reply=reply(outcome.output), unhooked=unhooked)
    except WardnError as error:  # the gate's verdict stands, but nothing can mask its output
        unrecorded = f"The gate's result could not be recorded: {error}"
        return reply(unrecorded) or event.host.to_person(f"wardn: {unrecorded}")


def count_rounds(project: str, session: str, used: int) -> None:
    skill = active.find(project)  # afresh: the person may have ended the skill while its gate ran
    if skill and skill.used.get(session, 0) != used:
        others = [(other, count) for other, count in skill.used.items() if other != session]
        skill.used = dict([*others[-_SESSIONS_KEPT:], (session, used)])
        skill.save()
