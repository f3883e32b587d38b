"""What a host reports after a tool: as a result for the governor, and back again once it is masked."""

import json
from typing import Any

from wardn.hooks import tools
from wardn.hooks.event import HookEvent
from wardn.hooks.hosts.base import Reply
from wardn.hooks.texts import each_text


class Report:
    """A tool's response, taken apart into the texts that the model may read."""

    def __init__(self, event: HookEvent) -> None:
        self._host, self._event = event.host, event.sent
        self._notes = event.notes
        self._built_in = tools.is_built_in(event)
        response = self._host.response(event.sent)
        whole = response if isinstance(response, dict) else {}
        self._structured = None
        self._texts: list[str] = []
        self._is_data = bool(whole) and not self._built_in and whole.keys().isdisjoint(self._host.content_keys)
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
        return self._host.answers(self._event, self._texts)

    def _take(self, text: str) -> str:
        text = text.removeprefix(self._host.wrapping[0]).removesuffix(self._host.wrapping[1])
        self._texts.append(self._host.without_run_details(text) if self._built_in else text)
        return text
