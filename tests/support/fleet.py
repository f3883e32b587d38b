"""Replicas of `wardn serve` on one database, each with its own folder and state folder.

with Fleet(tmp_path, url, {"kv": scripted()}) as fleet:
    a, b = fleet.add(), fleet.add()
    a.agent("ada").call("echo")
"""

import contextlib
import functools
import json

from tests.support import command, forked
from tests.support.serve import Served

KEY = "a key that only these tests use, 0123456789"

wardn = functools.partial(command.wardn, run=forked.run)


class Replica(Served):
    popen, run = forked.Forked, staticmethod(forked.run)


class Fleet(contextlib.ExitStack):
    def __init__(self, folder, url, servers, *flags, policy=None, key=KEY):
        super().__init__()
        self.folder, self.url, self.servers, self.flags, self.policy, self.key = (
            folder,
            url,
            servers,
            flags,
            policy,
            key,
        )
        self.replicas, self.tokens = [], {}
        self.checkpoint_s = 0.2  # so that every test takes some
        self.setup = ""  # as in `Served`

    def prepare(self, *flags, policy=None, ledger=None, delay=0):
        """A replica that has not been started."""
        folder = self.folder / f"replica{len(self.replicas)}"
        folder.mkdir()
        flags = ("--database", self.url, "--drain-delay", delay, *self.flags, *flags)
        replica = Replica(folder, self.servers, *flags, policy=policy or self.policy, ledger=ledger)
        replica.setup = f"from wardn.fleet import checkpoints; checkpoints.EVERY_S = {self.checkpoint_s}\n{self.setup}"
        replica.tokens, replica.database = self.tokens, self.url
        replica.env["WARDN_DATABASE_KEY"] = self.key
        self.replicas.append(replica)
        return replica

    def add(self, *flags, **options):
        return self.enter_context(self.prepare(*flags, **options))

    def export(self, *flags):
        """The run's records, after checking that they replay. The ledger is left in export.jsonl."""
        text = wardn("export", "--database", self.url, *flags).stdout
        (self.folder / "export.jsonl").write_text(text)
        wardn("replay", "--ledger", self.folder / "export.jsonl")
        return [json.loads(line) for line in text.splitlines()]
