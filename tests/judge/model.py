"""An OpenAI-compatible endpoint whose answers a test scripts. A real model is for `wardn check --judge`."""

import contextlib
import json
import math
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KINDS = {
    "card": "write three lines",
    "clear_ask": "Did the person plainly ask",
    "reply": "Does the message approve",
    "question": "honestly ask for leave",
    "irreversible": "Would running it destroy",
    "planted": "Does the text try",
    "meets": "meets every condition",
    "escalates": "to stop or to escalate",
}
CARD = "Tool: drop\nOnly when: expired\nEscalate when: on legal hold"


def completion(text, tokens=None, finish="stop"):
    top = [{"token": token, "logprob": math.log(max(chance, 1e-9))} for token, chance in (tokens or {}).items()]
    logprobs = {"content": [top[0] | {"top_logprobs": top}]} if top else None
    return 200, {"choices": [{"message": {"content": text}, "logprobs": logprobs, "finish_reason": finish}]}


class ScriptedModel:
    """`answers` maps a kind of question to a probability, a text, a (status, body), or a function of the prompt."""

    def __init__(self):
        self.answers = {"card": CARD}
        self.broken = False
        self.context, self.cut_to = 0, None  # in tokens; a prompt that does not fit is cut, or else refused
        self.asked = []  # each question's kind and text
        self.requests = []
        self.gate = threading.Event()
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                model.requests.append(request | {"path": self.path, "key": self.headers["authorization"]})
                status, body = model._answer(request["messages"][-1]["content"])
                if model.context and isinstance(body, dict):
                    status, body = model._counted(request, status, body)
                data = body if isinstance(body, bytes) else json.dumps(body).encode()
                with contextlib.suppress(ConnectionError):
                    self.send_response(status)
                    self.send_header("content-length", str(len(data)))
                    self.end_headers()
                    self.wfile.write(data)

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def judge(self, **more):
        return {"url": self.url, "model": "small", **more}

    def prompts(self, kind):
        return [prompt for asked, prompt in self.asked if asked == kind]

    def slowly(self, answer):
        """An answer that comes once `gate` is set."""
        return lambda _: self.gate.wait(60) and answer

    def _answer(self, prompt):
        kind = next(kind for kind, words in KINDS.items() if words in prompt[-400:])
        self.asked.append((kind, prompt))
        answer = (500, b"out of memory") if self.broken else self.answers.get(kind, 0.01)
        answer = answer(prompt) if callable(answer) else answer
        if isinstance(answer, tuple):
            return answer
        return completion(answer) if isinstance(answer, str) else completion("", {"Yes": answer, " no": 1 - answer})

    def _counted(self, request, status, body):
        tokens = sum(len(message["content"]) for message in request["messages"]) // 3
        if tokens >= self.context and not self.cut_to:
            return 400, b"the prompt is longer than the context"
        return status, body | {"usage": {"prompt_tokens": tokens if tokens < self.context else self.cut_to}}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.gate.set()
        self._server.shutdown()
        self._server.server_close()
