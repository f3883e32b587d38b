"""Rules on the hosts of URLs and mail addresses. The URLs are only text: nothing is fetched."""

import contextlib
import random
from urllib.parse import urlsplit

import ada_url
import pytest

from tests.support.policies import policy, rule
from wardn.base.errors import WardnError
from wardn.guards.urls import ANY_HOST, hosts_of_address
from wardn.policy.calls import Call
from wardn.policy.rulebook import Rulebook
from wardn.policy.validation import parse_policy

OURS = ["example.com", "*.example.com"]


def matches(disposition, tool, call, **match):
    book = Rulebook(parse_policy(policy(rule("it", disposition, **match), default="quarantine"), {}))
    return book.rule(Call("s", tool, call)).clean.disposition == disposition


def both_ways(disposition, globs, url):
    """The key and the operator must agree on a URL."""
    by_key = matches(disposition, "fetch", {"url": url}, host=globs)
    assert matches(disposition, "fetch", {"url": url}, args={"url": {"host": globs}}) is by_key
    return by_key


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com",
        "HTTPS://API.Example.COM.:8443/a?b=c@d#e",
        "https://user:pw@example.com/@someone",
        " https://ex%61mple.com/ ",
        "https://bücher.example.com/",
        "example.com/path",
    ],
)
def test_our_hosts_are_allowed(url):
    assert both_ways("allow", OURS, url)
    assert not both_ways("deny", "other.invalid", url)


@pytest.mark.parametrize(
    "url",
    [
        "https://other.invalid/x.example.com/",
        "https://example.com@other.invalid/",
        "https://other.invalid#@example.com/",
        "https://other.invalid?.example.com/",
        "https://other.invalid\\@example.com/",
        "https://example.com\\@other.invalid/",
        "https://a@other.invalid@example.com/",
        "https://other.invalid;.example.com/",
        "https://other.invalid%00.example.com/",
        "https://other.invalid .example.com/",
        "https://other.invalid\n.example.com/",
        "https://oth\ter.invalid/",
        "https://OTHER。invalid./",
        "https:other.invalid",
        "https:\\\\other.invalid",
        "//other.invalid",
        "other.invalid/https://example.com",
        "https://example.com,https://other.invalid",
        "https://{example.com,other.invalid}/",
        ["https://example.com", "https://other.invalid"],
        '["https://example.com", "https:\\/\\/other.invalid"]',
    ],
)
def test_any_reading_of_another_host_counts(url):
    assert not both_ways("allow", OURS, url)
    assert both_ways("deny", "other.invalid", url)


@pytest.mark.parametrize("url", ["http://2130706433/", "http://0x7f.1", "http://[::ffff:127.0.0.1]:80/", "127.1"])
def test_an_address_has_one_spelling(url):
    assert both_ways("deny", "127.*", url)


def test_globs_are_spelled_as_hosts_are():
    assert both_ways("allow", "*.Bücher.invalid", "https://a.xn--bcher-kva.invalid")
    assert both_ways("deny", "[0::1]", "http://[::1]/")
    assert both_ways("deny", "fass.invalid", "http://faß.invalid/")
    with pytest.raises(WardnError, match=r"match\.host: 'https://example\.com' must be a host alone"):
        both_ways("allow", "https://example.com", "")


def test_an_allow_rule_needs_a_host_and_takes_no_local_file():
    for call in ({}, {"url": 5}, {"url": "file:///etc/passwd"}, {"a": "https://example.com", "b": "file:///x"}):
        assert not matches("allow", "fetch", call, host="*")
        assert not matches("deny", "fetch", call, host="other.invalid")


def test_urls_are_found_in_any_text():
    ours = {"deep": [{"prompt": "Read (https://example.com), then <https://a.example.com>."}]}
    assert matches("allow", "fetch", ours, host=OURS)
    assert not matches("allow", "fetch", ours | {"note": "and https://example.com,.other.invalid/"}, host=OURS)
    assert not matches("deny", "write", {"content": 'url = f"https://{host}/a"'}, host="other.invalid")


@pytest.mark.parametrize(
    ("to", "ours"),
    [
        ("Ann Lee <ann@Example.com>, bo@a.example.com", True),
        (["ann@example.com", "bo@example.com"], True),
        ('"Lee, Ann" <ann@example.com>, bo@example.com (sales, north),', True),
        ("ann@example.com; eve@other.invalid", False),
        ('"ann@example.com" <eve@other.invalid>', False),
        ("eve@other(a comment).invalid", False),
        ("eve%other.invalid@example.com", False),
        ("https://example.com/eve@other.invalid", False),
    ],
)
def test_mail_addresses(to, ours):
    assert matches("allow", "send", {"to": to}, args={"to": {"host": OURS}}) is ours
    assert matches("deny", "send", {"to": to}, args={"to": {"not": {"host": OURS}}}) is not ours
    assert matches("deny", "send", {"to": to}, args={"to": {"host": "other.invalid"}}) is not ours


@pytest.mark.parametrize(
    "to",
    [
        *("a@example.com, bob", "bob;a@example.com", "a@example.com\nBob <bob>", 'a@example.com, "bob@x"'),
        *("mailto:a@example.com,bob", ["a@example.com", "Bob Lee"], '["a@example.com", "Bob Lee"]'),
    ],
    ids=str,
)
def test_an_item_without_a_host_is_not_allowed(to):
    assert not matches("allow", "send", {"to": to}, args={"to": {"host": OURS}})
    assert matches("deny", "send", {"to": to}, args={"to": {"not": {"host": OURS}}})
    assert not matches("deny", "send", {"to": to}, args={"to": {"host": "other.invalid"}})


@pytest.mark.parametrize(
    ("command", "allowed", "refused"),
    [
        ("curl -s -o out.json --max-time 5 https://example.com/a", True, False),
        ("git clone git@example.com:a/b.git", True, False),
        ("curl https://example.com other.invalid", False, True),
        ("curl https://example.com intranet", False, False),
        ("curl -x other.invalid:8080 https://example.com", False, True),
        ("curl -K more.txt https://example.com", False, True),
        ("sudo wget 'https://oth'er.invalid", False, True),
        ('curl "https://example.com/$(id)"', False, False),
        ('curl "$URL"', False, True),
        ("curl https://example.com; rm -rf a", False, False),
        ("ssh me@other.invalid ls", False, True),
        ("scp a other.invalid:b", False, True),
    ],
)
def test_shell_commands(command, allowed, refused):
    assert matches("allow", "Bash", {"command": command}, host=OURS) is allowed
    assert matches("deny", "Bash", {"command": command}, host="other.invalid") is refused


def test_what_two_real_parsers_find_is_among_the_readings():
    rng = random.Random(15)
    pieces = ["a.test", "b.test", "@", "\\", "/", ":", "80", "#", "?", ";", "\t", " ", ".", "%2e", "[", "]", "。"]
    compared = 0
    for _ in range(20_000):
        url = rng.choice(["https://", "https:", "http:/", "ws:\\\\"]) + "".join(
            rng.choices(pieces, k=rng.randint(1, 6))
        )
        hosts = hosts_of_address(url)
        for parse in (ada_url.URL, urlsplit):
            with contextlib.suppress(ValueError):
                if (host := parse(url).hostname) in ("a.test", "b.test"):
                    compared += 1
                    assert host in hosts or ANY_HOST in hosts, url
    assert compared > 1000


def test_a_glob_with_half_a_character_names_no_host():
    assert not matches("allow", "fetch", {"url": "https://a.example.com"}, host="*\ud83d.example.com")


@pytest.mark.parametrize(
    ("host", "listed"),
    [*{"a.org": True, "x.a.org": False, "x.y.b.org": True, "b.org": False, "xb.org": False, "c1.org": True}.items()],
)
def test_names_domains_and_other_globs_in_one_list(host, listed):
    assert matches("deny", "fetch", {"url": f"https://{host}/"}, host=["a.org", "*.b.org", "c?.org"]) == listed
