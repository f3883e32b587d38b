"""Telling a person elsewhere that a call waits: the policy's `review.command` and `review.webhook`."""

import html
import subprocess
from collections.abc import Awaitable, Callable, Sequence
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

import trio

from wardn.base import log, posix
from wardn.base.jsontext import dumps, loads
from wardn.base.terminal import clipped
from wardn.review.items import full_name
from wardn.review.protocol import About, Item

TIMEOUT_S = 30
LAST_CHANCE_S = 3  # a job often ends right after its escalation, which must still be told
AT_ONCE = 8
BACKLOG = 2000


def event(run: str, about: About, item: Item) -> bytes:
    kind = "escalation" if item.state == "escalated" else "hold"
    choose = f" --run {run}" if kind == "hold" else ""
    text = f"wardn: {item.job or about.name} wants {full_name(item)} {item.summary} ({item.id}, rule {item.rule})"
    return dumps(
        {
            "event": kind,
            "text": html.escape(clipped(text, 400), quote=False),  # chat services read <...> as links and mentions
            # For Discord. In a code span, Markdown stays text.
            "content": f"`{clipped(text, 400).replace('`', '′')}`",
            "allowed_mentions": {"parse": []},
            "run": run,
            "about": about,
            "item": item,
            "approve": f"wardn review approve {item.id}{choose} --by NAME",
        }
    )


class Notifiers:
    """A notifier that is slow or broken costs a warning, and never changes a verdict."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._limits = {"command": trio.CapacityLimiter(AT_ONCE), "webhook": trio.CapacityLimiter(AT_ONCE)}
        self._scopes: set[trio.CancelScope] = set()

    def send(self, command: Sequence[str] | None, webhook: str | None, body: bytes, *, lasting: bool) -> None:
        """Only a `lasting` notice is still worth delivering once the run ends."""
        for what, deliver, target in (("command", _run, command), ("webhook", _post, webhook)):
            if target and len(self._scopes) >= BACKLOG:
                log.warning(f"review {what} skipped: {BACKLOG} notices are still waiting")
            elif target:
                scope = trio.CancelScope(shield=lasting)
                self._scopes.add(scope)
                self._nursery.start_soon(self._deliver, scope, what, deliver, target, body)

    def wind_down(self) -> None:
        for scope in self._scopes:
            scope.deadline = trio.current_time() + LAST_CHANCE_S

    async def _deliver(
        self, scope: trio.CancelScope, what: str, deliver: Callable[[Any, bytes], Awaitable[str]], to: Any, body: bytes
    ) -> None:
        problem = "it did not finish in time"
        with scope:
            async with self._limits[what]:
                with trio.move_on_after(TIMEOUT_S):
                    problem = await deliver(to, body)
        self._scopes.remove(scope)
        if problem:
            log.warning(f"review {what} failed: {problem}")


async def _run(command: Sequence[str], body: bytes) -> str:
    async def kill_group(process: trio.Process) -> None:
        posix.kill_group(process.pid)

    try:
        done = await trio.run_process(
            list(command),
            stdin=body + b"\n",
            stdout=subprocess.DEVNULL,  # ours belongs to the protocol
            stderr=subprocess.DEVNULL,
            check=False,
            start_new_session=True,
            deliver_cancel=kill_group,
        )
    except (OSError, ValueError) as error:
        return f"cannot run {command[0]}: {error}"
    return f"{command[0]} exited with {done.returncode}" if done.returncode else ""


async def _post(url: str, body: bytes) -> str:
    await trio.to_thread.run_sync(import_module, "wardn.base.http.client")  # the first time, this takes 50 ms
    from wardn.base.http.client import Broken, Client
    from wardn.base.http.dialing import Unreachable, kind_of
    from wardn.base.http.routes import retry_after_s

    while True:
        try:
            with Client() as client:
                response = await client.send("POST", url, {"content-type": "application/json"}, for_service(url, body))
                await response.aclose()
        except (Unreachable, Broken, ValueError) as error:
            return kind_of(error)  # a webhook's address is its secret, so no message repeats it
        problem = "" if response.is_success else f"HTTP {response.status}"
        pause_s = retry_after_s(response.status, response.header(b"retry-after"))
        if pause_s is None or pause_s > TIMEOUT_S:
            return problem
        await trio.sleep(max(pause_s, 0.1))


def for_service(url: str, body: bytes) -> bytes:
    """The event as this address takes it. Google Chat refuses unknown keys, and Teams' workflows show only cards."""
    host, text = urlsplit(url).hostname or "", loads(body)["text"]
    if host == "chat.googleapis.com":
        return dumps({"text": text})
    if host.endswith((".logic.azure.com", ".api.powerplatform.com")):
        block = {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": html.unescape(text)}]}  # no Markdown
        card = {"type": "AdaptiveCard", "version": "1.2", "body": [block]}
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        return dumps(loads(body) | {"type": "message", "attachments": [attachment]})
    return body
