"""Signing in with a real OpenID provider."""

import asyncio
import base64
import json
import time

import pytest
from joserfc import jws

from tests.support.client import LEGACY, eventually, text_of
from tests.support.command import wardn
from tests.support.openid import SECRET, Provider, new_key
from tests.support.policies import policy, rule
from tests.support.ports import reserved_port
from tests.support.serve import Agent, Served
from tests.support.server import MODERN, scripted

CLIENTS = {
    "billing": {"claims": {"groups": ["finance", "eu"]}},
    "intern": {"alg": "ES256"},
    "brief": {"claims": {"groups": ["finance"]}, "seconds": 100},
    "ada": {"claims": {"groups": ["reviewers", "treasury"]}},
    "bob": {"claims": {"groups": ["reviewers"]}},
    "symmetric": {"alg": "HS256"},
    "crowded": {"claims": {"groups": [f"{n:036}" for n in range(200)]}},
    "nested": {"claims": {"email": "eve@example.com", "realm_access": {"roles": ["finance"]}}},
    "unverified": {"claims": {"email": "eve@example.com", "email_verified": False}},
}
POLICY = policy(
    rule("finance", tool="put", group="fin*"),
    rule("others", "deny", tool="put", hide=True),
    rule("deletes", "quarantine", tool="delete", reviewers={"from": "treasury"}),
    default="allow",
)


def served(folder, provider, *flags, **options):
    """A gate whose audience is its own URL."""
    port = reserved_port()
    signing_in = ("--oidc-issuer", provider.issuer, "--oidc-audience", f"http://127.0.0.1:{port}/mcp")
    gate = Served(folder, {"s": scripted()}, *signing_in, *flags, policy=POLICY, **options)
    gate.port = port
    return gate.with_clock()


@pytest.fixture(scope="module")
def provider():
    with Provider(CLIENTS, [new_key(), new_key("EC", "P-256")]) as provider:
        yield provider


@pytest.fixture(scope="module")
def gate(tmp_path_factory, provider):
    with served(tmp_path_factory.mktemp("oidc"), provider, "--oidc-reviewers", "reviewers") as gate:
        yield gate
    gate.wardn("replay", "--ledger", gate.ledger)


def status(gate, token):
    return Agent(gate, token, MODERN).start().send("tools/list").status


def last(gate, kind):
    return [record for record in gate.records() if record.get("kind") == kind][-1]


def test_groups_decide_and_are_recorded(gate, provider):
    billing, intern = (Agent(gate, provider.token(name, gate.url)).start() for name in ("billing", "intern"))
    assert "put" in billing.tools() and "put" not in intern.tools()
    assert intern.call("put", key="a")["isError"]
    assert not billing.call("put", key="a").get("isError")
    attempt = last(gate, "attempt")
    assert (attempt["agent"], attempt["groups"]) == ("oidc:billing", ["eu", "finance"])
    assert status(gate, provider.token("crowded", gate.url)) == 200


def test_a_name_from_the_provider_is_no_wardn_tokens(gate, provider):
    ours = gate.agent("billing")
    assert ours.call("put", key="a")["isError"] and last(gate, "attempt")["agent"] == "billing"
    theirs = {"authorization": f"Bearer {provider.token('billing', gate.url)}"}
    assert ours.send("tools/list", headers=theirs).status == 404
    assert "cannot name a token" in gate.wardn("token", "add", "oidc:billing", expect=2).stderr


def test_reviewers_come_from_groups(gate, provider):
    def approve(name, **options):
        token = provider.token(name, gate.url)
        return gate.wardn("review", "approve", hold, "--connect", gate.url, token=token, **options)

    assert status(gate, provider.token("ada", gate.url)) == 403
    pending = Agent(gate, provider.token("billing", gate.url)).start().begin("delete", key="a")
    eventually(lambda: gate.metric("open_holds") == 1)
    listed = gate.wardn("review", "list", "--json", "--connect", gate.url, token=provider.token("bob", gate.url))
    hold = json.loads(listed.stdout)[0]["id"]
    approve("billing", expect=2)
    assert "treasury" in approve("bob", expect=2).stderr
    approve("ada")
    assert not pending.reply()["result"].get("isError")
    assert last(gate, "approval")["agreed"] == [{"name": "oidc:ada", "groups": ["reviewers", "treasury"]}]


def test_a_wrong_token_gets_401(gate, provider):
    good = provider.token("intern", gate.url)
    claims = json.loads(jws.extract_compact(good.encode()).payload)

    def signed(key=provider.keys[0], **changes):
        changed = {name: value for name, value in (claims | changes).items() if value is not None}
        return jws.serialize_compact({"alg": "RS256", "kid": provider.keys[0].kid}, json.dumps(changed), key)

    def with_header(header):
        return f"{base64.urlsafe_b64encode(header).decode().rstrip('=')}.{good.partition('.')[2]}"

    with Provider(CLIENTS, provider.keys) as other:
        foreign = other.token("intern", gate.url)
    assert status(gate, good) == status(gate, signed()) == 200
    for token, why in [
        (provider.token("intern", "https://other.example/mcp"), "audience"),
        (foreign, "issuer is not"),
        (provider.token("symmetric", gate.url), "must be signed with"),
        (with_header(b'{"alg":"none"}').rpartition(".")[0] + ".", "must be signed with"),
        (signed(exp=int(time.time()) - 1), "expired"),
        (signed(exp=None), "when it expires"),
        (signed(nbf=int(time.time()) + 300), "not valid yet"),
        (signed(new_key()), "no key of the issuer"),
        (signed(sub=None), "claim sub"),
        (signed(sub="a\nb"), "claim sub"),
        (signed(groups=[1]), "claim groups"),
        (signed(_claim_names={"groups": "src1"}), "left this token's groups out"),
        (signed(cnf={"jkt": "x"}), "bound to a key"),
        *((with_header(header), "") for header in (b"[]", b"1", b'["alg"]', b'{"alg":[]}', b"{", b"[" * 9000)),
        *((with_header(b'{"alg":"ES256",%b}' % more), "") for more in (b'"crit":1', b'"kid":{}', b'"b64":false')),
        ("a.b.c", "neither"),
        ("wardn_unknown", "unknown"),
    ]:
        response = Agent(gate, token, MODERN).start().send("tools/list").response
        assert response.status == 401 and why in response.read().decode(), token
        assert 'error="invalid_token"' in response.getheader("www-authenticate")


def test_what_an_expired_token_has_open_ends(gate, provider):
    agent = Agent(gate, provider.token("brief", gate.url)).start()
    stream, held, running = agent.listen(), agent.begin("delete", key="b"), agent.begin("sleep", until="go")
    eventually(lambda: gate.metric("open_holds") == gate.metric("running_calls") == 1)
    gate.later(100)
    eventually(lambda: gate.metric("open_holds") == 0)
    assert last(gate, "approval")["verdict"] == "cancelled"
    for ended in (stream, held):
        with pytest.raises((OSError, StopIteration)):
            ended.reply()
    (gate.folder / "go").touch()
    assert not running.reply()["result"].get("isError")
    assert agent.send("tools/list").status == 401
    agent.headers["authorization"] = f"Bearer {provider.token('brief', gate.url)}"
    gate.later(0)
    assert text_of(agent.call("echo", a=1)) == '{"a": 1}'  # in the same session


@pytest.mark.filterwarnings("ignore::Warning")
@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_official_sdk_finds_the_issuer(gate, mode):
    import httpx2
    import mcp
    from mcp.client.auth.extensions.client_credentials import ClientCredentialsOAuthProvider
    from mcp.client.streamable_http import streamable_http_client

    class Nowhere:
        async def get_tokens(self, *_):
            return None

        set_tokens = get_client_info = set_client_info = get_tokens

    async def use():
        async with (
            httpx2.AsyncClient(auth=ClientCredentialsOAuthProvider(gate.url, Nowhere(), "billing", SECRET)) as http,
            mcp.Client(streamable_http_client(gate.url, http_client=http), mode=mode) as client,
        ):
            assert client.protocol_version == (MODERN if mode == "auto" else LEGACY)
            assert not (await client.call_tool("put", {"key": mode})).is_error

    asyncio.run(use())
    assert last(gate, "attempt")["agent"] == "oidc:billing"


def test_the_metadata_names_the_gate_as_its_client_reaches_it(gate, provider):
    headers = {"host": "localhost", "x-forwarded-proto": "https"}
    path = "/.well-known/oauth-protected-resource/sse"
    challenge = gate.http("GET", "/sse", None, headers).response.getheader("www-authenticate")
    assert challenge == f'Bearer realm="wardn", resource_metadata="https://localhost{path}"'
    found = gate.http("GET", path, None, headers).next()
    assert (found["resource"], found["authorization_servers"]) == ("https://localhost/sse", [provider.issuer])


def test_keys_rotate_without_a_restart(tmp_path):
    def restart(*keys):
        provider.stop()
        provider.keys = keys
        provider.start()

    old_key, next_key = new_key(), new_key()
    with Provider(CLIENTS, [old_key]) as provider, served(tmp_path, provider, limits={"ISSUER_KEYS_S": 2}) as gate:
        old = provider.token("billing", gate.url)
        assert status(gate, old) == 200
        restart(next_key, old_key)
        new, spare = (provider.token(name, gate.url) for name in ("billing", "crowded"))
        assert status(gate, new) == status(gate, old) == 200
        restart(next_key)
        eventually(lambda: "was revoked" in gate.log)  # a request that is open at that moment is cut, with no status
        assert status(gate, old) == 401
        provider.stop()
        assert status(gate, old) == 503  # it may be a key that is newer than ours
        assert status(gate, new) == status(gate, spare) == 200
        provider.start()


def test_other_claims(tmp_path, provider):
    with served(tmp_path, provider, "--oidc-name", "email", "--oidc-groups", "realm_access.roles") as gate:
        assert not Agent(gate, provider.token("nested", gate.url)).start().call("put").get("isError")
        assert last(gate, "attempt")["agent"] == "oidc:eve@example.com"
        assert [status(gate, provider.token(name, gate.url)) for name in ("unverified", "billing")] == [401, 401]


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        (["--oidc-issuer", "https://id.example"], "need both"),
        (["--oidc-reviewers", "ops"], "need both"),
        (["--oidc-issuer", "http://id.example", "--oidc-audience", "wardn"], "must be an https:// URL"),
    ],
)
def test_wrong_flags(flags, why):
    assert why in wardn("serve", *flags, "--", "true", expect=2).stderr
