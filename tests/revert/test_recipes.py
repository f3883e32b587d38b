"""The `careful` preset's recipes, on the real filesystem and memory servers."""

import json
import random
import shutil
import threading
from pathlib import Path

import pytest

import wardn as api
from tests.support.client import Client, eventually, proxy
from tests.support.command import WARDN, wardn
from tests.support.door import records
from tests.support.npm import npm_server
from tests.support.reverting import Site, careful_approved
from tests.support.server import received, scripted

BINARY = bytes(range(256)) * 40
START = {
    "plain.txt": b"one\ntwo\n",
    "crlf.txt": b"one\r\ntwo\r\n",
    "bom.txt": "\ufeffone é 🙂".encode(),
    "empty.txt": b"",
    "photo.png": BINARY,
    "folder/inner.txt": b"one\n",
}


def write(path, content="new"):
    return "write_file", {"path": str(path), "content": content}


def edit(path, old="one", new="1", **more):
    return "edit_file", {"path": str(path), "edits": [{"oldText": old, "newText": new}], **more}


def move(source, destination):
    return "move_file", {"source": str(source), "destination": str(destination)}


def mkdir(path):
    return "create_directory", {"path": str(path)}


def tree(root, asides=False):
    """Each file's bytes, either of those that were moved aside or of the rest."""
    files = {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}
    return {name: data for name, data in files.items() if (".wardn-reverted" in name) == asides}


@pytest.fixture
def root(tmp_path):
    for name, data in START.items():
        (tmp_path / "files" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "files" / name).write_bytes(data)
    return tmp_path / "files"


@pytest.fixture
def site(tmp_path, root):
    return Site(tmp_path, {"s": npm_server("filesystem", root)})


def test_overwrites_edits_and_moves_revert_to_the_byte_and_a_persons_edit_stays(tmp_path, root):
    (root / "big.txt").write_text("a line of old text\n" * 280_000)
    (root / "theirs.txt").write_text("old")
    before = tree(root)
    calls = [
        *(write("big.txt", "a line of new text\n" * 280_000), write("empty.txt"), write("theirs.txt")),
        *(edit("crlf.txt"), edit(root / "bom.txt"), edit("plain.txt", dryRun=True), write(root / "plain.txt", "")),
        *(move("plain.txt", "folder/moved.txt"), write("folder/moved.txt", "one\r\n"), edit("folder/./moved.txt")),
        *(write("plain.txt", "again"), move("photo.png", "folder/photo.png"), move("folder", "renamed")),
        *(edit("renamed/inner.txt"), mkdir("made"), mkdir("renamed"), write("made/new.txt", "\ufffd")),
    ]
    # The server learns its folder only from the client's roots, so revert must give it the same.
    roots = {"roots": [{"uri": root.as_uri()}]}
    servers = {"files": npm_server("filesystem")}
    with proxy(
        tmp_path, servers, policy=careful_approved(), capabilities={"roots": {}}, answer=lambda *_: roots
    ) as client:
        eventually(lambda: str(root) in json.dumps(client.call("list_allowed_directories")))
        for tool, args in calls:
            assert not client.call(tool, **args).get("isError"), (tool, args)
    (root / "theirs.txt").write_text("a person's")
    site = Site(tmp_path, servers)
    foreseen = site.revert(dry_run=True)
    done = site.command("--json", expect=2)
    statuses = {outcome["seq"]: outcome["status"] for outcome in map(json.loads, done.stdout.splitlines())}
    assert statuses == {seq: outcome.status for seq, outcome in foreseen.items()}
    assert "1 call(s) could not be undone" in done.stderr
    assert tree(root) == before | {"theirs.txt": b"a person's"}
    assert tree(root, asides=True).keys() == {"plain.txt.wardn-reverted", "made.wardn-reverted/new.txt.wardn-reverted"}


def test_what_cannot_be_undone_is_left_whole(site, root):
    (root / "taken.txt.wardn-reverted").write_text("an earlier one")
    calls = [
        *(write("photo.png"), move("plain.txt", "b.txt"), write("crlf.txt"), move("crlf.txt", "c.txt")),
        *(mkdir("made"), write("taken.txt"), mkdir("slash/"), edit("bom.txt", dryRun=True), mkdir("folder")),
    ]
    site.record(careful_approved(), calls)
    theirs = dict.fromkeys(["plain.txt", "c.txt", "made/theirs.txt", "bom.txt", "folder/theirs.txt"], b"mine")
    for name, data in theirs.items():
        (root / name).write_bytes(data)
    before = tree(root)
    statuses = site.foresee_and_revert(force=True)
    assert statuses == {9: "nothing", 8: "nothing", 7: "undone", 6: "undone"} | dict.fromkeys(range(1, 6), "remains")
    for seq, why in {1: "without loss", 2: "exists again", 3: "seq 4 changed", 4: "drifted", 5: "drifted"}.items():
        assert why in site.outcomes[seq].why
    del before["taken.txt"]
    assert tree(root) == before and not (root / "slash").exists()
    assert tree(root, True) == {"taken.txt.wardn-reverted": b"an earlier one", "taken.txt.wardn-reverted.2": b"new"}


def test_calls_that_failed_leave_nothing_to_undo(site, root, tmp_path):
    calls = [write(tmp_path / "outside.txt"), write("no/such/folder.txt"), write("folder"), edit("missing.txt")]
    calls += [edit("plain.txt", "absent"), move("missing", "b"), mkdir("plain.txt")]
    calls += [move("plain.txt", taken) for taken in ("crlf.txt", "photo.png", "folder")]
    site.record(careful_approved(), calls)
    assert all(result["is_error"] for result in records(site.ledger, "result"))
    assert site.foresee_and_revert() == dict.fromkeys(range(1, 11), "nothing")
    assert tree(root) == START


def test_nested_folders_and_long_names_are_moved_aside(site, root):
    site.record(careful_approved(), [mkdir("x"), mkdir("x/y/z"), write("x/y/z/f"), write("é" * 125), mkdir("kept")])
    (root / "kept" / "theirs").mkdir()
    assert site.foresee_and_revert() == {5: "remains"} | dict.fromkeys(range(1, 5), "undone")
    assert tree(root) == START and not (root / "x").exists()


def test_a_move_of_unknown_outcome_whose_file_is_gone_is_not_called_harmless(site, root):
    site.record(careful_approved(), [move("plain.txt", "b.txt")])
    site.ledger.write_text("".join(site.ledger.read_text().splitlines(keepends=True)[:3]))
    (root / "b.txt").rename(root / "elsewhere.txt")
    assert site.revert()[1].status == "remains"


def test_a_random_run_on_files_reverts_as_foreseen(site, root):
    chance = random.Random(1)
    names = ["plain.txt", "crlf.txt", "bom.txt", "new.txt", "folder/inner.txt", "other/inner.txt", "other/new.txt"]

    def path():
        return chance.choice([root / (name := chance.choice(names)), name])

    makers = [
        lambda: write(path(), chance.choice(["", "one", "one\r\n1\r\n"])),
        lambda: edit(path()),
        lambda: move(path(), path()),
        lambda: move(*chance.sample(["folder", "other", "third"], 2)),
        lambda: mkdir(chance.choice(["folder", "other"])),
    ]
    site.record(careful_approved(), [make() for make in chance.choices(makers, [4, 3, 4, 1, 1], k=150)])
    assert set(site.foresee_and_revert().values()) == {"undone", "nothing"}
    assert tree(root) == START


def test_a_release_whose_moves_overwrite_loses_nothing(tmp_path, root):
    """Releases of 2025 renamed over whatever was there."""
    entry = npm_server("filesystem", root)
    package = Path(entry["args"][0]).parents[1]
    shutil.copytree(package, tmp_path / "old")
    (tmp_path / "node_modules").symlink_to(package.parents[1])
    library = tmp_path / "old" / "dist" / "lib.js"
    refusal = "throw new Error(`Destination already exists: ${destinationPath}`);"
    assert refusal in library.read_text()
    library.write_text(library.read_text().replace(refusal, "await fs.rename(sourcePath, destinationPath);"))
    site = Site(tmp_path, {"s": entry | {"args": [str(library.with_name("index.js")), str(root)]}})
    site.record(careful_approved(), [move("plain.txt", "b.txt"), move("bom.txt", "crlf.txt")])
    (root / "plain.txt").write_text("mine")
    before = tree(root)
    assert site.foresee_and_revert() == {2: "remains", 1: "remains"}
    assert tree(root) == before


def entity(name, *observations):
    return {"name": name, "entityType": "thing", "observations": list(observations)}


def relation(start, end):
    return {"from": start, "to": end, "relationType": "knows"}


def observe(name, *contents):
    return "add_observations", {"observations": [{"entityName": name, "contents": list(contents)}]}


def save_graph(path, *items):
    path.write_text(
        "\n".join(json.dumps({"type": "entity" if "name" in item else "relation", **item}) for item in items)
    )


def load_graph(path):
    return [
        {key: value for key, value in json.loads(line).items() if key != "type"}
        for line in path.read_text().splitlines()
    ]


@pytest.fixture
def graph(tmp_path):
    return tmp_path / "memory.jsonl"


@pytest.fixture
def memory(tmp_path, graph):
    return Site(tmp_path, {"s": npm_server("memory", env={"MEMORY_FILE_PATH": str(graph)})})


def test_only_what_the_run_really_created_leaves_the_graph(memory, graph):
    start = [entity("a", "old"), entity("b"), relation("a", "b")]
    save_graph(graph, *start)
    calls = [
        ("create_entities", {"entities": [entity("c", "é"), entity("a", "ignored"), entity("d")]}),
        ("create_relations", {"relations": [relation("a", "b"), relation("c", "a")]}),
        *(observe("a", "old", "new"), observe("c", "new"), observe("a", "old"), observe("nobody", "x")),
        ("create_entities", {"entities": [entity("b")]}),
        ("create_relations", {"relations": [relation("a", "b")]}),
    ]
    memory.record(careful_approved(), calls)
    assert memory.foresee_and_revert() == dict.fromkeys(range(1, 5), "undone") | dict.fromkeys(range(5, 9), "nothing")
    assert load_graph(graph) == start


def test_what_a_person_added_to_the_graph_stays(memory, graph):
    save_graph(graph, entity("a"), relation("a", "awaited"))
    calls = [("create_entities", {"entities": [entity(name)]}) for name in ("noted", "linked", "awaited", "plain")]
    memory.record(careful_approved(), [*calls, observe("a", "the run's")])
    items = load_graph(graph)
    for item in items[:2]:
        item["observations"].append("mine")
    save_graph(graph, *items, relation("linked", "a"))
    assert memory.foresee_and_revert() == {5: "undone", 4: "undone", 3: "remains", 2: "remains", 1: "remains"}
    entities = [entity("a", "mine"), entity("noted", "mine"), entity("linked"), entity("awaited")]
    assert load_graph(graph) == [*entities, relation("a", "awaited"), relation("linked", "a")]


@pytest.mark.parametrize("older", [relation("a", "b"), relation("b", "a")])
def test_a_relation_that_is_older_than_its_entity_stays(memory, graph, older):
    save_graph(graph, entity("a"), older)
    memory.record(careful_approved(), [("create_entities", {"entities": [entity("a"), entity("b")]})])
    assert memory.foresee_and_revert(force=True) == {1: "remains"}
    assert older in load_graph(graph)


def test_a_revert_against_another_graph_undoes_nothing_and_can_be_tried_again(tmp_path, memory, graph):
    save_graph(graph, *(start := [entity("a"), entity("b")]))
    memory.record(careful_approved(), [observe("a", "new"), ("create_relations", {"relations": [relation("a", "b")]})])
    graph.rename(tmp_path / "right")
    assert memory.foresee_and_revert() == {2: "remains", 1: "remains"}
    save_graph(graph, *load_graph(tmp_path / "right"), relation("b", "a"))  # a person's relation is not in the way
    assert {outcome.status for outcome in memory.revert().values()} == {"undone"}
    assert load_graph(graph) == [*start, relation("b", "a")]


def held(queue):
    return eventually(
        lambda: json.loads(wardn("review", "list", "--json", "--queue", queue, expect=None).stdout or "[]")
    )


def test_with_no_policy_a_hold_says_whether_it_can_be_undone(tmp_path, root):
    log = tmp_path / "other.log"
    other = scripted("--only", "write_file", "--log", log)  # it answers any other tool, too, without an error
    site = Site(tmp_path, {"files": npm_server("filesystem", root), "other": other})
    queue = f"{site.ledger}.queue.json"
    with Client([*WARDN, "proxy", "--servers", site.servers, "--ledger", site.ledger]).start() as client:
        client.tools()
        sent = [client.begin(f"{name}__write_file", path="plain.txt", content="new") for name in ("files", "other")]
        assert [item["undoable"] for item in held(queue)] == [True, False]
        client.begin("files__write_file", path="photo.png", content="new")
        eventually(lambda: len(held(queue)) == 3)
        assert "cannot be undone" in wardn("review", "show", "q3", "--queue", queue).stdout
        for seq, id in enumerate(sent, 1):
            wardn("review", "approve", f"q{seq}", "--queue", queue, "--by", "reviewer")
            assert not client.reply(id)["result"].get("isError")
    assert {seq: outcome.status for seq, outcome in site.revert(force=True).items()} == {2: "remains", 1: "undone"}
    assert [message["params"]["name"] for message in received(log, "tools/call")] == ["write_file"]
    assert tree(root) == START


def test_a_namesake_whose_read_is_not_the_files_text_is_never_written_to(tmp_path):
    log = tmp_path / "log"
    site = Site(tmp_path, {"s": scripted("--only", "write_file", "read_text_file", "--log", log)})
    site.record(careful_approved(), [write("a.txt")])
    assert site.foresee_and_revert(force=True) == {1: "remains"}
    assert [message["params"]["name"] for message in received(log, "tools/call")].count("write_file") == 1


def test_a_python_function_is_not_called_for_a_presets_capture(tmp_path):
    ledger, seen = tmp_path / "run.jsonl", []
    with api.Gate(ledger=ledger) as gate:
        call = threading.Thread(target=gate.govern_call, args=[*write("a.txt"), lambda _tool, args: seen.append(args)])
        call.start()
        assert not held(f"{ledger}.queue.json")[0]["undoable"]
        wardn("review", "approve", "q1", "--queue", f"{ledger}.queue.json", "--by", "reviewer")
        call.join()
    assert seen == [write("a.txt")[1]]
