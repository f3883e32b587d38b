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
from wardn.guards.screen import Screen

KEY = "ghp_" + jumble(36)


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


def test_a_listed_resource_is_masked_but_keeps_its_uri(tmp_path):
    with proxy(tmp_path, {"a": scripted()}, policy=allow_all(secrets={"patterns": {"day": "today"}})) as client:
        [resource] = client.request("resources/list")["result"]["resources"]
    assert resource["name"] == "[masked:day:0.1]"
    assert resource["uri"].endswith("/today")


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
    assert result["content"] == [*untouched, embedded(text="A=é\nB=[masked:github:1.1]\n")]
    assert secret["resource"]["blob"] not in (tmp_path / "run.jsonl").read_text()


def test_pins_are_guarded_at_a_door_that_has_no_servers(tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps(allow_all()))
    with api.Gate(tmp_path / "policy.json") as gate, pytest.raises(api.Refused, match="wardn's own"):
        gate.govern_call("write", {"path": tmp_path / "policy.pins.json"}, lambda tool, arguments: "written")
