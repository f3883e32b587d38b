"""For `--dry-run`: what a read would find if the undos planned so far had run."""

import posixpath

import msgspec

from wardn.core.records import Step
from wardn.core.undo import State
from wardn.policy.schema import DEFAULT_ABSENT
from wardn.revert import files, graph
from wardn.revert.changes import read_key
from wardn.revert.recipes import Recipe
from wardn.revert.servers import Server

ABSENT: State = {"exists": False}


class Forecast:
    """Predicts one server's reads. An undo brings back what its capture read, and may move files or prune a graph."""

    def __init__(self) -> None:
        self._restored: dict[bytes, State] = {}
        self._tree = _Tree()
        self._graph = graph.Deletions()

    async def look(self, server: Server, read: Step, absent: str = DEFAULT_ABSENT) -> State:
        if (path := files.path_read(read.tool, read.args)) is not None:
            return await self._tree.look(server, read, server.resolve(path), absent)
        restored = self._restored.get(read_key(read.tool, read.args))
        state = await server.look(read, absent) if restored is None else restored
        return self._graph.pruned(state) if read.tool == graph.READ else state

    def apply(self, server: Server, recipe: Recipe, step: Step) -> None:
        self._graph.apply(step)
        if move := files.moved(step.tool, step.args):
            self._tree.move(*map(server.resolve, move))
        elif recipe.read is None:
            return
        elif (path := files.path_read(recipe.read.tool, recipe.read.args)) is not None:
            self._tree.node(server.resolve(path)).state = recipe.before
        else:
            self._restored[read_key(recipe.read.tool, recipe.read.args)] = recipe.before


class _Node(msgspec.Struct):
    origin: str  # where the server has this now
    state: State | None = None  # unless an undo would replace it
    children: dict[str, "_Node"] = {}


class _Tree:
    def __init__(self) -> None:
        self._roots = {"/": _Node("/"), "": _Node("")}

    def node(self, path: str) -> _Node:
        node = self._roots["/" if path.startswith("/") else ""]
        for name in filter(None, path.split("/")):
            if name not in node.children:
                node.children[name] = _Node(posixpath.join(node.origin, name), ABSENT if node.state == ABSENT else None)
            node = node.children[name]
        return node

    def move(self, source: str, destination: str) -> None:
        for path, node in ((destination, self.node(source)), (source, _Node(source, ABSENT))):
            folder, name = posixpath.split(path)
            self.node(folder).children[name] = node

    async def look(self, server: Server, read: Step, path: str, absent: str) -> State:
        node = self.node(path)
        state = node.state
        if state is None:
            state = await server.look(Step(read.tool, read.args | {"path": node.origin}), absent)
            return _listing(node, state) if read.tool == files.LIST and state.get("exists") else state
        if state.get("exists") and isinstance(tail := read.args.get("tail"), int):
            return state | {"value": "\n".join(state["value"].replace("\r\n", "\n").split("\n")[-tail:])}
        return state


def _listing(folder: _Node, state: State) -> State:
    lines = {line.partition(" ")[2]: line for line in state["value"].split("\n") if line}
    for name, child in folder.children.items():
        if child.state == ABSENT:
            lines.pop(name, None)
        elif child.state or child.origin != posixpath.join(folder.origin, name):
            lines.setdefault(name, f"[FILE] {name}")
    return state | {"value": "\n".join(lines.values())}
