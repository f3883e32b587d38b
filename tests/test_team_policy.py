"""The manual's worked policy, read from its page, on real servers and a real PostgreSQL."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from subprocess import run

import jsonc
import psycopg
import pytest

from tests.support import git_admin_server, shop_server, sql_server
from tests.support.cache import python_with
from tests.support.client import Client, eventually, text_of
from tests.support.command import WARDN, wardn
from tests.support.postgres import running_postgres
from tests.support.serve import Served
from tests.test_docs import ROOT, blocks

[POLICY] = blocks(ROOT / "docs" / "team-policy.md", "json")
VARS = ("--var", "DOMAIN=localhost")


def official(name, *args):
    packages = "mcp-server-git==2026.10.19", "mcp-server-fetch==2026.10.24"
    python = python_with("-".join(packages).replace("==", "-"), *packages)
    return {"command": python, "args": ["-I", "-m", f"mcp_server_{name}", *args]}


@pytest.fixture
def site():
    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            server.fetched.append(self.path)
            self.send_response(200)
            self.send_header("content-type", "text/plain")
            self.end_headers()
            self.wfile.write(b"a visitor's comment")

    with ThreadingHTTPServer(("127.0.0.1", 0), Page) as server:
        server.fetched = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def database():
    with running_postgres() as postgres:
        with psycopg.connect(postgres.url()) as db:
            db.execute("CREATE TABLE users (name text, ssn text); INSERT INTO users VALUES ('Zoe', '078051120')")
        yield postgres.url()


def test_rules_1_to_7_on_a_shared_gate(tmp_path, database, site):
    def call(tool, conversation="a", /, **args):
        headers = {"wardn-conversation": conversation}
        return bot.send("tools/call", {"name": tool, "arguments": args}, headers)

    def said(*words, **args):
        return text_of(call(*words, **args).reply()["result"])

    def review(name, verdict, **options):
        eventually(lambda: gate.metric("open_holds") == 1)
        seq = max(record["seq"] for record in gate.records() if record.get("kind") == "attempt")
        token = gate.token(name, "reviewer")
        return gate.wardn("review", verdict, f"q{seq}", "--connect", gate.url, token=token, **options).stdout

    shop_log, ours = tmp_path / "shop.log", f"http://localhost:{site.server_port}"
    servers = {
        "db": sql_server.entry(database),
        "web": official("fetch", "--ignore-robots-txt", "--allow-private-ips"),  # the site is this test's own
        "shop": {"command": sys.executable, "args": ["-P", shop_server.__file__, str(shop_log)]},
    }
    with Served(tmp_path, servers, *VARS, policy=jsonc.loads(POLICY)) as gate:
        gate.tokens["support-bot"] = gate.wardn("token", "add", "support-bot", "--conversations").stdout.strip()
        analyst, bot = gate.agent("analyst-lee"), gate.agent("support-bot")

        # 7
        eventually(lambda: {"query", "fetch", "refund"} <= {*analyst.tools(), *bot.tools()})  # all servers are up
        assert analyst.tools() == ["query"]
        assert sorted(bot.tools()) == ["fetch", "get_order", "refund", "send_mail"]
        assert "rule others" in said("query", sql="SELECT 1")
        assert "rule others" in text_of(analyst.call("get_order", order=1))

        # 1
        for sql in ("SELECT ssn FROM users", "select * from users", "SELECT u FROM users u", "DELETE FROM users"):
            assert text_of(analyst.call("query", sql=sql)).startswith("wardn refused"), sql
        assert "rule others" in text_of(analyst.call("query", sql="SELECT 1; UPDATE users SET name = 'x'"))
        assert json.loads(text_of(analyst.call("query", sql="SELECT name FROM users"))) == [[["Zoe"]]]

        # 3: the same site under another name is not ours.
        other = f"127.0.0.1:{site.server_port}"
        for url in (f"http://{other}/x.localhost/", f"http://localhost@{other}/"):
            assert "rule others" in said("fetch", url=url)
        assert "a visitor's comment" in said("fetch", "web", url=f"{ours}/help")

        # 5
        assert "rule look-first" in said("refund", order=7, amount=5)
        order = json.loads(said("get_order", order=7))
        assert call("get_order", order=101).reply()["result"]["isError"]
        for conversation, number in (("a", 8), ("a", 101), ("b", 7)):
            assert "rule look-first" in said("refund", conversation, order=number, amount=5)

        # 6
        assert order["email"].startswith("[masked:email:") and order["card"].startswith("[masked:card:")
        assert said("send_mail", to=order["email"], body="Sorry!").startswith("mailed [masked:email:")
        assert "placeholder" in said("send_mail", to=order["email"], body=order["card"])

        # 4
        address = json.loads(said("get_order", "web", order=7))["email"]
        assert "rule no-leak" in said("send_mail", "web", to=address, body="Hello")
        assert "rule no-leak" in said("fetch", "web", url=f"{ours}/more")
        assert site.fetched == ["/help"]

        # 2
        assert said("refund", order=7, amount=-5).startswith("wardn refused")
        large = call("refund", order=7, amount=450)
        review("eve@sales.example", "approve", expect=2)
        assert "still needs 1 more" in review("ann@finance.example", "approve")
        review("bob@finance.example", "approve")
        assert text_of(large.reply()["result"]) == "refunded 7 450.0"
        assert said("refund", order=7, amount=50) == "refunded 7 50.0"
        past_the_day = call("refund", order=7, amount=1)
        assert "still needs 1 more" in review("ann@finance.example", "approve")
        review("bob@finance.example", "deny")
        assert "would pass a limit" in text_of(past_the_day.reply()["result"])

    assert shop_log.read_text().splitlines() == ["mailed zoe@customer.example", "refunded 7 450.0", "refunded 7 50.0"]
    assert not any(text in Path(gate.ledger).read_text() + gate.log for text in ("zoe@", "4111 1111", "078051120"))
    gate.wardn("replay", "--ledger", gate.ledger)
    gate.wardn("check", "--policy", "policy.json", *VARS)
    gate.wardn("replay", "--what-if", "--policy", "policy.json", *VARS, "--ledger", gate.ledger)


@pytest.fixture
def git(tmp_path):
    """Runs git in a repository with one commit and an edit."""

    def git(*words):
        return run(["git", *words], cwd=repo, check=True, capture_output=True, text=True).stdout

    (repo := tmp_path / "repo").mkdir()
    git("init"), git("config", "user.name", "dev"), git("config", "user.email", "dev@example.com")
    (repo / "notes.md").write_text("first\n")
    git("add", "."), git("commit", "-m", "First")
    (repo / "notes.md").write_text("second\n")
    return git


@pytest.mark.parametrize("live", [True, False])
def test_rule_8_a_commit_is_undone_on_another_server(tmp_path, git, live):
    def revert(**options):
        return gate.wardn("revert", "--ledger", gate.ledger, "--agent", "dev-kim", **options).stdout

    admin = {"command": sys.executable, "args": ["-P", git_admin_server.__file__]}
    with Served(tmp_path, {"git": official("git"), "git-admin": admin}, *VARS, policy=jsonc.loads(POLICY)) as gate:
        dev, repo = gate.agent("dev-kim"), str(tmp_path / "repo")
        eventually(lambda: dev.tools() == ["git_commit"])
        assert "rule others" in text_of(eventually(lambda: dev.begin("uncommit", repo_path=repo).reply().get("result")))
        git("add", ".")
        assert "committed" in text_of(dev.call("git_commit", repo_path=repo, message="Second"))
        if not live:
            gate.stop()
        git("commit", "--allow-empty", "-m", "Theirs")
        assert "drifted" in revert(expect=2)
        git("reset", "HEAD~1")
        assert "undone with uncommit" in revert()
    assert (git("log", "--format=%s"), git("status", "--porcelain")) == ("First\n", "M  notes.md\n")


def test_behind_a_proxy_snapshots_undo_a_commit(tmp_path, git):
    def state():
        return git("log", "--format=%H"), git("status", "--porcelain"), (repo / "notes.md").read_text()

    repo, server = tmp_path / "repo", official("git")
    before, flags = state(), ["--policy", "observe"]
    with Client([*WARDN, "proxy", *flags, "--", server["command"], *server["args"]], cwd=repo).start() as agent:
        agent.call("git_add", repo_path=str(repo), files=["notes.md"])
        assert "committed" in text_of(agent.call("git_commit", repo_path=str(repo), message="Second"))
    assert git("log", "--format=%s").split() == ["Second", "First"]
    wardn("revert", cwd=repo)
    assert state() == before
    git("fsck", "--strict")
