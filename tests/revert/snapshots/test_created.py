"""What a session has made itself, as it is worked out bit by bit."""

import pytest

from wardn.revert.snapshots import attribution
from wardn.revert.snapshots.holdings import holdings


def created(agent):
    return holdings(agent.recorder, [f"{agent.folder}/new-*"], 10).created.paths


def test_later_calls_and_reports_change_it(repo, session):
    agent = session()
    agent.script("echo 1 > new-a; cp notes.txt new-b")
    assert created(agent) == ["new-a", "new-b"]
    agent.script("rm notes.txt; echo 2 >> new-a")
    assert created(agent) == ["new-a"]
    seq = agent.begin("python tool.py", asked=True)
    (repo / "new-c").write_text("3")
    agent.end()
    assert created(agent) == ["new-a"]
    agent.end(seq)
    assert created(agent) == ["new-a", "new-c"]


def test_the_log_is_not_read_again_for_each_call(repo, session, monkeypatch):
    agent = session()
    agent.script("echo 1 > new-a")
    created(agent)
    agent.script("echo 2 > new-b")
    claim = attribution._claim
    monkeypatch.setattr(
        attribution,
        "_claim",
        lambda span, change, root: pytest.fail("again") if b"new-a" in change.path else claim(span, change, root),
    )
    assert created(agent) == ["new-a", "new-b"]
