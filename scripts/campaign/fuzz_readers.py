"""More targets, as in `fuzz_targets`: the readers of queries, addresses, a project's files and stored state."""

import base64
import contextlib
import os
import sqlite3
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import trio

from campaign.fuzz_inputs import FILE, KEY, as_object, read_into, text
from tests.support.door import open_door
from tests.support.policies import policy, rule
from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps, loads
from wardn.policy.calls import Call, Place
from wardn.policy.loading import load_policy
from wardn.policy.rulebook import Rulebook


def sql():
    """SQLite itself says what a text would do, and runs none of it."""
    from wardn.guards.sql import classify_sql

    database, asked = sqlite3.connect(":memory:", cached_statements=0), []
    database.executescript("CREATE TABLE t (a, b); CREATE TABLE u (a, secret)")
    database.set_authorizer(lambda *action: asked.append(action[:3]) or sqlite3.SQLITE_OK)

    def check(data):
        for dialect in ("postgres", "mysql", "sqlite"):
            found = classify_sql(text(data), dialect)
        asked.clear()
        if b"pragma" in data.lower():  # some take effect as they are compiled
            return
        with contextlib.suppress(sqlite3.Error, ValueError):
            database.execute(f"EXPLAIN {text(data)}").close()
            if any(action[0] in (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_DELETE) for action in asked):
                assert any(each.effect != "read" for each in found)
            if (sqlite3.SQLITE_READ, "u", "secret") in asked and not any(each.opaque for each in found):
                assert {(table[-1], name) for each in found for table, name in each.columns} & {
                    ("u", "secret"),
                    ("u", "*"),
                }

    seeds = ["SELECT a, 'x' FROM t JOIN u USING (a) -- c", "WITH v AS (SELECT * FROM u) DELETE FROM t WHERE b IN v"]
    seeds += ['SELECT /* c */ (SELECT "secret" FROM [u] x) FROM `t`', "INSERT INTO t SELECT a, $$b$$ FROM u; DROP t"]
    return [seed.encode() for seed in seeds], check


def url():
    """Wherever a browser or Python would go, wardn has seen that host, or knows that it cannot tell."""
    import ada_url

    from wardn.guards.urls import ANY_HOST, host_glob, hosts_in_text, hosts_of_address, mail_hosts

    def check(data):
        address = "https://" + text(data)
        mail_hosts(text(data))
        for found in (hosts_of_address(address), hosts_in_text(address)):
            for read in (ada_url.URL, urlsplit):
                with contextlib.suppress(ValueError):
                    if read(address).hostname in ("a.com", "b.com"):
                        assert {read(address).hostname, ANY_HOST} & found
        host_glob(text(data))

    return [b"a.com\\@b.com/x", b"u:p@%61.com:80?b.com", "ａ。com#@[::1]".encode(), b"x%b.com@(c) a.com"], check


def env_file():
    """Whatever follows a secret, it is found."""
    from wardn.guards.secrets.known import secret_values
    from wardn.run.env_files import settings_in

    def check(data):
        if (settings := settings_in(b"API_TOKEN=v9Xq2Lm8Tz4r\n" + data)) is not None:
            assert "v9Xq2Lm8Tz4r" in secret_values(settings)

    return [
        b'export A="a\\n\nb" # c\r\nURL=postgres://u:p%41ss9X@h/d\nB=\'open',
        b'J={"token": "a9Xq2Lm8"}',
    ], check


def _sees_reset(command):
    from wardn.disk import look

    book = Rulebook(load_policy("coding", {}).policy)
    place = Place((os.getcwd(),), "/home/u")

    def check():
        call = Call("claude", "Bash", {"command": command}, place=place, hosted=True)
        call.disk, refusal = look(call, "command")
        book.rule(call)
        assert refusal or any("git reset --hard" in answer.text for answer in call.disk.answers)

    return check


def makefile():
    """Whatever follows a recipe, it is read."""
    seen = _sees_reset("make wipe all")
    seed = b"A := $(B:%.c=%.o) ${RM}\nA += x\nifdef A\nall: b ; $(A) $@\nendif\nb:\n\t@-cc \\\n c\n-include Makefile"
    return [seed], lambda data: (Path("Makefile").write_bytes(b"wipe:\n\tgit reset --hard\n\n" + data), seen())


def package_scripts():
    seen = _sees_reset("npm run wipe; npm test --workspaces; pnpm -r build")

    def check(data):
        package = as_object(data)
        scripts = package["scripts"] if isinstance(package.get("scripts"), dict) else {}
        Path("package.json").write_bytes(dumps(package | {"scripts": scripts | {"wipe": "git reset --hard"}}))
        seen()

    scripts = {"test": "npm run a && run-s 'b:*'", "a": "yarn test", "b:c": "ls", "pretest": "make"}
    return [dumps({"scripts": scripts, "workspaces": each}) for each in (["corpus/*"], {"packages": ["."]})], check


def _masks(screen, sure):
    """Masking can be undone, the first scan misses nothing, and `sure` is masked whatever comes before it."""
    from wardn.guards.placeholders import restore
    from wardn.guards.screen import SECRET

    def check(data):
        for value in ({"text": text(data)}, {"text": f"{text(data)}\n\n{sure}\n"}):
            masking = screen.masking(1)
            masked = masking.mask(value)
            assert restore(masked, masking.found) == value
            assert masked is value or screen.sniff(dumps(value)) & SECRET
        assert not masked["text"].endswith(f"{sure}\n")

    return check


def layouts():
    from wardn.guards.screen import Screen

    seeds = [
        "id,password\n1,v9Xq2Lm8\n",
        " id | api_key\n----+--------\n  1 | v9Xq2Lm8Tz4r\n(1 row)",
        "NAME   TOKEN\nab     v9Xq2Lm8Tz4r",
        "<table><tr><th>password</th></tr><tr><td>v9Xq&amp;2Lm8</td></tr></table>",
        '<a><password><![CDATA[v9Xq2Lm8]]></password><add key="token" value="v9Xq2Lm8Tz4r"/></a>',
        "INSERT INTO u (id, password) VALUES (1, 'v9Xq2Lm8');\nCOPY u (password) FROM stdin;\nv9Xq2Lm8\n\\.",
        '- name: DB_PASSWORD\n  value: v9Xq2Lm8\n{"a": "{\\"secret\\": \\"v9Xq2Lm8\\"}"}',
    ]
    return [seed.encode() for seed in seeds], _masks(Screen(), KEY)


def personal():
    from wardn.guards.placeholders import PERSONAL_KINDS
    from wardn.guards.screen import Screen

    seeds = ["é.b%40c.org, +44 (20) 7946 0958", "4111 1111 1111 1111\\n219-09-9999", "DE89 3704 0044 0532 0130 00"]
    return [seed.encode() for seed in seeds], _masks(Screen(personal=list(PERSONAL_KINDS)), "ann@corp.org")


def project_policy():
    """A `.wardn.json` that nobody has trusted lets nothing more through, and `extends` never loses a rule."""
    from wardn.policy.project import Project

    base, project = load_policy("coding", {}), Project(Path.cwd())
    call = Call("claude", "Bash", {"command": "git push --force"}, place=Place(("/w",), "/home/u"), hosted=True)

    def check(data):
        project.shared_file.write_bytes(data)
        with contextlib.suppress(WardnError):
            extended = load_policy(project.shared_file, {}, hooks=True)
            if "extends" not in project.read_shared():
                assert len(extended.policy.rules) == extended.own_rules + len(base.policy.rules)
        laid = project.lay_over(base, {})
        assert all(each.untrusted for each in laid.policy.rules[: -len(base.policy.rules)])
        assert msgspec.structs.replace(laid.policy, rules=base.policy.rules, untrusted_budget=None) == plain
        Rulebook(laid.policy).rule(call)

    plain = msgspec.structs.replace(base.policy, untrusted_budget=None)
    documents = [
        policy(rule("all", match={"command": "git *"}), default="allow", budget={"max_calls": 5}),
        policy(rule("no", "deny", tool="*"), extends="careful", secrets={"personal": ["email"]}, vars=[]),
    ]
    return [dumps(each) for each in documents], check


def jwt():
    """The first line is a header and the second its claims. Signed by a stranger, they are never accepted."""
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from joserfc.jwk import OKPKey

    from wardn.serve.oidc import Issuer, OidcOptions
    from wardn.serve.tokens import BadToken

    ours, strangers = (Ed25519PrivateKey.from_private_bytes(bytes([number]) * 32) for number in (1, 2))
    issuer = Issuer(OidcOptions("https://issuer.test", "wardn", reviewers=("leads",)))
    issuer.keys = {"ours": OKPKey.import_key(ours.public_key())}
    issuer._fetched.set()

    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    async def verify(data):
        header, _, claims = data.partition(b"\n")
        body = encoded(header) + b"." + encoded(claims)
        for key in (strangers, ours):
            for token in (data, body + b"." + encoded(key.sign(body))):
                with contextlib.suppress(BadToken):
                    identity = (await issuer.verify(token.decode("latin-1"))).identity
                    assert key is ours and identity.name == "oidc:" + loads(claims)["sub"]
                    assert loads(claims)["exp"] > 1e9

    claims = {"iss": "https://issuer.test", "aud": ["wardn"], "exp": 9e9, "nbf": 1, "sub": "a", "groups": ["leads"]}
    headers = [{"alg": "Ed25519", "typ": "JWT"}, {"alg": "Ed25519", "kid": "k", "crit": ["b64"], "b64": True}]
    return [dumps(header) + b"\n" + dumps(claims) for header in headers], lambda data: trio.run(verify, data)


def time_span():
    from wardn.audit.history import clock

    clock.log.warning = lambda _: None  # it would tell of each time that is yet to come

    def check(data):
        start, end = clock.time_span(*text(data).partition("|")[::2])
        assert start <= end

    return [b"2.5h|now", b"tuesday 14:00|fri", b"2020-01-31T14:00+02:00|9999-12-31", b"00010101 0:00|23:59:59"], check


def times():
    """Whatever a damaged file holds, each time can be shown, and a later line still counts."""
    from wardn.audit.history.clock import Arrivals, stamp
    from wardn.ledger.names import times_path
    from wardn.ledger.times import lines_after

    def check(data):
        times_path(FILE).write_bytes(data + b'\n{"at":7,"arrived":[5,6]}\n')
        arrivals = Arrivals.of([FILE], None)
        assert arrivals.span(5) == (7, 7) and data.endswith(lines_after(data, 3))
        for moment in [*arrivals.times, *arrivals.reloads.values()]:
            stamp(moment)

    return [b'{"at":1.5,"arrived":[1,2],"ended":[1]}\n{"at":2,"reload":[2,"h"],"decided":[2]}\n'], check


def bookmark():
    """The state in it is a checkpoint, as at the start of a part. A damaged one never stops a ledger being read."""
    from wardn.base.home import state_folder
    from wardn.core.history import Restorer
    from wardn.ledger import bookmarks
    from wardn.ledger.names import state_name
    from wardn.ledger.reader import LedgerReader, Position

    async def record():
        async with open_door(policy(default="allow", budget={"max_calls": 9}), FILE) as door:
            await door.call("put", {"key": "k", "text": "a"})

    def check(data):
        (state_folder(bookmarks.FOLDER) / state_name(FILE)).write_bytes(data)
        reader = LedgerReader(FILE)
        read_into(bookmarks.start_reading(reader), reader)

    trio.run(record)
    reader = LedgerReader(FILE)
    read_into(past := Restorer(reader.header), reader)
    return [dumps(bookmarks.Bookmark(Position(reader.size, reader.lines, reader.head.decode()), past.header()))], check


def sets_file():
    """What was read is the same after it has been written again."""
    from wardn.core.sets import Addition
    from wardn.ledger.set_store import SetStore

    store = SetStore(FILE, resumed=False)
    for name in ("seen", "said"):
        store.sets.add(addition := Addition(("a", "", name), bytes(range(24))))
        store.append(addition)
    store.upkeep()

    def check(data):
        store._path.write_bytes(data)
        first = SetStore(FILE, resumed=True)
        first.sets.add(addition)
        first.append(addition)
        first.upkeep()
        assert list(SetStore(FILE, resumed=True).sets.additions()) == list(first.sets.additions())

    return [store._path.read_bytes()], check


def git_files():
    from wardn.revert.snapshots import git

    def check(data):
        with contextlib.suppress(ValueError):
            assert len(list(git.index_entries(data))) == int.from_bytes(data[8:12])
            assert git.same_index(data, data)
        assert all(lines in data and name in lines for name, lines in git.packed_refs(data).items())
        _, repository, inside = git.locate(data)
        assert not repository or repository + b"/" + inside == data
        Path("tree/.git/HEAD").write_bytes(data)
        git.head(b"tree")

    seeds = [b"# pack-refs\n%b refs/tags/a\n^%b\n" % (b"a" * 40, b"b" * 40), b"/a/.git/modules/b/refs/stash", b"ref: a"]
    assert git.run(b".", "init", "tree").returncode == 0
    for version in "234":
        Path("tree", f"file-{version}").touch()
        git.run(b"tree", "update-index", "--add", "--index-version", version, f"file-{version}")
        seeds.append(Path("tree/.git/index").read_bytes())
    return seeds, check


def snapshot_entry():
    """A damaged record is an error with a cause, and never gives bytes that were not stored."""
    from wardn.revert.snapshots.entries import Entry
    from wardn.revert.snapshots.store import Store, folder_of, pack

    store = Store(folder_of(b"/project"))
    with store.locked():
        seed = pack(Entry(0o100644, 4, content=store.put_bytes(b"kept")))

    def check(data):
        with store.locked():
            store.run("REPLACE INTO files VALUES (?, ?, 0, ?)", b"/project", b"a", data)
            assert not store.read(store.entry(b"/project/a")).replace(b"kept", b"")

    return [seed], check


def fleet_events():
    """Every replica reads an event as the one that wrote it meant it."""
    from wardn.fleet import events

    def check(data):
        with contextlib.suppress(ValueError, RecursionError):
            read = events.decode(data)
            assert dumps(events.decode(dumps(read))) == dumps(read)

    call = Call("s", "put", {"key": "\ud83d", "n": [1.5, 10**30]}, "a", place=Place(("/w",), "/h"))
    seeds = [events.Arrival(1, 1, call, [], digest=b"d", tools=frozenset("a")), events.GaveUp(1, "why", True)]
    return [dumps([each, events.Spoke("a", "c", b"said"), events.Left()]) for each in seeds], check


def fleet_checkpoint():
    """Any arguments of a waiting call come back as they were."""
    from wardn.core.fences import Fences
    from wardn.fleet import snapshot

    def check(data):
        saved, loaded = object.__new__(Fences), object.__new__(Fences)
        saved.call = Call("s", "put", as_object(data))
        snapshot.load(loads(dumps(snapshot.save(saved))), loaded)
        assert dumps(loaded.call.args) == dumps(saved.call.args)

    return [dumps({"tasks": [[0], ["bytes", "a"], {"": 10**30}], "a": [-0.0, "\ud83d", None]})], check
