from tests.support.command import wardn
from tests.support.door import records


def test_the_demo_tells_the_story_and_twice_gives_the_same_ledger(tmp_path):
    shown = wardn("demo", "--keep", tmp_path / "a").stdout
    wardn("demo", "--keep", tmp_path / "b")
    ledger = tmp_path / "a/run.jsonl"
    assert ledger.read_bytes() == (tmp_path / "b/run.jsonl").read_bytes()
    assert [bool(each["refusal"]) for each in records(ledger, "attempt")] == [False] * 4 + [True, False]
    for line in ("[masked:", "wardn refused", "q6: approve by you", "replayed 6 attempt(s)", "delete_file", "(exit 4)"):
        assert line in shown
    assert "`npm publish` publishes a package" in shown and "restored src/cart.py" in shown
    assert (tmp_path / "a/project/notes.md").read_text() == "A day of thinking.\n"


def test_the_demo_leaves_a_used_folder_alone(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    assert "not empty" in wardn("demo", "--keep", tmp_path, expect=2).stderr
