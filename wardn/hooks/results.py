"""What a host reports after a tool: as a result for the governor, and back again once it is masked."""

import json
import re
from collections.abc import Callable
from typing import Any

from wardn.hooks import events, tools
from wardn.hooks.visits import Visit

QUESTION_TOOLS = ("AskUserQuestion", "ask_user", "request_user_input")

# Their responses repeat the whole file for the host's own use; the model reads only that the edit was made.
_EDITS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
_NO_TEXT = re.compile(r"type|mimeType|media_type")
_BOOKKEEPING = re.compile(r"mode|base64|returnDisplay|outputFile|\w+(?:Id|_id|Path)")
_VOLATILE = re.compile(r"\n(?:Process Group PGID|Background PIDs|Wall time): [\d., ]+(?:seconds)?$", re.MULTILINE)
_FAILED = re.compile(r"^Exit [Cc]ode: [1-9]", re.MULTILINE)
_UNMASKED = "wardn: the model read a secret in a failed call's output, which Claude Code lets no hook replace"
_UNTRUSTED = ("<untrusted_context>\n", "\n</untrusted_context>")  # Gemini's wrapping of what tools say


class Report:
    def __init__(self, visit: Visit) -> None:
        self._host, self._event = visit.host, visit.event
        self._built_in = tools.is_built_in(visit)
        self._name = str(visit.event["hook_event_name"])
        self._broke = self._name == "PostToolUseFailure"
        self._response = visit.event.get("error" if self._broke else "tool_response")
        whole = self._response if isinstance(self._response, dict) else {}
        self._structured = None if self._built_in or self._host == "claude" else whole.get("structuredContent")
        self._texts: list[str] = []
        if self._broke or visit.event["tool_name"] not in _EDITS:
            self._each_text(self._response, self._take)
        said_failure = self._built_in and self._host != "claude" and any(map(_FAILED.search, self._texts))
        self._failed = bool(self._broke or whole.get("isError") or whole.get("error") or said_failure)

    def result(self) -> dict[str, Any]:
        """In the shape of an MCP result, with one block for each text in the response."""
        result = {"content": [{"type": "text", "text": text} for text in self._texts], "isError": self._failed}
        return result if self._structured is None else {**result, "structuredContent": self._structured}

    def reply(self, screened: dict[str, Any]) -> events.Reply:
        """The answer that makes the host show `screened` instead, as far as this host can."""
        said = [block["text"] for block in screened["content"]]
        texts, notices = said[: len(self._texts)], said[len(self._texts) :]
        structured = screened.get("structuredContent")
        changed = texts != self._texts or structured != self._structured
        if changed and self._host != "claude":
            shown = "\n".join(texts if structured is None else [*texts, json.dumps(structured)])
            shown = shown.join(_UNTRUSTED) if self._host == "gemini" else shown
            return events.objection(
                self._host, "\n".join(["The tool ran. Its result, masked by wardn:", shown, *notices])
            )
        specific: dict[str, Any] = {"additionalContext": "\n".join(notices)} if notices else {}
        if changed and not self._broke:
            masked = iter(texts)
            specific["updatedToolOutput"] = self._each_text(self._response, lambda _: next(masked))
        reply = events.to_person(_UNMASKED) if changed and self._broke else {}
        return reply | ({"hookSpecificOutput": {"hookEventName": self._name, **specific}} if specific else {})

    def answers(self) -> list[tuple[str, str]]:
        """Each question that the person answered, with the answer, if the tool was the host's way of asking them."""
        if self._event["tool_name"] not in QUESTION_TOOLS or not self._built_in or self._failed:
            return []
        try:
            found: Any = self._response if self._host == "claude" else json.loads(self._texts[0])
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
        """By what hosts key answers with: Claude Code the text, Codex the id and Gemini the place."""
        items = enumerate(self._event["tool_input"].get("questions", []))
        return {str(key): str(item["question"]) for at, item in items for key in (at, item.get("id"), item["question"])}

    def _words(self, value: Any) -> list[str]:
        if isinstance(value, dict | list):
            return [
                word for item in (value.values() if isinstance(value, dict) else value) for word in self._words(item)
            ]
        return [value] if isinstance(value, str) and value else []

    def _take(self, text: str) -> str:
        if self._host == "gemini":
            text = text.removeprefix(_UNTRUSTED[0]).removesuffix(_UNTRUSTED[1])
        self._texts.append(_VOLATILE.sub("", text) if self._built_in and self._host != "claude" else text)
        return text

    def _each_text(self, value: Any, change: Callable[[str], str]) -> Any:
        """A copy of the response, in which each text that the model may read has been through `change`."""
        if isinstance(value, str):
            return change(value) if value else value
        if isinstance(value, list):
            return [self._each_text(item, change) for item in value]
        if isinstance(value, dict):
            return {
                key: item if self._skips(key, value) else self._each_text(item, change) for key, item in value.items()
            }
        return value

    def _skips(self, key: str, owner: dict[str, Any]) -> bool:
        if (
            owner is self._response
            and self._host != "claude"
            and key in ("returnDisplay", "structuredContent", "_meta")
        ):
            return True
        if key in ("data", "blob") and ("mimeType" in owner or "media_type" in owner):
            return True
        return bool(_NO_TEXT.fullmatch(key) or (self._built_in and _BOOKKEEPING.fullmatch(key)))
