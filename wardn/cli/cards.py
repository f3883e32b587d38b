"""`wardn cards` and `wardn card`: what the judge's model has made of skills."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from wardn.base.assignments import parse_vars
from wardn.base.errors import WardnError
from wardn.base.home import at_home
from wardn.base.terminal import clipped, printable, waiting
from wardn.cli.options import AsJson, PolicyName, Vars
from wardn.cli.output import local_time, print_json, print_table

if TYPE_CHECKING:
    from wardn.judge.cards import Card
    from wardn.judge.skills import Skill

SHORT_HASH = 12


def cards(*, as_json: AsJson = False) -> None:
    """List the cards that have been built from skills, newest first.

    Example: `wardn cards`
    """
    from wardn.judge.cards import all_stored

    found = all_stored()
    if as_json:
        print_json([_document(each) for each in found])
        return
    print_table(("HASH", "SKILL", "BUILT", "MODEL", "SOURCE"), map(_cells, found), "no cards yet")


def card(
    skill: str, /, *, rebuild: bool = False, policy: PolicyName | None = None, var: Vars = (), as_json: AsJson = False
) -> None:
    """Show a skill's card, building it first if there is none.

    Example: `wardn card skills/cleanup/SKILL.md --policy policy.json`

    Parameters
    ----------
    skill
        A SKILL.md or its folder; or a name or hash that `wardn cards` lists.
    rebuild
        Have the model write the card again, from the skill's file as it is now.
    policy
        The policy whose judge builds it.
    """
    text, key, found = _find(skill)
    if rebuild and (current := _as_it_is_now(text)):
        text, key = current, current.hash
    if rebuild or found is None:
        found = _build(text, key, policy, parse_vars(var))
    if as_json:
        print_json(_document(found))
        return
    built = local_time(found.built)
    head = f"{found.skill}  ({found.hash[:SHORT_HASH]}, from {found.source}, by {found.model}, {built})"
    print(*map(printable, [head, "", *found.text.expandtabs(4).splitlines()]), sep="\n")


def _find(given: str) -> "tuple[Skill, str, Card | None]":
    """The skill, the hash that its card goes by, and that card."""
    from wardn.judge.cards import all_stored, stored
    from wardn.judge.skills import Skill, read_skill_file
    from wardn.skills.files import FILE_NAME

    if "/" in given or Path(given).is_file() or Path(given, FILE_NAME).is_file():
        skill = read_skill_file(at_home(given))
        return skill, skill.hash, stored(skill.hash)
    known = [each for each in all_stored() if each.skill == given or (len(given) >= 4 and each.hash.startswith(given))]
    if not known:
        raise WardnError(f"{given} is neither a skill's file nor a name or hash that `wardn cards` lists")
    if len({each.source for each in known}) > 1:
        choices = ", ".join(f"{each.hash[:SHORT_HASH]} ({each.source})" for each in known)
        raise WardnError(f"{given} could be {choices}; give the hash or the file")
    newest = known[0]
    return Skill(newest.skill, newest.skill_text, newest.source), newest.hash, newest


def _as_it_is_now(skill: "Skill") -> "Skill | None":
    """The skill's file, if it came from one that this machine still has."""
    from wardn.judge.skills import read_skill_file

    path = Path(skill.source)
    return read_skill_file(path) if path.is_absolute() and path.is_file() else None


def _build(skill: "Skill", key: str, source: str | None, values: dict[str, str]) -> "Card":
    import trio

    from wardn.core.screening import Screening
    from wardn.judge.cards import build, card_model
    from wardn.policy.loading import load_policy

    if source is None:
        raise WardnError(f"building the card of {skill.name} takes a model; give --policy, with a `judge` in it")
    policy = load_policy(source, values).policy
    if policy.judge is None or not policy.judge.enabled:
        raise WardnError(f"policy {source} has no judge to build the card of {skill.name}")
    model, mask = card_model(policy.judge), Screening(policy, ()).screen.masking(0).mask

    async def write() -> "Card":
        try:
            return await build(skill, model, mask, key)
        except WardnError as error:
            raise WardnError(mask(f"the judge cannot build the card of {skill.name}: {error}")) from None
        finally:
            model.close()

    with waiting("building the card"):
        return trio.run(write)


def _cells(found: "Card") -> tuple[str, ...]:
    skill, model = clipped(found.skill, 40), clipped(found.model, 40)
    return found.hash[:SHORT_HASH], skill, local_time(found.built), model, printable(found.source)


def _document(found: "Card") -> dict[str, Any]:
    return {name: getattr(found, name) for name in ("hash", "skill", "source", "model", "built", "text")}
