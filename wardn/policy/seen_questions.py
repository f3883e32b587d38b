"""What a rule's `seen` tests still have to ask of the agent's sets, once its other tests hold."""

from typing import NamedTuple

from wardn.policy import paths
from wardn.policy.constraints import (
    takes_lists_whole,
    tested_values,
    texts_to_look_up,
    value_test,
    values_at,
    wanted_seen_answer,
)
from wardn.policy.schema import Rule
from wardn.policy.subjects import Subject

MAX_LOOKUPS = 1000  # distinct values of one argument that `seen` looks up


class SeenQuestion(NamedTuple):
    """What a `seen` test asks. It holds if "every (or any) text is in one of the sets" is as `wanted`."""

    sets: tuple[str, ...]
    texts: list[str]
    every: bool
    wanted: bool


def seen_questions(rule: Rule, subject: Subject) -> list[SeenQuestion]:
    """Call it for a rule whose other tests hold. The rule matches if every one of these questions holds too."""
    sure, questions = rule.disposition == "allow", []
    for name, constraint in rule.match.args.items():
        if (wanted := wanted_seen_answer(constraint)) is None:
            continue
        keys = name.split(".")
        # Only a value that passes with the wanted answer, and fails with the other, has to be looked up.
        at_best, at_worst = (value_test(constraint, sure, keys[-1], seen) for seen in (wanted, not wanted))
        values = tested_values(
            values_at(subject.call.args, keys), paths.is_path_name(keys[-1]), takes_lists_whole(constraint)
        )
        open_values = [value for value in values if not at_worst(value, subject)]
        if not sure and len(open_values) < len(values):
            continue
        every = sure == wanted
        texts = {
            text: None for value in open_values if at_best(value, subject) for text in texts_to_look_up(value, every)
        }
        sets = tuple(constraint.sets)
        if len(texts) <= MAX_LOOKUPS:
            questions.append(SeenQuestion(sets, list(texts), every, wanted))
        elif sure:
            questions.append(SeenQuestion(sets, [], every=False, wanted=True))  # this never holds
    return questions
