"""`wardn hook --connect URL`: the session's process decides nothing, and passes events on to a `wardn serve`."""

from pathlib import Path

import httpx2
import msgspec
import trio
from msgspec.structs import replace

from wardn.base.errors import WardnError
from wardn.base.home import state_path
from wardn.base.http.client import Broken, Client
from wardn.base.http.dialing import Unreachable
from wardn.base.jsontext import dumps
from wardn.guards.secrets.known import occurring
from wardn.hooks import link
from wardn.hooks.event import HookEvent
from wardn.hooks.hosts.base import Reply
from wardn.hooks.vetoes import absent_among
from wardn.run.env_files import EnvFiles


class RemoteDoor:
    """Stands in for `HookDoor`. It adds what the server cannot know of this machine, and posts the event there."""

    def __init__(self, url: str, own_files: tuple[Path, ...], project: str) -> None:
        self._url = url
        try:
            given = httpx2.URL(url)
            if given.scheme not in ("http", "https") or not given.host:
                raise httpx2.InvalidURL(url)
        except httpx2.InvalidURL:
            raise WardnError(f"--connect {url} is not a URL such as http://127.0.0.1:8848/mcp") from None
        self._target = given.copy_with(path=given.path.rstrip("/").removesuffix("/mcp").removesuffix("/hook") + "/hook")
        self._own_files = list(map(str, own_files))
        self._env_files, self._looking = EnvFiles([project]), trio.CapacityLimiter(1)
        self.client = Client()

    async def answer(self, event: HookEvent) -> Reply:
        """Cancelling it closes the connection, which withdraws a held call."""
        token = event.token
        if not (token.isascii() and token.isprintable()):
            raise WardnError("WARDN_TOKEN is not a token from `wardn token add`")
        headers = {"content-type": "application/json"} | ({"authorization": f"Bearer {token}"} if token else {})
        known = await trio.to_thread.run_sync(self._known_in, event, limiter=self._looking)
        event = replace(event, token="", own_files=self._own_files, state=[str(state_path())], known=known)
        event.absent = absent_among(self._own_files)
        try:
            status, body = await self._post(headers, dumps(event))
        except (Unreachable, Broken, trio.TooSlowError) as error:
            why = str(error) or f"it was silent for {link.SILENCE_S:g} s"
            raise WardnError(f"no answer from {self._url} ({why}); check that `wardn serve` runs there") from None
        if status in (401, 403):
            raise WardnError(f"{self._url} refuses the token; set WARDN_TOKEN to an agent's from `wardn token add`")
        if status != 200:
            raise WardnError(f"{self._url} answered {status} {httpx2.codes.get_reason_phrase(status)}; see its log")
        return link.unpack(body)

    async def _post(self, headers: dict[str, str], event: bytes) -> tuple[int, bytes]:
        """While a call is held, the gate keeps sending signs of life."""
        with trio.fail_after(link.SILENCE_S) as silence:
            async with await self.client.send("POST", str(self._target), headers, event) as response:
                parts = []
                while part := await response.next_part():
                    parts.append(part)
                    silence.relative_deadline = link.SILENCE_S
                return response.status, b"".join(parts)

    def _known_in(self, event: HookEvent) -> list[str]:
        """Only the values that the event holds anyway are named, so the others never leave this machine."""
        self._env_files.refresh()
        seen = [event.sent, event.earlier + event.output, event.unhooked, event.reply, msgspec.to_builtins(event.disk)]
        return occurring(self._env_files.secrets, seen)
