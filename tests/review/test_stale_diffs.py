"""An approval holds only for the content that was diffed."""

import itertools

import pytest

from tests.review.stage import reviewer
from wardn.review.queue import previews


class Reads(dict):
    """Files that give the next of these texts at each read."""

    def __init__(self, texts):
        self.texts = iter(texts)

    def get(self, *_):
        return next(self.texts)


@pytest.fixture
def run(start, monkeypatch):
    monkeypatch.setattr(previews, "SETTLE_S", 0)
    run = start()
    run.files["a"] = "one\n"
    run.write = run.held("put", {"path": "a", "content": "two\n"})
    return run


def test_an_edit_after_show_needs_another_look(run, cli):
    assert "-one" in cli("review", "show", "q1")
    run.files["a"] += "precious\n"
    for _ in range(2):
        assert "has changed since it was shown" in cli("review", "approve", "q1", "--by", "ana")
    assert "-precious" in cli("review", "show", "q1") and not run.write.ran
    cli("review", "approve", "q1", "--by", "ana")
    assert run.write.result() == "ran"


def test_a_look_at_one_twin_counts_for_the_other(run, cli):
    run.held("put", {"path": "a", "content": "two\n"})
    cli("review", "show", "q1")
    run.files["a"] = "edited\n"
    assert "has changed" in cli("review", "approve", "q2", "--by", "ana")


def test_each_reviewer_is_held_to_their_own_diff(run):
    ana, bo = reviewer(run), reviewer(run)
    basis = ana.ask("show", "q1")["preview"]["basis"]
    del run.files["a"]
    bo.ask("show", "q1", by="bo")
    assert not ana.ask("approve", "q1")["ok"] and not bo.ask("approve", "q1", by="bo", basis=basis)["ok"]
    assert ana.ask("approve", "q1", by="a bot that never looks")["ok"] and run.write.result() == "ran"


def test_a_change_between_the_approval_and_the_call_stops_it(run, cli):
    run.files = Reads(["one\n", "one\n", "another write came first\n"])
    client = reviewer(run)
    assert client.ask("show", "q1")["ok"] and client.ask("approve", "q1")["ok"]
    assert "has changed since its reviewer looked" in run.write.result() and not run.write.ran
    run.end()
    assert not cli("replay", "--ledger", run.ledger).startswith("error")


def test_a_late_approval_holds_for_the_same_content(run):
    client = reviewer(run)
    client.ask("show", "q1")
    run.cancel(run.write)
    client.ask("approve", "q1")
    run.files["a"] = "edited\n"
    assert "has changed" in run.call("put", {"path": "a", "content": "two\n"}).result()


def test_a_target_that_differs_at_every_read_can_still_be_approved(run, cli):
    run.files = Reads(f"read at {n}\n" for n in itertools.count())
    cli("review", "show", "q1")
    assert "differs each time" in cli("review", "show", "q1")
    cli("review", "approve", "q1", "--by", "ana")
    assert run.write.result() == "ran"
