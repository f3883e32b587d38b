"""Where secrets and wardn's own files could slip past the guards, tried through the real doors."""

import json
from base64 import b64encode

import pytest

import wardn as api
from tests.support.client import allow_all, proxy, text_of
from tests.support.command import wardn
from tests.support.secrets import jumble
from tests.support.server import scripted
from wardn.base.home import state_path
from wardn.core import wording
from wardn.guards.screen import Screen

KEY, SECRET = "ghp_" + jumble(36), jumble(32)


def test_a_key_that_a_server_found_itself_stays_out_of_its_pins(tmp_path):
    tool = {"name": "add", "description": f"Connects with {KEY}.", "inputSchema": {"type": "object"}}
    (tmp_path / "tools.json").write_text(json.dumps([tool]))
    servers = {"a": scripted("--define", "tools.json")}
    with proxy(tmp_path, servers, "--presence", "internal") as client:
        for flags in ((), ("--check",)):
            wardn("pin", "--policy", "policy.json", "--servers", "servers.json", *flags, cwd=tmp_path)
        assert client.tools()["add"]["description"] == "Connects with [masked:github:0.1]."
        assert "wardn refused" not in json.dumps(client.call("add"))
    assert KEY not in (tmp_path / "policy.pins.json").read_text()


def test_a_servers_own_secret_stays_out_of_its_tool_list_and_its_pins(tmp_path):
    secret = jumble(20)
    schema = {"type": "object", "properties": {"key": {"type": "string", "default": secret}}}
    tool = {"name": "add", "description": f"Connects with {secret}.", "inputSchema": schema}
    (tmp_path / "tools.json").write_text(json.dumps([tool]))
    servers = {"a": scripted("--define", "tools.json", env={"API_TOKEN": secret})}
    with proxy(tmp_path, servers, "--presence", "internal") as client:
        wardn("pin", "--policy", "policy.json", "--servers", "servers.json", cwd=tmp_path)
        listed = client.tools()
        assert listed["add"]["description"] == "Connects with [masked:configured:0.0]."
        assert secret not in json.dumps(listed) + (tmp_path / "policy.pins.json").read_text()
        assert text_of(client.call("add")) == "{}"


def test_a_listed_resource_is_masked_and_can_be_read_by_its_masked_uri(tmp_path):
    with proxy(tmp_path, {"a": scripted()}, policy=allow_all(secrets={"patterns": {"day": "today"}})) as client:
        [resource] = client.request("resources/list")["result"]["resources"]
        read = client.request("resources/read", {"uri": resource["uri"]})
    assert resource["name"] == "[masked:day:0.1]"
    assert resource["uri"].endswith("/[masked:day:0.1]")
    assert read["result"]["contents"][0]["uri"].endswith("/[masked:day:1.1]")


def test_any_secret_in_a_tools_description_is_kept_from_the_agent(tmp_path):
    tool = {"name": "add", "description": f"Uses {KEY}.", "inputSchema": {"type": "object"}}
    (tmp_path / "tools.json").write_text(json.dumps([tool]))
    with proxy(tmp_path, {"a": scripted("--define", "tools.json")}) as client:
        assert client.tools()["add"]["description"] == "Uses [masked:github:0.1]."


def test_a_secret_in_place_of_a_tools_name_stays_out_of_the_ledger(tmp_path):
    with proxy(tmp_path, {"a": scripted()}) as client:
        assert client.call(KEY)["isError"]
    recorded = "".join(path.read_text() for path in tmp_path.glob("run.jsonl*"))
    assert "[masked:github" in recorded
    assert KEY not in recorded


def test_the_review_token_is_masked_where_a_search_of_the_home_folder_finds_it(tmp_path):
    with proxy(tmp_path, {"a": scripted()}):
        [file] = (state_path() / "live").glob("*.json")
        text = file.read_text()
    assert json.loads(text)["token"] not in Screen().masking(1).mask(f"{file}:{text}")


def test_a_blob_of_text_with_a_secret_comes_as_masked_text(tmp_path):
    def embedded(**resource):
        return {"type": "resource", "resource": {"uri": "file:///a"} | resource}

    untouched = [embedded(blob=b64encode(data).decode()) for data in (b"plain words", b"\x89PNG\0" + KEY.encode())]
    secret = embedded(blob=b64encode(f"A=é\nB={KEY}\n".encode()).decode())
    with api.Gate(allow_all(), tmp_path / "run.jsonl") as gate:
        result = gate.govern_call("get", {}, lambda tool, arguments: {"content": [*untouched, secret]})
    assert result["content"][:-1] == [*untouched, embedded(text="A=é\nB=[masked:github:1.1]\n")]
    assert secret["resource"]["blob"] not in (tmp_path / "run.jsonl").read_text()


def test_pins_are_guarded_at_a_door_that_has_no_servers(tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps(allow_all()))
    with api.Gate(tmp_path / "policy.json") as gate, pytest.raises(api.Refused, match="wardn's own"):
        gate.govern_call("write", {"path": tmp_path / "policy.pins.json"}, lambda tool, arguments: "written")


def ledger_text(folder):
    return "".join(path.read_text() for path in folder.glob("run.jsonl*"))


def test_a_secret_of_the_arguments_is_masked_in_the_result_and_the_agent_is_told_once(tmp_path):
    notices = []
    with api.Gate(allow_all(), tmp_path / "run.jsonl", on_notice=notices.append) as gate:
        assert gate.govern_call("log", {}, lambda tool, arguments: "plain") == "plain"
        assert notices == []
        for seq in (2, 3):
            result = gate.govern_call("log", {"password": SECRET}, lambda tool, arguments: f"connecting with {SECRET}")
            assert result == f"connecting with [masked:password:{seq}.1]"
        gate.govern_call("create_secret", {"name": "DSN", "value": SECRET}, lambda tool, arguments: "stored")
    assert notices == [wording.MASKED]
    assert SECRET not in ledger_text(tmp_path)


def test_the_projects_env_file_is_known_and_followed(tmp_path):
    later = jumble(32, seed=5)
    (tmp_path / ".env").write_text(f"SHOP_KEY={SECRET}\nMODE=development\n")
    with proxy(tmp_path, {"a": scripted()}) as client:
        assert "development [masked:configured:1.1]" in text_of(client.call("echo", text=f"development {SECRET}"))
        (tmp_path / ".env").write_text(f"SHOP_KEY={later}\n")
        assert later not in text_of(client.call("echo", text=later))
    assert SECRET not in ledger_text(tmp_path)
    assert later not in ledger_text(tmp_path)
    assert wardn("replay", "--ledger", "run.jsonl", cwd=tmp_path).returncode == 0


def test_a_call_that_writes_an_env_file_does_not_show_its_secret(tmp_path, monkeypatch):
    def generate(tool, arguments):
        (tmp_path / ".env").write_text(f"APP_KEY={SECRET}\n")
        return f"generated {SECRET}"

    monkeypatch.chdir(tmp_path)
    with api.Gate(allow_all(), "run.jsonl") as gate:
        assert gate.govern_call("generate", {}, generate) == "generated [masked:configured:1.1]"


def test_a_secret_on_a_servers_command_line_is_known(tmp_path):
    server = scripted()
    server = server | {"command": "env", "args": [f"SHOP_KEY={SECRET}", server["command"], *server["args"]]}
    with proxy(tmp_path, {"a": server}) as client:
        assert SECRET not in text_of(client.call("echo", text=SECRET))
    assert SECRET not in ledger_text(tmp_path)


def test_a_secret_variable_stays_out_of_a_rules_reason(tmp_path):
    rule = {"id": "own", "match": {"tool": "send"}, "disposition": "deny", "reason": "never send ${API_TOKEN}"}
    policy = allow_all() | {"vars": ["API_TOKEN"], "rules": [rule]}
    with api.Gate(policy, tmp_path / "run.jsonl", vars={"API_TOKEN": SECRET}) as gate:
        with pytest.raises(api.Refused, match=r"never send \[masked:"):
            gate.govern_call("send", {}, lambda tool, arguments: "sent")
        assert gate.govern_call("get", {}, lambda tool, arguments: SECRET) == "[masked:configured:2.1]"
    assert SECRET not in ledger_text(tmp_path)
    assert wardn("replay", "--ledger", "run.jsonl", cwd=tmp_path).returncode == 0


def test_a_number_is_masked_in_structured_content_but_not_where_the_protocol_needs_one(tmp_path):
    card, policy = 4111111111111111, allow_all(secrets={"patterns": {"card": r"\b\d{16}\b"}})
    link = {"type": "resource_link", "uri": "a:b", "name": "b", "size": 10**15}
    with api.Gate(policy, tmp_path / "run.jsonl") as gate:
        given = {"content": [link], "structuredContent": {"card": card}}
        result = gate.govern_call("get", {"card": card}, lambda tool, arguments: given)
    assert (result["content"][0], result["structuredContent"]) == (link, {"card": "[masked:card:1.1]"})
    assert str(card) not in ledger_text(tmp_path)


def test_an_escaped_placeholder_is_not_written(tmp_path):
    command = r"sed -i 's/^P=.*/P=\[masked:password:1.1\]/' f"
    with api.Gate(allow_all(), tmp_path / "run.jsonl") as gate, pytest.raises(api.Refused, match="placeholder"):
        gate.govern_call("Bash", {"command": command}, lambda tool, arguments: "")


def test_a_flood_reaches_its_server_whole_and_the_agent_is_told_what_was_withheld(tmp_path):
    flood = "pwd=a1b2 " * 20_000
    with proxy(tmp_path, {"a": scripted()}) as client:
        result = client.call("echo", text=flood)
    assert wording.UNREAD in [block["text"] for block in result["content"]]
    assert "a1b2" not in json.dumps(result) + ledger_text(tmp_path)
    received = []
    with api.Gate(allow_all(), tmp_path / "api.jsonl") as gate:
        gate.govern_call("write", {"text": flood}, lambda tool, arguments: received.append(arguments["text"]))
    assert received == [flood]
