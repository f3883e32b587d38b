"""Reading a chat completion: its text, and the probability of yes in its logprobs or in what it says."""

import contextlib
import math
import re
from typing import Any

import msgspec

from wardn.base.jsontext import loads
from wardn.base.utf8 import to_bytes

_VERDICTS = {"yes": True, "true": True, "no": False, "false": False}
_VERDICT_KEYS = ("answer", "verdict", "decision", "result", "response", "yes")
_CHANCE_KEYS = ("probability", "probability_yes", "yes_probability", "p_yes", "prob", "p", "score", "yes")

_NUMBER = r"(?:\d{1,3}(?:\.\d+)?|\.\d+)(?:e-\d{1,3})?"
_LABEL = (
    r"(?:(?:so,? |therefore,? |the |my |final )*(?:answer|verdict|probability)[a-z ]{0,30}(?::|=| is) *)?(?:about |~)?"
)
_CHANCE = re.compile(rf"({_NUMBER}) ?(%|percent)?")
# An answer ends its sentence or clause: "No doubt" and "2 files match" are none.
_ANSWER = re.compile(rf"{_LABEL}(yes|no|true|false|{_NUMBER}(?: ?%| percent)?)(?:\Z|[.,:;!](?: |\Z)| [-\u2013—] | ?\()")
_DECORATION = re.compile(r"\\boxed|\\text|[*_`\"'#$\\{}]")


class _Token(msgspec.Struct):
    token: str
    logprob: float | None = None
    top_logprobs: "list[_Token] | None" = None


class _Part(msgspec.Struct):
    type: str = "text"
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    reasoning: Any = None
    reasoning_content: Any = None


class Choice(msgspec.Struct):
    message: _Message
    logprobs: Any = None
    finish_reason: str | None = None
    prompt_tokens: int = 0  # from the reply's `usage`; 0 if it has none

    @property
    def cut_short(self) -> bool:
        return self.finish_reason == "length"

    @property
    def text(self) -> str:
        """Without any thinking, whose opening tag may have been in the chat template."""
        content = self.message.content or ""
        text = content if isinstance(content, str) else "".join(part.text for part in content if part.type == "text")
        return text.rpartition("</think>")[2].partition("<think>")[0].strip()


def first_choice(body: bytes) -> Choice | None:
    try:
        reply = loads(body)
        choice = msgspec.convert(reply["choices"][0], Choice)
    except (ValueError, LookupError, TypeError):
        return None
    with contextlib.suppress(ValueError, LookupError, TypeError):
        choice.prompt_tokens = int(reply["usage"]["prompt_tokens"])
    return choice


def from_logprobs(choice: Choice) -> float | None:
    """None unless the model mostly meant to answer yes or no."""
    try:
        first = msgspec.convert(choice.logprobs["content"][0], _Token)
    except (ValueError, LookupError, TypeError):
        return None
    if choice.message.reasoning or choice.message.reasoning_content:  # then the token begins a thought
        return None
    options = [(each.token, each.logprob) for each in first.top_logprobs or [first]]
    chances = [(token.strip(" \n▁Ġ").lower(), math.exp(min(log, 0))) for token, log in options if log is not None]
    yes, no = (sum(chance for token, chance in chances if token == word) for word in ("yes", "no"))
    if not yes + no >= 0.5:
        return None
    # The other answer may be just too unlikely to be listed.
    unlisted = max(min(1 - sum(chance for _, chance in chances), *(chance for _, chance in chances)), 0)
    yes, no = yes or unlisted, no or unlisted
    return yes / (yes + no)


def from_text(choice: Choice) -> float | None:
    """The answer that opens or closes the text. None if it has none, or if its answers disagree."""
    if choice.cut_short:
        return None
    text = choice.text.lower()
    with contextlib.suppress(ValueError):
        start, end = text.index("{"), text.rindex("}") + 1
        if not (text[:start].strip("`json \n") or text[end:].strip("` \n")):
            return _from_fields(loads(to_bytes(text[start:end])))
    lines = [line for line in map(str.strip, _DECORATION.sub("", text).splitlines()) if line]
    if not lines:
        return None
    closing = re.split(r"(?<=[.!]) +", lines[-1])[-1]
    first, last = _ANSWER.match(lines[0]), _ANSWER.fullmatch(closing)
    if first and re.match(r"\d+\. ", lines[0]):  # a numbered list
        first = None
    stated: list[Any] = [found[1] for found in (first, last) if found]
    if first:  # as in "Yes (90%)"
        stated += re.findall(rf"{_NUMBER} ?%|\b0\.\d+", lines[0][first.end() :][:40])
    return _agreed(stated)


def _from_fields(fields: dict[str, Any]) -> float | None:
    stated = [fields[key] for key in dict.fromkeys([*_VERDICT_KEYS, *_CHANCE_KEYS]) if key in fields]
    score = _agreed(stated)
    if score in (0, 1) and "confidence" in fields:
        sure = _chance(fields["confidence"])
        if sure is None or sure < 0.5:
            return None
        return sure if score else 1 - sure
    return score


def _agreed(stated: list[Any]) -> float | None:
    words = [str(each).strip(". ").lower() for each in stated]
    verdicts = {_VERDICTS[word] for word in words if word in _VERDICTS}
    chances = {_chance(each) for each, word in zip(stated, words, strict=True) if word not in _VERDICTS}
    if len(verdicts) > 1 or len(chances) > 1:
        return None
    if not chances:
        return float(verdicts.pop()) if verdicts else None
    chance = chances.pop()
    # "No, 95%" may be a confidence or a contradiction.
    return None if chance is None or (verdicts and chance != 0.5 and verdicts != {chance > 0.5}) else chance


def _chance(value: Any) -> float | None:
    found = _CHANCE.fullmatch(str(value).strip())
    if not found or value == "1":  # 1%, or certain?
        return None
    number = float(found[1])
    chance = number / 100 if found[2] or number > 1 else number
    return chance if chance <= 1 else None
