"""A project and a state folder as wardn 1.0.0 wrote them, in /tmp/wardn-1.0."""

import json
import shutil
import time
from datetime import datetime
from pathlib import Path

import pytest

from tests.support.door import open_door
from tests.support.git import git_init
from tests.support.policies import policy
from tests.support.reverting import KvSite
from wardn.audit.history import clock
from wardn.ledger.names import state_name
from wardn.mcp.config.pins import read_pins
from wardn.serve.tokens import TokenStore, digest_of

FIXTURE = Path(__file__).with_name("fixtures") / "written-by-1.0.0"
WRITTEN_IN = Path("/tmp/wardn-1.0/shop")
WRITTEN_AT = 1798916760
TOKEN = "wardn_D_y23OP0pCnvBUIvUBlECRszkmjDJMFynhEpF8rHiJA"


class Then(datetime):
    @classmethod
    def now(cls, tz=None):
        return cls.fromtimestamp(WRITTEN_AT, tz)


@pytest.fixture
def shop(tmp_path, wardn_home, monkeypatch):
    """The same files in another folder, a few seconds after they were written."""
    shop = shutil.copytree(FIXTURE / "shop", tmp_path / "shop")
    shutil.copytree(FIXTURE / "state", wardn_home, dirs_exist_ok=True, copy_function=shutil.copy)
    runs = wardn_home / "runs.log"
    runs.write_text(runs.read_text().replace(str(WRITTEN_IN), str(shop)))
    for name in ("edited.jsonl", "holds.jsonl"):
        (wardn_home / "windows" / state_name(WRITTEN_IN / name)).rename(
            wardn_home / "windows" / state_name(shop / name)
        )
    git_init(shop)
    monkeypatch.chdir(shop)
    monkeypatch.setattr(time, "time", lambda: WRITTEN_AT)
    monkeypatch.setattr(clock, "datetime", Then)  # `--since` is compared with this clock
    return shop


def test_pins_tokens_and_grants_open(shop, start, cli):
    assert list(read_pins(shop / "policy.pins.json").servers["s"]) == ["echo"]
    assert TokenStore().holder(digest_of(TOKEN.encode())).name == "billing"
    assert "granted by reviewer" in cli("review", "list")
    assert start(presence="job", job="nightly").call("drop", {"key": "a"}).result() == "ran"


def test_a_captured_secret_goes_back(shop):
    site = KvSite(shop, s={"a": "new"})
    assert site.revert()[1].status == "undone"
    assert site.data() == {"a": "password=Zq7rT2mVx9KpL4wNc8Bd"}


def test_runs_have_keys_and_totals_and_their_calls_have_the_runs_times(shop, cli):
    runs = json.loads(cli("runs", "--json"))
    assert [(run["calls"], run["refusals"]) for run in runs] == [(6, 0), (8, 2), (1, 1), (1, 0)]
    assert runs[-1]["project"] == str(shop) and "attempts: 1\n" in cli("report")
    calls = [json.loads(line) for line in cli("log", "--json").splitlines()]
    assert [call["run"] for call in calls] == [run["key"] for run in runs[::-1] for _ in range(run["calls"])]
    assert not calls[0]["timed"] and calls[0]["time"].startswith(runs[-1]["started"][:19])
    assert (calls[-1]["by"], calls[-1]["proved"]) == ("reviewer", None)
    assert len(cli("log", "--since", "2027-01-02T19:05:56.6Z").splitlines()) == 6


@pytest.mark.parametrize(("name", "attempts"), [("edited.jsonl", 8), ("holds.jsonl", 6)])
def test_a_refill_by_an_edit_and_holds_of_three_windows_replay_with_the_verdicts_of_their_day(
    shop, cli, name, attempts
):
    assert cli("replay", "--ledger", name).startswith(f"replayed {attempts} attempt(s)")


@pytest.mark.parametrize(("days_later", "refused"), [(0, True), (1, False)])
async def test_a_resumed_run_knows_its_window(shop, monkeypatch, cli, days_later, refused):
    monkeypatch.setattr(time, "time", lambda: WRITTEN_AT + days_later * 86400)
    document = policy(default="allow", budget={"max_writes": 2, "window": "1d"})
    async with open_door(document, shop / "edited.jsonl", resume=True) as door:
        assert bool((await door.call("echo")).refusal) == refused
    assert cli("replay", "--ledger", "edited.jsonl").startswith("replayed 9 attempt(s)")
    assert len(json.loads(cli("runs", "--json"))) == 4
