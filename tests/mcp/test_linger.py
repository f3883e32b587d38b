"""Staying at the pipes must starve nobody and overrule no back-pressure."""

import os

import pytest
import trio

from wardn.mcp import linger as linger_module
from wardn.mcp.linger import lingering, watched
from wardn.mcp.transports.pipes import LineReader


@pytest.fixture
def pipe():
    """A reader with one line waiting, and a function that adds another."""
    out, into = os.pipe()
    os.write(into, b"line\n")
    yield LineReader(out), lambda: os.write(into, b"line\n")
    os.close(out)
    os.close(into)


async def test_a_conversation_that_never_pauses_still_lets_go(pipe):
    reader, say = pipe
    taken = []

    def take(lines):
        taken.extend(lines)
        assert len(taken) < 100_000
        say()

    with lingering() as linger, watched(reader, take):
        while not taken:  # on a loaded machine a stay may be over before it has looked
            linger.stay(reader)
    assert set(taken) == {b"line"}


async def test_a_task_with_work_ends_the_stay_at_once(pipe, monkeypatch):
    monkeypatch.setattr(linger_module, "LONGEST_S", 5)
    reader, say = pipe
    taken = []

    def take(lines):
        taken.extend(lines)
        say()
        if len(taken) == 3:
            nursery.start_soon(trio.sleep, 0)

    async with trio.open_nursery() as nursery:
        with lingering() as linger, watched(reader, take):
            linger.stay(reader)
    assert len(taken) == 3


async def test_a_pipe_whose_task_holds_back_is_not_read(pipe, monkeypatch):
    monkeypatch.setattr(linger_module, "LONGEST_S", 5)
    held_back, _ = pipe
    with lingering() as linger, watched(held_back, pytest.fail):
        linger.stay(LineReader(-1))
    assert held_back.read_now() == [b"line"]
