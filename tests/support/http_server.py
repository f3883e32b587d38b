"""The scripted server behind HTTP, on threads of the test's own process.

with scripted_remote("--era", "modern") as entry:      # its entry for a servers file

Revision 2024-11-05 is served over HTTP+SSE, and the others over Streamable HTTP.
"""

import contextlib
import json
import queue
import select
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.server import IO, Server, flags_of


@contextlib.contextmanager
def scripted_remote(*flags):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as listener:
        listener.script = _Script(flags_of(list(map(str, flags))))
        listener.sse = listener.script.flags.version == "2024-11-05"
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield {"url": f"http://127.0.0.1:{listener.server_port}/mcp"}
        finally:
            listener.shutdown()


class _Script(Server):
    """What a request causes goes on that request's response, and the rest on the session's stream."""

    def __init__(self, flags):
        super().__init__(flags)
        self.responses, self.unasked, self.current = {}, queue.Queue(), threading.local()

    def reply(self, message):
        self.current.id = message["id"]
        super().reply(message)

    def send(self, message):
        cause = message.get("params", {}).get("_meta", {}).get(IO + "subscriptionId", self.current.id)
        if not self.modern and message.get("method", "").endswith(("/updated", "/list_changed")):
            cause = None
        line = json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n"
        self.responses.get(cause, self.unasked).put((line, "method" not in message))

    def write(self, data):
        """A reply, or a piece of one, from the `raw` tool."""
        self.responses.get(self.current.id, self.unasked).put((data, True))


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        script, line = self.server.script, self.rfile.read(int(self.headers["content-length"])) + b"\n"
        message = json.loads(line)
        if self.server.sse and self.path != "/messages":
            return self.begin(405)
        if self.server.sse or not {"id", "method"} <= message.keys():
            script.take(line)
            return self.begin(202)
        script.responses[message["id"]] = response = queue.Queue()
        script.take(line)
        self.begin(200)
        if not self.relay(response, until_reply=True) and script.modern:
            cancelled = {"method": "notifications/cancelled", "params": {"requestId": message["id"]}}
            script.take(json.dumps(cancelled).encode() + b"\n")
        return None

    def do_GET(self):
        self.begin(200)
        if self.server.sse:
            self.wfile.write(b"event: endpoint\ndata: /messages\n\n")
        self.relay(self.server.script.unasked)

    def begin(self, status):
        self.send_response(status)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()

    def relay(self, pieces, until_reply=False):
        """False if the client left first."""
        whole = True
        while not select.select([self.connection], [], [], 0)[0]:
            with contextlib.suppress(queue.Empty, ConnectionError):
                piece, is_reply = pieces.get(timeout=0.05)
                self.wfile.write(b"data: " * whole + piece + b"\n" * (whole := piece.endswith(b"\n")))
                if until_reply and is_reply and whole:
                    return True
        return False

    def log_message(self, *_):
        pass
