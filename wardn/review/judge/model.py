"""A model behind an OpenAI-compatible endpoint, which answers yes-or-no questions with a probability."""

import contextlib
import hashlib
import math
import os
import re
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import httpx2
import msgspec
import trio

from wardn.base.addresses import is_loopback
from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps
from wardn.base.terminal import clipped
from wardn.core.policy import Judge

AT_ONCE = 4
COOLDOWN_S = 30.0
LONGEST_COOLDOWN_S = 300.0
ANSWERS_KEPT = 2048
MAX_REPLY_BYTES = 1 << 20

_ONE_WORD = "Answer with one word, yes or no."
_A_PERCENTAGE = "Answer with only the probability that the answer is yes, from 0% to 100%."
_BY_TOKEN = {"max_tokens": 1, "temperature": 0, "logprobs": True, "top_logprobs": 5}  # some services allow no more
_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_STATED = re.compile(r"(\d{1,3}(?:\.\d+)?) ?%|([01](?:\.\d+))|(0|100|[2-9]|[1-9]\d)|(yes|no)")


class Unavailable(WardnError):
    """There is no answer. The text says why, and never holds the address or the key."""


class _Rejected(Unavailable):
    """The endpoint did not like the request, which may be about its options."""


class Prompt(NamedTuple):
    system: str
    user: str


class _Token(msgspec.Struct):
    token: str
    logprob: float | None = None
    top_logprobs: "list[_Token] | None" = None


class _Logprobs(msgspec.Struct):
    content: list[_Token] | None = None


class _Message(msgspec.Struct):
    content: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None

    @property
    def text(self) -> str:
        return _THINKING.sub("", self.message.content or "").strip()


class _Completion(msgspec.Struct):
    choices: list[_Choice]


class Model:
    """After a failure it refuses at once for a while, so that a dead endpoint costs one wait and not one per call."""

    def __init__(self, settings: Judge, name: str | None = None, timeout_s: float = 0) -> None:
        self.name = name or settings.model or ""
        self.problem = ""  # the last failure, until an answer comes
        self.has_logprobs = True
        self._settings = settings
        self._timeout_s = timeout_s or settings.timeout_s
        self._turns = trio.Semaphore(AT_ONCE)
        self._client: httpx2.AsyncClient | None = None
        self._scores: dict[bytes, float] = {}
        self._resting_until = -math.inf
        self._cooldown_s = COOLDOWN_S

    async def probability(self, question: Prompt) -> float:
        """That the answer is yes. Raises Unavailable."""
        key = hashlib.sha256(dumps(list(question))).digest()
        if (score := self._scores.get(key)) is None:
            async with self._turn():
                score = self._scores[key] = round(await self._ask(question), 4)
            if len(self._scores) > ANSWERS_KEPT:
                del self._scores[next(iter(self._scores))]
        return score

    async def write(self, prompt: Prompt, max_tokens: int) -> str:
        """A whole text. Raises Unavailable."""
        async with self._turn():
            try:
                choice = await self._complete(prompt, "", {"max_tokens": max_tokens, "temperature": 0})
            except _Rejected:  # reasoning models take neither option
                choice = await self._complete(prompt, "", {})
        if choice.finish_reason == "length" or not choice.text:
            raise Unavailable(f"{self.name} wrote {'on past its limit' if choice.text else 'nothing'}")
        return choice.text

    async def aclose(self) -> None:
        if self._client:
            with trio.move_on_after(0.05, shield=True):
                await self._client.aclose()

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        self._check_rested()
        with trio.move_on_after(self._timeout_s) as queueing:
            await self._turns.acquire()
        if queueing.cancelled_caught:
            raise Unavailable("too many questions are waiting for it")
        try:
            self._check_rested()
            with trio.move_on_after(self._timeout_s) as answering:
                yield
            if answering.cancelled_caught:
                raise Unavailable(f"no answer came within {self._timeout_s:g} s")
        except Unavailable as error:
            if trio.current_time() >= self._resting_until:
                self.problem, self._resting_until = str(error), trio.current_time() + self._cooldown_s
                self._cooldown_s = min(2 * self._cooldown_s, LONGEST_COOLDOWN_S)
            raise
        else:
            self.problem, self._resting_until, self._cooldown_s = "", -math.inf, COOLDOWN_S
        finally:
            self._turns.release()

    def _check_rested(self) -> None:
        if trio.current_time() < self._resting_until:
            raise Unavailable(self.problem)

    async def _ask(self, question: Prompt) -> float:
        if self.has_logprobs:
            with contextlib.suppress(_Rejected):
                if (score := _from_logprobs(await self._complete(question, _ONE_WORD, _BY_TOKEN))) is not None:
                    return score
        score = _from_text((await self._complete(question, _A_PERCENTAGE, {})).text)
        if not self._scores:  # once they have worked, one odd answer is no reason to give them up
            self.has_logprobs = False
        return score

    async def _complete(self, prompt: Prompt, form: str, options: dict[str, Any]) -> _Choice:
        user = f"{prompt.user} {form}".strip()
        messages = [{"role": "system", "content": prompt.system}, {"role": "user", "content": user}]
        status, body = await self._post(dumps({"model": self.name, "messages": messages, **options}))
        if status in (401, 403):  # the text of such a reply may quote the key
            raise Unavailable(f"its endpoint answered HTTP {status}; check `judge.api_key_env`")
        if status != 200:
            said = " ".join(body.decode(errors="replace").replace(self._key() or "\0", "…").split())
            failure = _Rejected if status in (400, 422) else Unavailable
            raise failure(f"its endpoint answered HTTP {status} {clipped(said, 200)}".strip())
        try:
            return msgspec.json.decode(body, type=_Completion).choices[0]
        except (ValueError, IndexError, RecursionError):
            raise Unavailable("its endpoint's reply is not a chat completion; check `judge.url`") from None

    async def _post(self, content: bytes) -> tuple[int, bytes]:
        headers = {"content-type": "application/json"}
        if key := self._key():
            headers["authorization"] = f"Bearer {key}"
        try:
            url = completions_url(self._settings.url or "")
            self._client = self._client or _client_for(url)
            async with self._client.stream("POST", url, content=content, headers=headers) as response:
                body = b""
                async for part in response.aiter_bytes():
                    if len(body := body + part) > MAX_REPLY_BYTES:
                        raise Unavailable(f"its endpoint's reply is larger than {MAX_REPLY_BYTES >> 20} MB")
                return response.status_code, body
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, OverflowError) as error:
            raise Unavailable(f"its endpoint cannot be reached ({type(error).__name__})") from None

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


def _client_for(url: httpx2.URL) -> httpx2.AsyncClient:
    """A proxy in the environment is for other machines, and plain HTTP need not wait for certificates to load."""
    local = is_loopback(url.host)
    verify = not (local and url.scheme == "http")
    return httpx2.AsyncClient(timeout=None, transport=httpx2.AsyncHTTPTransport(verify=verify) if local else None)


def _from_logprobs(choice: _Choice) -> float | None:
    """None unless the model mostly meant to say yes or no."""
    tokens = choice.logprobs.content if choice.logprobs else None
    mass = {"yes": 0.0, "no": 0.0}
    for option in tokens[0].top_logprobs or tokens[:1] if tokens else ():
        if (word := option.token.strip(" \n▁Ġ").lower()) in mass and option.logprob is not None:
            mass[word] += math.exp(min(option.logprob, 0))
    total = sum(mass.values())
    return mass["yes"] / total if total >= 0.5 else None


def _from_text(text: str) -> float:
    found = _STATED.fullmatch(text.strip("*`\"'. \n").lower())
    if found and found[4]:
        return float(found[4] == "yes")
    if found and (score := float(found[2]) if found[2] else float(found[1] or found[3]) / 100) <= 1:
        return score
    raise Unavailable("its answer is neither yes, no nor a probability")
