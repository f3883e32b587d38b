"""Personal data: what is masked, what passes, and how an agent uses a value that it cannot see."""

import json

import pytest

import wardn
from tests.support.policies import policy, rule
from wardn.audit.calls import Ledger
from wardn.audit.replay import replay
from wardn.audit.whatif import WhatIf
from wardn.guards.placeholders import PERSONAL_KINDS, restore, without_numbers
from wardn.guards.screen import SECRET, Screen
from wardn.policy.loading import load_policy

SCREEN = Screen(personal=PERSONAL_KINDS, allowed=["help@shop.example", "hunter2-Xk29fj"])
VALUES = {
    "email": ["ann@example.com", "o'neil+tag@mail.example.co.uk", "josé@exämple.de", "ann%40example.com"],
    "card": ["4111111111111111", "4111 1111 1111 1111", "5555-5555-5555-4444", "3782 822463 10005"],
    "iban": ["GB29NWBK60161331926819", "DE89 3704 0044 0532 0130 00", "BE68 5390 0754 7034"],
    "ssn": ["123-45-6789"],
    "phone": ["+14155552671", "+44 (0)20 7946 0958", "(415) 555-2671", "415.555.2671", "020 7946 0958"],
}
CONTEXTS = ["{}", "see <{}>, then", "a\n{}\nb", "é {} then", "'{}'.", "id,{},7", "x={}&y=1"]


@pytest.mark.parametrize(("kind", "value"), [(kind, value) for kind, values in VALUES.items() for value in values])
def test_it_is_masked_exactly_also_inside_json_text(kind, value):
    for context in CONTEXTS:
        for spell in (str, json.dumps):
            text, masking = spell(context.format(value)), SCREEN.masking(1)
            assert SCREEN.sniff(json.dumps([text]).encode()) & SECRET
            masked = masking.mask(text)
            assert without_numbers(masked) == spell(context.format(f"[masked:{kind}]"))
            assert restore(masked, masking.found) == text


@pytest.mark.parametrize(
    "text",
    [
        *("4111111111111112", "1700000000004", "0.4111111111111111", "a4111111111111111", "GB29NWBK60161331926818"),
        *("000-12-3456", "2024-05-19 12:00:01", "192.168.100.200", "1.2.3+20240519123", "react@18.2.0", "+1 +2"),
        *("help@shop.example", "DB_PASSWORD=hunter2-Xk29fj", "550e8400-e29b-41d4-a716-446655440000"),
    ],
)
def test_it_passes(text):
    assert SCREEN.masking(1).mask(text) == text


def test_a_card_is_found_beside_other_numbers_and_as_a_number():
    masked = SCREEN.masking(1).mask(["2024 4111 1111 1111 1111 12 27", 4111111111111111])
    assert list(map(without_numbers, masked)) == ["2024 [masked:card] 12 27", "[masked:card]"]


@pytest.mark.parametrize("filler", ["1234 ", "AB12 ", "9 ", "x "])
def test_a_number_is_found_wherever_it_stands_among_other_groups(filler):
    for kind, value in (("card", "4111 1111 1111 1111"), ("iban", "DE89\xa03704 0044 0532 0130 00")):
        for gap in range(1990, 2070):  # around the end of what one hit has examined
            between = (filler * gap)[-gap:].lstrip("0123456789AB")
            masked = without_numbers(SCREEN.masking(1).mask(f"{value}, {between}{value}, {filler * 9}"))
            assert masked.count(f"[masked:{kind}]") == 2


def test_each_length_of_card_and_iban_is_checked():
    cards = ["4222222222222", "3056 930902 5904", "6011 0009 9013 9424", "4111 1111 1111 1111 003"]
    ibans = ["NO93 8601 1117 947", "fr1420041010050500013m02606", "MT84 MALT 0110 0001 2345 MTLC AST0 01S"]
    for kind, values in (("card", cards), ("iban", ibans)):
        for value in values:
            assert without_numbers(SCREEN.masking(1).mask(f"{value} sent")) == f"[masked:{kind}] sent"


MAIL = policy(
    rule("read", tool="customer", effect="read", remembers={"customers": "$result.email"}),
    rule("urgent", tool="send", args={"body": {"equals": "urgent"}}),
    rule("rivals", "deny", tool="send", args={"to": {"host": "rival.example"}}),
    rule("send", tool="send", args={"to": {"seen": "customers"}}, unmask=["to"]),
    secrets={"personal": ["email"]},
)


def test_an_agent_writes_to_an_address_that_it_never_sees(tmp_path):
    sent = []
    with wardn.Gate(MAIL, tmp_path / "l") as gate:

        @gate.govern
        def customer(email):
            return {"email": email.replace(" at ", "@"), "db": "postgres://app:Zk29fjQ81x@db.example.com/shop"}

        @gate.govern
        def send(to, body="hi"):
            sent.append(to)
            return f"sent to {to}"

        ann, rival = customer("ann at example.com"), customer("bob at rival.example")["email"]
        assert "ann" not in send(ann["email"]) + send(to=[ann["email"]])
        gate.govern_call("send", {"to": ann["email"]}, lambda _, args: sent.append(args["to"]))
        password = ann["db"].partition("app:")[2].removesuffix("/shop")
        assert password.startswith("[masked:password:")
        for arguments, about, why in [
            ({"to": rival}, {}, "rule rivals: deny"),
            ({"to": ann["email"], "body": "urgent"}, {}, "does not unmask"),
            ({"to": ann["email"], "body": ann["email"]}, {}, "placeholder"),
            ({"to": f"Ann <{ann['email']}>"}, {}, "refused"),
            ({"to": ann["email"], "body": "urgent"}, {"agent": "other"}, "Only `to` may be one"),
            ({"to": password, "body": "urgent"}, {}, "Only `to` may be one"),
        ]:
            with pytest.raises(wardn.Refused, match=why):
                gate.govern_call("send", arguments, lambda _, args: sent.append(args), **about)
    assert sent == ["ann@example.com", ["ann@example.com"], "ann@example.com"]
    assert b"ann@" not in (tmp_path / "l").read_bytes()
    assert replay(Ledger(tmp_path / "l")).attempts == 11


def test_what_if_init_and_explain_know_the_keys(tmp_path, cli):
    def saved(*rules, **keys):
        (tmp_path / "p").write_text(json.dumps(policy(*rules, default="allow", **keys)))
        return tmp_path / "p"

    def what_if(*rules, **keys):
        found = WhatIf(Ledger(tmp_path / "l"), load_policy(saved(*rules, **keys), {}).policy)
        return {each.tool: each.now.verdict if each.now else each.doubt for each in found}

    emails, send = {"personal": ["email"]}, rule("send", tool="send", unmask=["to"])
    with wardn.Gate(saved(send, secrets=emails), tmp_path / "l") as gate:
        address = gate.govern_call("customer", {}, lambda *_: "ann@example.com")
        gate.govern_call("send", {"to": address}, lambda *_: "sent")
        gate.govern_call("pay", {"with": "4111111111111111"}, lambda *_: "paid")
        with pytest.raises(wardn.Refused):
            gate.govern_call("invite", {"to": address}, lambda *_: "sent")
    assert "unmasks to" in cli("explain", "--policy", tmp_path / "p", "send", "{}")
    assert what_if(send, secrets=emails) == {}
    assert what_if(secrets=emails) == {"send": "refuse"}
    assert "new `unmask`" in what_if(rule("all", unmask=["to"]), secrets=emails)["invite"]
    assert "new `secrets`" in what_if(rule("no", "deny", match={"secret": True}), secrets={"personal": ["card"]})["pay"]
    cli("init", "--ledger", tmp_path / "l", "--out", tmp_path / "draft")
    assert not list(WhatIf(Ledger(tmp_path / "l"), load_policy(tmp_path / "draft", {}).policy))
