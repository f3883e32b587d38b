"""A scripted model on loopback that speaks the streaming APIs of Anthropic, OpenAI (Responses) and Gemini."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Use:
    """A turn in which the model calls one tool. Any other turn is a string, which ends the model's answer."""

    tool: str
    input: dict | str  # a string is the body of a free-form tool, such as Codex's apply_patch
    namespace: str = ""


class Model(ThreadingHTTPServer):
    def __init__(self, turns):
        super().__init__(("127.0.0.1", 0), Handler)
        self.turns = list(turns)
        self.requests = []  # what the agent sent before each turn, as JSON text
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next_turn(self, request):
        if not request.get("tools"):
            return "ok"  # a side job of the host, such as naming the conversation
        self.requests.append(json.dumps(request, ensure_ascii=False))
        return self.turns.pop(0) if self.turns else "Finished."


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        speakers = {"/v1/messages": anthropic, "/v1/responses": openai, ":streamGenerateContent": gemini}
        path = self.path.partition("?")[0]
        speak = next((speak for end, speak in speakers.items() if path.endswith(end)), None)
        if speak is None:
            return self.send_error(404)
        events = speak(self.server.next_turn(request), f"call_{len(self.server.requests)}")
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        return None

    def log_message(self, *_):
        pass


def anthropic(turn, call_id):
    if isinstance(turn, Use):
        block = {"type": "tool_use", "id": call_id, "name": turn.tool, "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(turn.input)}, "tool_use"
    else:
        block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": turn}, "end_turn"
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "model": "mock", "content": []}
    return [
        {"type": "message_start", "message": {**message, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def openai(turn, call_id):
    if not isinstance(turn, Use):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": turn}]}
    elif isinstance(turn.input, str):
        item = {"type": "custom_tool_call", "call_id": call_id, "name": turn.tool, "input": turn.input}
    else:
        item = {"type": "function_call", "call_id": call_id, "name": turn.tool, "arguments": json.dumps(turn.input)}
        if turn.namespace:
            item["namespace"] = turn.namespace
    return [
        {"type": "response.created", "response": {"id": f"resp_{call_id}"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{call_id}"}},
    ]


def gemini(turn, _call_id):
    part = {"functionCall": {"name": turn.tool, "args": turn.input}} if isinstance(turn, Use) else {"text": turn}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]
