"""What chat services get from `review.webhook`."""

import http.server
import json
import threading

from tests.support.client import eventually
from wardn.review.notify import for_service

EVENT = json.dumps({"event": "hold", "text": "a &lt; b", "item": {}}).encode()


def test_discord_gets_plain_content_also_when_it_is_busy(start):
    posted = []

    class Discord(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(429 if len(posted) == 1 else 204)
            self.send_header("Retry-After", "0.1")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Discord) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        run = start({"review": {"webhook": f"http://127.0.0.1:{server.server_port}/api/webhooks/1/a"}})
        run.call("drop", {"key": "` @everyone [a](b)" + "x" * 3000})
        eventually(lambda: len(posted) == 2)
        server.shutdown()
    content = posted[1]["content"]
    assert "@everyone" in content and posted[1]["allowed_mentions"] == {"parse": []}
    assert len(content) <= 2000 and content[0] == content[-1] == "`" and content.count("`") == 2


def test_google_chat_gets_no_key_that_it_would_refuse():
    assert json.loads(for_service("https://chat.googleapis.com/v1/spaces/A/messages", EVENT)) == {"text": "a &lt; b"}


def test_a_teams_workflow_gets_a_card():
    sent = json.loads(for_service("https://prod-1.westus.logic.azure.com:443/workflows/1", EVENT))
    assert sent["attachments"][0]["content"]["body"][0]["inlines"][0]["text"] == "a < b" and sent["event"] == "hold"
