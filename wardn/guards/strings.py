"""The strings of a decoded JSON value, keys included, at any depth."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

Container = dict[Any, Any] | list[Any] | tuple[Any, ...]
# Given a container and its own name: what gives the name of the member at each key or position.
Naming = Callable[[Container, Any], Callable[[Any], Any]]
# Picks the positions in a long list that are worth a visit.
Narrow = Callable[[list[Any] | tuple[Any, ...]], Iterable[int]]

_CONTAINERS = (dict, list, tuple)
_MEDIA_KEYS = frozenset(("data", "blob"))


def strings_in(value: Any, narrow: Narrow | None = None) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            pending += item
            pending += (member for key, member in item.items() if not _is_media(item, key))
        elif isinstance(item, list | tuple):
            pending += item if narrow is None else (item[index] for index in narrow(item))


def _by_key(container: Container, _name: Any) -> Callable[[Any], Any]:
    return (lambda key: key) if isinstance(container, dict) else (lambda _index: None)


class Leaves:
    """The strings of a value, or all its leaves of the given `types`, and the way to put others in their places."""

    def __init__(
        self,
        value: Any,
        types: tuple[type, ...] = (str,),
        naming: Naming = _by_key,
        name: Any = None,
        narrow: Narrow | None = None,
    ) -> None:
        # In document order: each leaf, its name, its container's number, its key there, and whether it is that key.
        self.all: list[tuple[Any, Any, int, Any, bool]] = []
        self._containers: list[tuple[Any, int, Any]] = [([value], -1, 0)]  # each with its own container and key
        # A stack in place of recursion: servers choose how deep their results nest.
        stack: list[tuple[int, Iterator[Any], Callable[[Any], Any]]] = [(0, iter([0]), lambda _index: name)]
        while stack:
            number, keys, name_of = stack[-1]
            container = self._containers[number][0]
            for key in keys:
                if isinstance(key, str):
                    self.all.append((key, None, number, key, True))
                member = container[key]
                if isinstance(member, types):
                    if key not in _MEDIA_KEYS or not _is_media(container, key):
                        self.all.append((member, name_of(key), number, key, False))
                elif isinstance(member, _CONTAINERS):
                    names = naming(member, own_name := name_of(key))
                    inner: Iterable[Any] = member if isinstance(member, dict) else range(len(member))
                    # A list may have no name, and yet its items do, as the rows under a header.
                    if narrow and not (isinstance(member, dict) or own_name or (len(member) > 2 and names(1))):
                        inner = narrow(member)
                    stack.append((len(self._containers), iter(inner), names))
                    self._containers.append((member, number, key))
                    break
            else:
                stack.pop()

    def replaced(self, new_leaves: Iterable[Any]) -> Any:
        """The value with these in the places of `all`. Only the containers that change are copied."""
        members: dict[int, dict[Any, Any]] = defaultdict(dict)
        keys: dict[int, dict[Any, Any]] = defaultdict(dict)
        for (leaf, _, number, key, is_key), new in zip(self.all, new_leaves, strict=True):
            if new is not leaf:
                (keys if is_key else members)[number][key] = new
        for number in range(len(self._containers) - 1, 0, -1):
            if number in members or number in keys:
                container, parent, key = self._containers[number]
                members[parent][key] = _changed(container, members[number], keys.get(number))
        return members[0].get(0, self._containers[0][0][0])


def _changed(container: Container, members: dict[Any, Any], keys: dict[Any, Any] | None) -> Container:
    if isinstance(container, dict):
        mapping = {**container, **members}
        return {keys.get(key, key): member for key, member in mapping.items()} if keys else mapping
    items = list(container)
    for index, member in members.items():
        items[index] = member
    return tuple(items) if isinstance(container, tuple) else items


def rewrite_strings(value: Any, rewrite: Callable[[str, Any], Any]) -> Any:
    """Rewrite every string in document order. `rewrite` is also given the key that it stands under, if any."""
    leaves = Leaves(value)
    return leaves.replaced(rewrite(text, key) for text, key, *_ in leaves.all)


def _is_media(block: dict[Any, Any], key: Any) -> bool:
    """Whether `key` holds the base64 of an MCP image, audio clip or binary resource."""
    if not ((key == "data" and block.get("type") in ("image", "audio")) or (key == "blob" and "uri" in block)):
        return False
    data = block[key]
    return isinstance(data, str) and not any(mark in data for mark in " _-.:[")
