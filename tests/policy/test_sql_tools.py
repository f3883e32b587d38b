"""Rules on SQL, through the proxy and a real PostgreSQL, and the commands that know them."""

import json

import psycopg
import pytest

from tests.support import sql_server
from tests.support.client import proxy, text_of
from tests.support.command import wardn
from tests.support.policies import policy, rule
from tests.support.postgres import running_postgres
from wardn import Gate
from wardn.policy.authoring.drafts import draft_from_tools
from wardn.policy.authoring.survey import Offered
from wardn.policy.calls import NO_HINTS, READ_ONLY, Call
from wardn.policy.rulebook import Rulebook
from wardn.policy.validation import parse_policy

SQL_TOOLS = {"query": {"argument": "sql", "dialect": "postgres"}}
NO_SSN = rule("no-ssn", "deny", column="users.ssn")
SELECTS = rule("selects", match={"effect": "read"})
ANALYST = policy(NO_SSN, SELECTS, sql_tools=SQL_TOOLS)


@pytest.fixture(scope="module")
def url():
    with running_postgres() as server:
        with psycopg.connect(server.url()) as db:
            db.execute("create table users (name text, ssn text); insert into users values ('ann', '078-05-1120')")
        yield server.url()


def saved(path, document):
    path.write_text(json.dumps(document))
    return path


def test_an_analyst_may_only_select_and_never_one_column(tmp_path, url, cli):
    with proxy(tmp_path, {"db": sql_server.entry(url)}, policy=ANALYST) as client:
        assert text_of(client.call("query", sql="select name from users")) == '[[["ann"]]]'
        assert "no-ssn" in text_of(client.call("query", sql="select * from users"))
        assert client.call("query", sql="select 1; update users set name = 'x' where true")["isError"]
        assert text_of(client.call("query", sql="select count(*) from users where name = 'ann'")) == "[[[1]]]"
    ledger = tmp_path / "run.jsonl"
    assert "078-05" not in ledger.read_text()
    assert "4 attempt(s) — every decision reproduced" in cli("replay", "--ledger", ledger)
    tighter = saved(tmp_path / "new.json", policy(rule("t", "deny", table="users"), SELECTS, sql_tools=SQL_TOOLS))
    assert "2 " in cli("replay", "--ledger", ledger, "--what-if", "--policy", tighter).splitlines()[-1]
    cli("init", "--out", tmp_path / "draft.json", "--ledger", ledger)
    assert json.loads((tmp_path / "draft.json").read_text())["sql_tools"] == SQL_TOOLS


def test_a_draft_allows_no_other_sql_for_a_masked_value(tmp_path, cli):
    def verdict(sql):
        return book.rule(Call("server", "query", {"sql": sql})).clean.disposition

    find = "select name from users where email = '{}'".format
    with Gate(ANALYST | {"secrets": {"personal": ["email"]}}, tmp_path / "l") as gate:
        for sql in (find("ann@example.com"), [find("ann@example.com")]):
            gate.govern_call("query", {"sql": sql}, lambda *_: "ann")
    cli("init", "--out", tmp_path / "draft.json", "--ledger", tmp_path / "l")
    book = Rulebook(parse_policy(json.loads((tmp_path / "draft.json").read_text()), {}))
    assert verdict(find("bob@example.com")) == "allow"
    assert {verdict("drop table users"), verdict(["table users"]), verdict(find("' or ssn > '"))} == {"deny"}


def test_init_drafts_sql_tools_and_check_tests_them(tmp_path, url):
    servers = saved(tmp_path / "servers.json", {"mcpServers": {"db": sql_server.entry(url)}})
    wardn("init", "--out", out := tmp_path / "p.json", "--servers", servers)
    draft = json.loads(out.read_text())
    assert (draft["extends"], draft["sql_tools"]) == ("careful", SQL_TOOLS)
    draft["examples"] = {
        verdict: [{"server": "db", "tool": "query", "args": {"sql": sql}}]
        for verdict, sql in (("allow", "select 1"), ("hold", "drop table users"))
    }
    wardn("check", "--policy", saved(out, draft), "--servers", servers)
    draft["sql_tools"]["query"]["argument"] = "sq"
    said = wardn("check", "--policy", saved(out, draft), "--servers", servers, expect=4).stdout
    assert "query has no argument 'sq'; did you mean 'sql'?" in said
    assert "examples.allow[0] is held (rule db-query)" in said


def test_a_refusal_says_why_a_statement_may_use_the_column(tmp_path, url):
    excepting = rule("no-ssn", "deny", column=["users.ssn", "!users.name"])
    with proxy(tmp_path, {"db": sql_server.entry(url)}, policy=ANALYST | {"rules": [excepting, SELECTS]}) as client:
        assert text_of(client.call("query", sql="select u.name from users u")) == '[[["ann"]]]'
        assert "`.tag` may call a function" in text_of(client.call("query", sql="select u.tag from users u"))
        assert "`select mine()` calls a function that may" in text_of(client.call("query", sql="select mine()"))
        assert "`query` has no text where its SQL should be" in text_of(client.call("query", sql=None))
        assert "\n" not in text_of(client.call("query", sql="select u.ssn, u.tag from users u"))


def test_sql_tools_may_name_the_server(tmp_path):
    tools = {"pg/execute": {"argument": "sql", "dialect": "postgres"}}
    named = rule("no-ssn", "deny", tool="pg/execute", column="users.ssn")
    book = Rulebook(parse_policy(document := policy(named, SELECTS, sql_tools=tools), {}))
    assert book.rule(Call("pg", "execute", {"sql": "table users"}, hints=READ_ONLY)).clean.rule_id == "no-ssn"
    assert book.rule(Call("sh", "execute", {"command": "ls"})).clean.source == "shell"
    wardn("check", "--policy", saved(tmp_path / "p", document))


def test_init_names_the_server_where_a_name_has_two_dialects():
    other = Offered(NO_HINTS, frozenset({"sql"}), "")
    tools = draft_from_tools({"postgres": {"query": other}, "mysql": {"query": other}}, "careful")["sql_tools"]
    assert {name: tool["dialect"] for name, tool in tools.items()} == {
        "postgres/query": "postgres",
        "mysql/query": "mysql",
    }


def test_explain_shows_each_statement_and_what_it_uses(tmp_path, cli):
    call = json.dumps({"sql": "select name from users; select mine()"})
    said = cli("explain", "--policy", saved(tmp_path / "p.json", ANALYST), "query", call)
    assert "statement `select name from users`: effect read (sql)\n  uses users.name\n" in said
    assert "uses perhaps any table, as it calls a function that may have effects" in said
    assert "verdict: deny (rule no-ssn)" in said


def test_a_rule_on_a_column_without_sql_tools_is_reported(tmp_path, cli):
    assert "`column` needs a tool that is in `sql_tools`" in cli(
        "check", "--policy", saved(tmp_path / "p", policy(NO_SSN))
    )


@pytest.mark.parametrize(
    ("tool", "args", "decider"),
    [
        ("query", {"sql": ["select 1", "select name from users"]}, "selects"),
        ("query", {"sql": ["select 1", "table users"]}, "no-ssn"),
        ("query", {"sql": {"text": "select 1"}}, "no-ssn"),
        ("query", {}, "no-ssn"),
        ("other", {"sql": "table users"}, "selects"),
        ("Bash", {"command": "psql -c 'select name from users'"}, "selects"),
        ("Bash", {"command": "docker exec db psql -c 'table users'"}, "no-ssn"),
        ("Bash", {"command": "psql -f some.sql"}, "no-ssn"),
    ],
)
def test_the_text_counts_and_not_the_annotation(tool, args, decider):
    assert Rulebook(parse_policy(ANALYST, {})).rule(Call("s", tool, args, hints=READ_ONLY)).clean.rule_id == decider
