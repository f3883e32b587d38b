"""A model behind an OpenAI-compatible endpoint, which answers yes-or-no questions with a probability."""

import contextlib
import hashlib
import math
import os
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import httpx2
import trio

from wardn.base import log
from wardn.base.bounded import keep_newest
from wardn.base.errors import WardnError
from wardn.base.http.client import Broken, Client, TooLarge
from wardn.base.http.dialing import Unreachable, kind_of
from wardn.base.jsontext import dumps
from wardn.base.terminal import clipped
from wardn.base.utf8 import to_bytes
from wardn.judge.completions import Choice, first_choice, from_logprobs, from_text
from wardn.policy.schema import Judge

AT_ONCE = 4
COOLDOWN_S = 30.0
LONGEST_COOLDOWN_S = 300.0
ANSWERS_KEPT = 2048
MAX_REPLY_BYTES = 1 << 20
ALWAYS_FITS_BYTES = 1900  # a token is at least a byte, and no server's default context is below 2,048 tokens
SAME_TOKENS = 16

_ONE_WORD = "Answer with one word, yes or no."
_A_PERCENTAGE = "Answer with only the probability that the answer is yes, from 0% to 100%."
_BY_TOKEN = {"max_tokens": 1, "temperature": 0, "logprobs": True, "top_logprobs": 5}  # some services allow no more


class Unavailable(WardnError):
    """There is no answer. The text says why, and never holds the address or the key."""


class _Rejected(Unavailable):
    """The endpoint did not like the request, which may be about its options."""


class _Truncated(Unavailable):
    """The endpoint read only a part of this prompt. Shorter ones still work."""


class Prompt(NamedTuple):
    system: str
    user: str


class Model:
    """One model at one endpoint, which is asked AT_ONCE questions at a time.

    After a failure it refuses at once for a cooldown, so that a dead endpoint costs one wait and not one per call.
    Each failure in a row doubles the cooldown. It also learns from replies whether the endpoint takes logprobs and a
    system role, and how long a prompt may be.
    """

    def __init__(self, settings: Judge, name: str | None = None, timeout_s: float = 0) -> None:
        self.name = name or settings.model or ""
        self.problem = ""  # the last failure, until an answer comes
        self.has_logprobs = True
        self._has_system_role = True
        self._settings = settings
        self._timeout_s = timeout_s or settings.timeout_s
        self._slots = trio.Semaphore(AT_ONCE)
        self._client = Client()
        self._scores: dict[bytes, float] = {}
        self._cooldown_until = -math.inf
        self._cooldown_s = COOLDOWN_S
        self._whole_below = 0.0  # a prompt that the endpoint counts as fewer tokens was not cut

    async def probability(self, question: Prompt) -> float:
        """That the answer is yes. Raises Unavailable."""
        key = hashlib.sha256(dumps(list(question))).digest()
        if (score := self._scores.get(key)) is None:
            async with self._slot():
                score = self._scores[key] = round(await self._ask(question), 4)
            keep_newest(self._scores, ANSWERS_KEPT)
        return score

    async def write(self, prompt: Prompt, max_tokens: int) -> str:
        """A whole text. Raises Unavailable."""
        async with self._slot():
            choice = None
            with contextlib.suppress(_Rejected):
                choice = await self._complete(prompt, "", {"max_tokens": max_tokens, "temperature": 0})
            if choice is None or choice.cut_short:  # reasoning models take neither option, or think the tokens away
                choice = await self._complete(prompt, "", {})
        if choice.cut_short or not choice.text:
            raise Unavailable(f"{self.name} wrote {'on past its limit' if choice.text else 'nothing'}")
        return choice.text

    def close(self) -> None:
        self._client.close()

    @contextlib.asynccontextmanager
    async def _slot(self) -> AsyncIterator[None]:
        self._refuse_in_cooldown()
        with trio.move_on_after(self._timeout_s) as queueing:
            await self._slots.acquire()
        if queueing.cancelled_caught:
            raise Unavailable("too many questions are waiting for it")
        try:
            self._refuse_in_cooldown()
            with trio.move_on_after(self._timeout_s) as answering:
                yield
            if answering.cancelled_caught:
                raise Unavailable(f"no answer came within {self._timeout_s:g} s")
        except _Truncated:
            raise
        except Unavailable as error:
            self._whole_below = 0  # it may come back with another context length
            if trio.current_time() >= self._cooldown_until:
                self.problem, self._cooldown_until = str(error), trio.current_time() + self._cooldown_s
                self._cooldown_s = min(2 * self._cooldown_s, LONGEST_COOLDOWN_S)
            raise
        else:
            self.problem, self._cooldown_until, self._cooldown_s = "", -math.inf, COOLDOWN_S
        finally:
            self._slots.release()

    def _refuse_in_cooldown(self) -> None:
        if trio.current_time() < self._cooldown_until:
            raise Unavailable(self.problem)

    async def _ask(self, question: Prompt) -> float:
        if self.has_logprobs:
            with contextlib.suppress(_Rejected):
                if (score := from_logprobs(await self._complete(question, _ONE_WORD, _BY_TOKEN))) is not None:
                    return score
        if (score := from_text(await self._complete(question, _A_PERCENTAGE, {}))) is None:
            raise Unavailable("its answer is neither yes, no nor a probability")
        if not self._scores:  # once they have worked, one odd answer is no reason to give them up
            self.has_logprobs = False
        return score

    async def _complete(self, prompt: Prompt, form: str, options: dict[str, Any]) -> Choice:
        user = f"{prompt.user} {form}".strip()
        if self._has_system_role:
            try:
                return await self._request({"system": prompt.system, "user": user}, options)
            except _Rejected as error:
                if not any(word in str(error).lower() for word in ("role", "developer instruction")):
                    raise
        choice = await self._request({"user": f"{prompt.system}\n\n{user}"}, options)
        self._has_system_role = False
        return choice

    async def _request(self, said: dict[str, str], options: dict[str, Any]) -> Choice:
        choice = await self._exchange(said, options)
        if sum(len(to_bytes(text)) for text in said.values()) > ALWAYS_FITS_BYTES:
            await self._check_whole(said, options, choice.prompt_tokens)
        return choice

    async def _check_whole(self, said: dict[str, str], options: dict[str, Any], tokens: int) -> None:
        """Raises _Truncated if the prompt did not fit the context, which Ollama and others cut without a word.

        Every prompt that is cut ends up as the same number of tokens, which is at least half of the context. So this
        one was cut if a longer one is counted the same.
        """
        if not tokens or tokens < self._whole_below:
            return
        longer = said | {"user": f"{'and ' * min(2 * tokens, 1 << 16)}\n\n{said['user']}"}
        try:
            briefly = options | {"max_tokens": 1} if options else {}
            counted = (await self._exchange(longer, briefly)).prompt_tokens
        except _Rejected:  # it refuses what does not fit
            self._whole_below = math.inf
            return
        self._whole_below = max(self._whole_below, counted // 2 - SAME_TOKENS)
        if abs(counted - tokens) <= SAME_TOKENS:
            why = f"{self.name} read only {tokens} tokens of a longer prompt; raise its server's context length"
            log.warning(f"the judge's answer is not used: {why} (for Ollama, OLLAMA_CONTEXT_LENGTH=32768)")
            raise _Truncated(why)

    async def _exchange(self, said: dict[str, str], options: dict[str, Any]) -> Choice:
        messages = [{"role": role, "content": content} for role, content in said.items()]
        status, body = await self._post(dumps({"model": self.name, "messages": messages, **options}))
        if status != 200:
            # OpenAI refuses logprobs with a 403, and gateways do with any status.
            about_options = status in (400, 422) or ("logprobs" in options and b"logprobs" in body.lower())
            why = " ".join(body.decode(errors="replace").replace(self._key() or "\0", "…").split())
            # The text of a refusal to authorise may quote a part of the key.
            why = "; check `judge.api_key_env`" if status in (401, 403) else f" {clipped(why, 200)}".rstrip()
            raise (_Rejected if about_options else Unavailable)(f"its endpoint answered HTTP {status}{why}")
        if (choice := first_choice(body)) is None:
            raise Unavailable("its endpoint's reply is not a chat completion; check `judge.url`")
        return choice

    async def _post(self, content: bytes) -> tuple[int, bytes]:
        headers = {"content-type": "application/json"}
        if key := self._key():
            headers["authorization"] = f"Bearer {key}"
        try:
            url = str(completions_url(self._settings.url or ""))
            async with await self._client.send("POST", url, headers, content) as response:
                return response.status, await response.body(MAX_REPLY_BYTES)
        except TooLarge:
            raise Unavailable(f"its endpoint's reply is larger than {MAX_REPLY_BYTES >> 20} MB") from None
        except (Unreachable, Broken, httpx2.InvalidURL, ValueError) as error:
            raise Unavailable(f"its endpoint cannot be reached ({kind_of(error)})") from None

    def _key(self) -> str:
        name = self._settings.api_key_env
        if name and not os.environ.get(name, "").strip():
            raise Unavailable(f"the variable {name}, which `judge.api_key_env` names, is not set")
        return os.environ[name].strip() if name else ""


def completions_url(given: str) -> httpx2.URL:
    """From a bare host, a base URL as OpenAI's clients take it, or the whole address."""
    url = httpx2.URL(given)
    base = url.path.rstrip("/") or "/v1"
    return url.copy_with(path=base.removesuffix("/chat/completions") + "/chat/completions")
