"""Reading what the person answered to a host's question tool."""

import json
from typing import Any

from wardn.base.jsontext import strings


def from_json(asked: Any, response: Any, texts: list[str]) -> list[tuple[str, str]]:
    """Most hosts give an object with `answers`, as the response or as its text. Any other shape has no answers."""
    try:
        found = response if isinstance(response, dict) and "answers" in response else json.loads(texts[0])
        questions = {  # a host keys an answer by the question's place, id or text
            str(key): str(item["question"])
            for place, item in enumerate(asked.get("questions", []))
            for key in (place, item.get("id", item.get("header")), item["question"])
        }
        everything = "\n".join(dict.fromkeys(questions.values()))
        said = [(questions.get(key, everything or key), answer) for key, answer in found["answers"].items()]
        said.append((everything, found.get("response")))
        return [(question, words) for question, answer in said if (words := joined(answer))]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return []


def joined(value: Any) -> str:
    """All the texts in a value, one on each line."""
    return "\n".join(text for text in reversed(list(strings(value))) if text)
