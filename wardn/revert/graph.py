"""What revert knows of the official memory server's graph, beyond what a recipe can say."""

import json
from typing import Any

from wardn.base.errors import WardnError
from wardn.core.records import Step
from wardn.core.undo import State

READ = "open_nodes"


def refuse_loss(step: Step, now: State) -> None:
    """Deleting an entity also deletes its relations, and those may be older than the entity itself."""
    if step.tool != "delete_entities":
        return
    try:
        names = set(step.args["entityNames"])
        edges = [_edge(relation) for relation in json.loads(now["value"])["relations"]]
    except (KeyError, TypeError, ValueError):
        return  # another server's tool of that name
    for source, target, kind in edges:
        if source in names or target in names:
            raise WardnError(f"deleting its entities would also delete the relation {source} {kind} {target}")


class Deletions:
    """What the planned undos would delete from the official memory server's graph."""

    def __init__(self) -> None:
        self._gone: set[tuple[Any, ...]] = set()

    def apply(self, step: Step) -> None:
        try:
            if step.tool == "delete_entities":
                self._gone.update((name,) for name in step.args["entityNames"])
            elif step.tool == "delete_relations":
                self._gone.update(map(_edge, step.args["relations"]))
            elif step.tool == "delete_observations":
                for item in step.args["deletions"]:
                    self._gone.update((item["entityName"], text) for text in item["observations"])
        except (KeyError, TypeError):
            pass  # another server's tool of that name

    def pruned(self, state: State) -> State:
        if not self._gone:
            return state
        try:
            graph = json.loads(state["value"])
            entities = [entity for entity in graph["entities"] if (entity["name"],) not in self._gone]
            for entity in entities:
                kept = [text for text in entity["observations"] if (entity["name"], text) not in self._gone]
                entity["observations"] = kept
            relations = [
                relation
                for relation in graph["relations"]
                if self._gone.isdisjoint([_edge(relation), (relation["from"],), (relation["to"],)])
            ]
        except (KeyError, TypeError, ValueError):
            return state
        graph |= {"entities": entities, "relations": relations}
        return state | {"value": json.dumps(graph, indent=2, ensure_ascii=False)}


def _edge(relation: dict[str, Any]) -> tuple[Any, ...]:
    return relation["from"], relation["to"], relation["relationType"]
