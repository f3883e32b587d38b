"""What a host reports after a tool: as a result for the governor, and back again once it is masked."""

import json
from typing import Any

from wardn.hooks import tools
from wardn.hooks.event import HookEvent
from wardn.hooks.hosts.base import Reply
from wardn.hooks.texts import each_text

_WRAPPERS = {"content", "llmContent"}


class Report:
    """A tool's response, taken apart into the texts that the model may read."""

    def __init__(self, event: HookEvent) -> None:
        self._host, self._event = event.host, event.sent
        self._notes = event.notes
        self._built_in = tools.is_built_in(event)
        self._response = self._host.response(event.sent)
        whole = self._response if isinstance(self._response, dict) else {}
        self._structured = None
        self._texts: list[str] = []
        self._is_data = bool(whole) and not self._built_in and not whole.keys() & _WRAPPERS
        if self._is_data:  # kept whole, since its keys say which values are secret
            self._structured = whole
        else:
            each_text(self._host, event.sent, self._take)
            if not self._built_in and "structuredContent" in self._host.unread_keys:
                self._structured = whole.get("structuredContent")
        said_failure = self._host.failed(event.sent, self._texts if self._built_in else [])
        self._failed = bool(event.failed or said_failure or whole.get("isError") or whole.get("error"))

    def result(self) -> dict[str, Any]:
        """In the shape of an MCP result, with one block for each text in the response."""
        result = {"content": [{"type": "text", "text": text} for text in self._texts], "isError": self._failed}
        return result if self._structured is None else {**result, "structuredContent": self._structured}

    def reply(self, screened: dict[str, Any]) -> Reply:
        """The answer that makes the host show `screened` instead, as far as this host can."""
        said = [block["text"] for block in screened["content"]]
        texts, notices = said[: len(self._texts)], said[len(self._texts) :] + self._notes
        structured = screened.get("structuredContent")
        unchanged = texts == self._texts and structured == self._structured
        if unchanged or not self._host.can_replace(self._event):
            return self._host.context(self._event, notices)
        masked = iter(texts)
        response = structured if self._is_data else each_text(self._host, self._event, lambda _: next(masked))
        if isinstance(response, dict) and structured is not None and not self._is_data:
            response["structuredContent"] = structured
        text = "\n".join(texts if structured is None else [*texts, json.dumps(structured)])
        shown = f"The tool ran. Its result, masked by wardn and as text only:\n{text.join(self._host.wrapping)}"
        return self._host.replacement(self._event, response, shown, notices)

    def answers(self) -> list[tuple[str, str]]:
        """Each question that the person answered, with the answer, if the tool was the host's way of asking them."""
        if self._event["tool_name"] != self._host.question_tool or not self._built_in or self._failed:
            return []
        if self._texts and self._texts[0].startswith(self._host.answer_leads):
            return [("\n".join(self._words(self._event["tool_input"])), self._texts[0].partition(":")[2].strip())]
        try:
            found: Any = (
                self._response
                if isinstance(self._response, dict) and "answers" in self._response
                else json.loads(self._texts[0])
            )
            if "afkTimeoutMs" in found:  # the dialog closed by itself
                return []
            asked = self._questions()
            everything = "\n".join(dict.fromkeys(asked.values()))
            said = [(asked.get(key, everything or key), answer) for key, answer in found["answers"].items()]
            said.append((everything, found.get("response")))
            return [(question, words) for question, answer in said if (words := "\n".join(self._words(answer)))]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return []

    def _questions(self) -> dict[str, str]:
        """By each thing that a host may key an answer with: the place, the id and the text."""
        items = enumerate(self._event["tool_input"].get("questions", []))
        return {
            str(key): str(item["question"])
            for at, item in items
            for key in (at, item.get("id", item.get("header")), item["question"])
        }

    def _words(self, value: Any) -> list[str]:
        if isinstance(value, dict | list):
            return [
                word for item in (value.values() if isinstance(value, dict) else value) for word in self._words(item)
            ]
        return [value] if isinstance(value, str) and value else []

    def _take(self, text: str) -> str:
        text = text.removeprefix(self._host.wrapping[0]).removesuffix(self._host.wrapping[1])
        self._texts.append(self._host.steady(text) if self._built_in else text)
        return text
