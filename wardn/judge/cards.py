"""Cards: a skill's conditions for its destructive tools, condensed by a model and kept in the state folder."""

import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from wardn.base.errors import WardnError
from wardn.base.files import write_private
from wardn.base.home import state_folder, state_path
from wardn.base.jsontext import dumps, loads
from wardn.base.utf8 import to_bytes
from wardn.judge import questions
from wardn.judge.model import Model, Unavailable
from wardn.judge.skills import MAX_SKILL_BYTES, Skill
from wardn.policy.schema import Judge

MAX_CARD_BYTES = 8 << 10
MAX_CARD_TOKENS = 2048
TIMEOUT_FACTOR = 6  # writing a card may take this many times `timeout_s`


class Card(msgspec.Struct):
    hash: str  # of the skill's text
    skill: str
    source: str
    model: str
    built: float
    text: str
    skill_text: str  # masked; to build it again from


def card_model(settings: Judge) -> Model:
    return Model(settings, settings.card_model, TIMEOUT_FACTOR * settings.timeout_s)


async def build(skill: Skill, model: Model, mask: Callable[[str], str], key: str = "") -> Card:
    """Write a skill's card and store it. Raises WardnError. Nothing is ever cut: the lost part could be a condition."""
    if len(to_bytes(skill.text)) > MAX_SKILL_BYTES:
        raise Unavailable(f"the skill is longer than {MAX_SKILL_BYTES >> 10} KB")
    masked = mask(skill.text)
    text = await model.write(questions.card(masked), MAX_CARD_TOKENS)
    if len(to_bytes(text)) > MAX_CARD_BYTES:
        raise Unavailable(f"{model.name} wrote a card longer than {MAX_CARD_BYTES >> 10} KiB")
    if questions.BLANK in text:
        raise Unavailable(f"{model.name} copied the form instead of filling it in; set `judge.card_model`")
    card = Card(key or skill.hash, mask(skill.name), mask(skill.source), model.name, time.time(), text, masked)
    try:
        write_private(state_folder("cards") / f"{card.hash}.json", dumps(card))
    except OSError as error:
        raise WardnError(f"cannot store the card: {error.strerror}") from None
    return card


def stored(skill_hash: str) -> Card | None:
    return _read(state_path() / "cards" / f"{skill_hash}.json")


def all_stored() -> list[Card]:
    """Newest first."""
    found = filter(None, map(_read, (state_path() / "cards").glob("*.json")))
    return sorted(found, key=lambda card: -card.built)


def _read(path: Path) -> Card | None:
    """A damaged card is as good as none, and is built again."""
    try:
        card = msgspec.convert(loads(path.read_bytes()), Card)
    except (OSError, ValueError):
        return None
    return card if card.hash == path.stem else None
