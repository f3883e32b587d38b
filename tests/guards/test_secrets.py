import base64
import json

import pytest

from tests.support.secrets import (
    BASIC,
    ENCODERS,
    ORDINARY,
    PASSWORD,
    SETTINGS,
    TOKEN,
    TOKENS,
    armour,
    jumble,
    key_lines,
    pem,
)
from wardn.guards.placeholders import without_numbers
from wardn.guards.screen import Screen
from wardn.guards.secrets import known

screen = Screen()


def secret_values(settings):
    return known.secret_values(settings.items())


def short(value):
    return repr(value)[:40]


@pytest.mark.parametrize(("kind", "token"), TOKENS, ids=[kind for kind, _ in TOKENS])
def test_a_token_is_masked_whole_wherever_it_stands(kind, token):
    for text in ("§", "see § now", "KEY=§\n", '"§"', "a\\n§", "é§é", "?q=a%20§", "\x1b[31m§\x1b[0m"):
        assert screen.masking(3).mask(text.replace("§", token)) == text.replace("§", f"[masked:{kind}:3.1]")


@pytest.mark.parametrize(("text", "secret"), SETTINGS, ids=[short(text) for text, _ in SETTINGS])
def test_only_the_value_is_masked(text, secret):
    masking = screen.masking(1)
    masking.mask(text.replace("§", secret))
    assert list(masking.found.values()) == [secret]


@pytest.mark.parametrize("encoder", ["python", "go", "dotnet", "php"])
def test_secrets_are_found_in_json_inside_a_text(encoder):
    encode = ENCODERS[encoder]
    cases = [
        *((text.replace("§", secret), secret) for text, secret in SETTINGS),
        *((token, token) for _, token in TOKENS),
    ]
    leaks = []
    for text, secret in cases:
        masked = json.loads(screen.masking(1).mask(encode({"file": text})))["file"]
        if secret[-6:] in masked or secret[:8] in masked:
            leaks.append(text[:60])
    assert leaks == []


@pytest.mark.parametrize("text", ORDINARY, ids=short)
def test_ordinary_text_passes(text):
    assert screen.masking(1).mask(text) is text


@pytest.mark.parametrize(
    "value",
    [
        {"password": PASSWORD},
        {"db": [{"clientSecret": TOKEN}]},
        {"headers": {"Authorization": f"Basic {BASIC}"}},
        {"headers": {"Authorization": [f"Basic {BASIC}"]}},
        {"Cookie": f"a=1; sid={TOKEN}"},
        {"name": "DB_PASSWORD", "value": PASSWORD},
        {"args": ["--verbose"] * 15 + ["--password", PASSWORD]},
        {"SecretString": TOKEN},
    ],
    ids=short,
)
def test_a_value_is_secret_by_its_name(value):
    masked = json.dumps(screen.masking(1).mask(value))
    assert "[masked:" in masked
    assert not any(secret in masked for secret in (PASSWORD, TOKEN, BASIC))


@pytest.mark.parametrize(
    "text",
    [
        "\n".join([armour("BEGIN"), *key_lines()[:9], key_lines()[9][:20]]),
        "\n".join([*key_lines()[15:], armour("END")]),
        pem().replace("\n", "\r\n"),
        pem().replace("\n", " "),
        pem().replace("\n", "\n    "),
        pem().replace("\n", '\\n" +\n    "'),
        "\n".join(f"{number:6}\t{line}" for number, line in enumerate(pem().splitlines())),
        pem().replace("\n", "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC," + "A1" * 16 + "\n\n", 1),
        "\n".join(["Private-Lines: 26", *key_lines(), "Private-MAC: 00"]),
    ],
    ids=["head", "tail", "crlf", "one line", "indented", "in code", "numbered", "encrypted", "putty"],
)
def test_no_line_of_a_private_key_is_left(text):
    masked = screen.masking(1).mask(text)
    assert not any(line[:20] in masked or line[-20:] in masked for line in key_lines())


def test_the_text_after_a_key_that_is_cut_short_stays():
    text = "\n".join([armour("BEGIN"), *key_lines()[:3], "", "Output was cut."])
    assert screen.masking(1).mask(text) == "[masked:private-key:1.1]\n\nOutput was cut."


def test_a_private_key_in_base64_is_masked():
    text = "client-key-data: " + base64.b64encode(pem().encode()).decode()
    assert screen.masking(1).mask(text) == "client-key-data: [masked:private-key:1.1]"


def test_generated_passwords_and_keys_are_rarely_missed():
    alphabets = ["0123456789abcdef", "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"]
    alphabets += [alphabets[1] + "+/", alphabets[1] + "!@#%^&*-_"]
    forms = ["DB_PASSWORD=§\n", "password: §\n", 'password = "§"', "API_KEY=§\n", "api_key: §\n", '{"token": "§"}']
    secrets = [jumble(24, alphabet, seed) for alphabet in alphabets for seed in range(100)]
    missed = [
        (form, secret)
        for form in forms
        for secret in secrets
        if secret[-6:] in screen.masking(1).mask(form.replace("§", secret))
    ]
    assert len(missed) <= len(forms) * len(secrets) // 100, missed


@pytest.mark.parametrize("secret", ["plain-words-only", 'a"b<c>&d/e+f\\g', "пароль да", "two\nlines of it", "aaaaaaaa"])
def test_a_known_value_is_masked_in_every_spelling(secret):
    known = Screen([secret])
    assert known.masking(1).mask(f"x{secret}y") == "x[masked:configured:1.1]y"
    for encoder in ("python", "compact", "go", "dotnet", "php"):
        assert without_numbers(known.masking(1).mask(ENCODERS[encoder](secret))) == '"[masked:configured]"'


def test_a_policy_pattern_masks_its_group_or_its_match():
    custom = Screen(patterns={"ticket": r"ticket (\d+)", "staff id!": r"EMP-\d{4}", "empty": "z*"})
    assert custom.masking(2).mask("ticket 77 by EMP-1234") == "ticket [masked:ticket:2.1] by [masked:staff-id-:2.2]"


def test_secret_values_of_a_command_line():
    def found(*arguments):
        return known.secret_values(known.settings_in(arguments))

    for arguments in (
        ["--api-key", TOKEN],
        [f"--token={TOKEN}"],
        ["run", "-e", f"SHOP_KEY={TOKEN}", "image"],
        ["--header", f"Authorization: Bearer {TOKEN}"],
        [f"postgres://app:{TOKEN}@db/shop"],
        [f"https://mcp.example.com/s/{TOKEN}/mcp"],
        [TOKEN],
    ):
        assert found("-y", "some-server@1.2.3", *arguments) == [TOKEN]
    assert (
        found("-y", "@scope/server-filesystem", "/srv/a1b2c3d4e5f6a7b8c9d0", "--auth", "oauth", "--port", "8080") == []
    )


def test_secret_values_of_an_environment():
    harmless = {
        "PATH": "/usr/bin:/bin",
        "DEBUG": "true",
        "AUTH_DOMAIN": "shop.example.com",
        "CACHE_KEY": "shop_cache",
        "JWT_TOKEN_EXPIRY": "3600000",
        "STRIPE_KEY": "your-key-here",
        "NODE_ENV": "production",
        "PWD": "/home/someone",
        "GOOGLE_APPLICATION_CREDENTIALS": "/etc/keys/app.json",
        "TOKEN_URL": "https://example.com/token",
        "TEAM_ID": jumble(24),
        "AUTH_ENABLED": "enabled",
        "API_KEY": "${API_KEY}",
        "MODEL": "some-model-4-5-20250929",
        "Content-Type": "application/json",
    }
    assert secret_values(harmless) == []
    assert secret_values({"API_TOKEN": "plain-words-only", "OPAQUE": TOKEN}) == ["plain-words-only", TOKEN]
    assert secret_values({"Authorization": "Bearer some-words"}) == ["some-words"]
    assert secret_values({"DATABASE_URL": "postgres://app:two%40words@db/shop"}) == ["two%40words", "two@words"]
    assert secret_values({"HEADERS": json.dumps({"Authorization": f"Bearer {TOKEN}"})}) == [TOKEN]
    assert secret_values({"SECRET_KEY": "/" + jumble(39)}) == ["/" + jumble(39)]
