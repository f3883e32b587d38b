"""In `wardn review watch`, a key decides only the call that the reviewer was shown, as it was shown."""

import pytest
from msgspec.structs import replace

from wardn.review.protocol import About, Changed, Gone, Item, Preview, Removed, Reply, Show, Snapshot
from wardn.review.terminal import console as module
from wardn.review.terminal.render import Renderer

STATUS = {"tainted": [], "servers": {}, "budgets": [], "allowances": []}


def item(n, **fields):
    return Item(
        id=f"q{n}", seq=n, server="kv", tool="drop", args={}, rule="r", reason="", effect="write", opened=n, **fields
    )


class Session:
    def __init__(self):
        self.now = 100.0
        self.console = module.Console("ana")

    def join(self, *items):
        self.hear(Snapshot(run="r", now=0, about=About(name="run"), status=STATUS, items=list(items), feed=[]))

    def hear(self, *updates):
        for update in updates:
            self.console.hear(update)
            self.console.settle()

    def answer(self, **fields):
        self.hear(Reply(ok=True, ref=self.console.outgoing[-1].ref, **fields))

    def type(self, keys, gap=1.0):
        for key in keys:
            self.now += gap
            self.console.settle()
            self.console.press(key)

    @property
    def decisions(self):
        return [(type(one).__name__, one.id) for one in self.console.outgoing if not isinstance(one, Show)]

    @property
    def screen(self):
        return "\n".join(line.plain for line in Renderer(self.console).draw(80, 30))


@pytest.fixture
def session(monkeypatch):
    session = Session()
    monkeypatch.setattr(module, "time", type("Clock", (), {"monotonic": lambda: session.now}))
    return session


def test_a_run_of_presses_decides_one_call(session):
    session.join(item(1), item(2))
    session.type("a")
    session.hear(Removed("q1", run="r"))
    session.answer()
    session.type("a" * 20, gap=0.09)
    assert session.decisions == [("Approve", "q1")]
    session.type("a")
    assert session.decisions[1:] == [("Approve", "q2")]


def test_a_call_that_was_settled_elsewhere_does_not_give_way_to_a_new_one(session):
    session.join(item(1))
    session.type(["blur"])
    session.hear(Removed("q1", run="r"))
    session.type(["other"], gap=60)
    session.hear(Changed(item(2), run="r"))
    session.type(["focus", "a", "d"])
    assert not session.decisions and "q1 no longer waits" in session.screen


def test_a_key_meant_for_deny_does_not_revoke(session):
    session.join(item(1, state="escalated"))
    session.hear(Changed(item(1, state="granted"), run="r"))
    session.type("d")
    assert not session.decisions
    session.type(["enter", "d"])
    assert session.decisions == [("Revoke", "q1")]


@pytest.mark.parametrize("text", ["rbad path", "njade", "the jade"])
def test_text_that_is_typed_decides_nothing(session, text):
    session.join(item(1), item(2))
    session.hear(Changed(item(1, state="timeout"), run="r"))
    session.type(["enter", *text])
    assert not session.decisions


def test_a_reason_outlasts_a_lost_connection(session):
    session.join(item(1), item(2))
    session.type("jrkeep ")
    session.hear(Gone("cannot reach run", run="r"))
    assert "out of reach" in session.screen
    session.join(item(1), item(2))
    session.type([*"data", "enter"])
    assert session.decisions == [("Deny", "q2")] and session.console.outgoing[-1].reason == "keep data"


def test_an_approval_names_the_diff_that_was_looked_at(session):
    write = item(1, preview=True)
    session.join(write)
    session.type("a")
    session.answer(item=write, preview=Preview("change", ["-one"], basis="1"))
    session.type(["other"], gap=60)
    session.answer(item=write, preview=Preview("change", ["-one", "-precious"], basis="2"))
    session.type("a")
    assert not session.decisions and "-precious" in session.screen
    session.type(["enter", "a"])
    assert session.console.outgoing[-1].basis == "2"


def test_a_run_that_is_out_of_reach_is_not_all_clear(session):
    session.hear(Gone("cannot reach other", run="o"))
    session.join()
    assert "cannot reach other" in session.screen and "Nothing is waiting" not in session.screen


def test_long_paths_keep_their_ends_and_the_prompt_counts_waiting_calls(session):
    session.join(replace(item(1), summary="/deep" * 30 + "/a.py"), item(2))
    session.type("n")
    assert "/a.py" in session.screen and "starting with 1 that wait" in session.screen
