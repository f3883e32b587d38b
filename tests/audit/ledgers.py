"""Ledgers to audit, written by the real governor; ways to forge them; and commands run in this process, for speed."""

import contextlib
import io
import json
from pathlib import Path
from types import SimpleNamespace

import trio
import trio.testing
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.support.door import open_door
from wardn.base.errors import WardnError
from wardn.cli.app import build
from wardn.core.events import Happened
from wardn.ledger import chain

FIXTURES = Path(__file__).parent / "fixtures"
EVERY_KIND = FIXTURES / "every-kind.jsonl"
SECRET = "ghp_" + "k9Xw2Lq8Zt4Vb7Nc1Rm5Yh3Df6Gs0JpAeUio"
HOSTILE = (
    "</script><script>window.hit=1</script><img src=x onerror='window.hit=1'><!--{{7*7}}"
    "\x1b[2J\x1b]0;x\x07\x9b31m\u202e\r\n```\n# @all"
)


def command(*words, expect=0):
    """What a command prints; for exit 2, its complaint."""
    with contextlib.redirect_stdout(io.StringIO()) as out:
        try:
            code, said = build()([*map(str, words)], exit_on_error=False) or 0, out.getvalue()
        except WardnError as error:
            code, said = 2, str(error)
    assert expect in (None, code), f"exit {code}: {said}"
    return said


def command_json(*words, expect=0):
    return json.loads(command(*words, "--json", expect=expect))


def record(ledger, document, calls, verdict="approve", **settings):
    """Each call is the arguments of `Door.call`, as a tuple or a dict; a fact; or an async function of the door."""

    async def reviewer(hold):
        return verdict(hold.attempt.seq) if callable(verdict) else verdict

    async def play():
        async with open_door(document, ledger, reviewer=verdict and reviewer, **settings) as door:
            for call in calls:
                if isinstance(call, Happened):
                    door.run.post(call)
                    continue
                await (call(door) if callable(call) else door.call(**call) if type(call) is dict else door.call(*call))

    trio.run(play, clock=trio.testing.MockClock(autojump_threshold=0))
    return ledger


def put(key, text="x", **more):
    return "put", {"key": key, "text": text, **more}


def get(key):
    return "get", {"key": key}


def saved(path, document):
    path.write_text(json.dumps(document))
    return path


def lines_of(ledger):
    return [{key: value for key, value in json.loads(line).items() if key != "hash"} for line in ledger.open("rb")]


def forge(ledger, lines):
    """Write these records with a chain that holds, as anyone who has the file can."""
    head = chain.START
    with ledger.open("wb") as file:
        for fields in lines:
            head, line = chain.link(head, json.dumps(fields, separators=(",", ":")).encode())
            file.write(line)
    return ledger


def key_pair(folder, name="key"):
    key, pem = Ed25519PrivateKey.generate(), formats.Encoding.PEM
    pair = SimpleNamespace(private=folder / f"{name}.pem", public=folder / f"{name}.pub")
    pair.private.write_bytes(key.private_bytes(pem, formats.PrivateFormat.PKCS8, formats.NoEncryption()))
    pair.public.write_bytes(key.public_key().public_bytes(pem, formats.PublicFormat.SubjectPublicKeyInfo))
    return pair


def inert(text):
    """Whether nothing in it can act on a terminal."""
    return text.replace("\n", "").isprintable()
