"""Texts of 1 MB that are all triggers for the guards."""

import random
import re
import string
import time

import msgspec

from wardn.guards.screen import Screen

SIZE = 1_000_000
# Each is repeated, with four random characters for each §. So is a mix of them all.
UNITS = (
    *("\u200b", "curl ", "token=", "-api-key ", "pwd=a1b2 ", "dckr_pat_", "ignore all ", "eyJ", "[masked:jwt:1.1]"),
    *("\x1b[31mpwd\x1b[m=§ ", "password: {", "kind: Secret\n", "gh secret set ", "password\t§§\n", "DB_PASSWORD=§§\n"),
    *("DB_PASSWORD=§§§§\n", "API_TOKEN=§§§§§§§§\n", "ghp_§§§§§§§§§\n", '{"password": "§§§§"},\n', "password  §§§§§\n"),
    *("using token §§§§§ ", "postgres://u:§§§@h.io/db\n", "db:5432:shop:app:§§§\n", "Cookie: a=§§§§§§\n"),
    *("gh secret set a b c d e f g h i j k l ", "<<A env add aaaaaaaaaaaaaaaaaaaaa\n", "a, b, c, d, e, f, password\n"),
    *("<td>password</td><td>§§§</td>", '"columns": ["a","b","c","d","e",', '{"sensitive": true, "value": "§§"}\n'),
    *("ignore all the things that are here ", "-----BEGIN PRIVATE KEY-----\n", "(pwd) VALUES ('§§§') "),
    *("password ···· §§§§\n", "   id token plan\n0 1 §§§§§ a\n\n"),
)
# An opening, and what is repeated under it.
LAYOUTS = (
    *(("user,password\n", row) for row in ("u,§§§\n", "a,b\n", ",,,,,\n")),
    *(('{"passwords": [', item) for item in ('"§§§",', "1,", "[", '{"a":')),
    *(("kind: Secret\ndata:\n", line) for line in ("  k§: §§\n", "  - a\n", "\n")),
    ("<table><tr><th>password</th></tr>", "<tr><td>§§§</td></tr>"),
    *(("INSERT INTO t (id, password) VALUES ", row) for row in ("(1,'§§§'),", "(1,2),")),
    ("COPY t (id, password) FROM stdin;\n", "1\t§§§\n"),
    *(("password\n", row) for row in ("§§§§\n", " \n")),
    ("user,password\n", 'a,"b\n'),
    *(("   id  password\n", row) for row in ("0 1 §§§\n", "0 a b c d e f g h\n")),
    ('{"columns": ["password"], "rows": [', '["§§§"],'),
    ("password=a1b2c3\n", "a1b2c3 "),
)


def floods():
    rng, alphabet = random.Random(0), string.ascii_letters + string.digits
    for opening, units in (*(("", [unit]) for unit in UNITS), ("", UNITS), *((top, [row]) for top, row in LAYOUTS)):
        text = opening + "".join(rng.choices(units, k=SIZE // min(map(len, units))))[:SIZE]
        text = re.sub("§", lambda _: "".join(rng.choices(alphabet, k=4)), text)
        yield text.encode()[:SIZE].decode(errors="ignore")


def slowest(rounds):
    """The CPU seconds to scan, mask and look for planted text in the worst of them."""

    def seconds(text):
        message = {"content": [{"type": "text", "text": text}]}
        encoded, started = msgspec.json.encode(message), time.process_time()
        screen.sniff(encoded)
        screen.masking(1).mask(message)
        screen.planted(message)
        return time.process_time() - started

    screen = Screen()
    return max(min(seconds(text) for _ in range(rounds)) for text in floods())
