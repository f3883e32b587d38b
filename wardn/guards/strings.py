"""The strings of a decoded JSON value, keys included, at any depth."""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

Container = dict[Any, Any] | list[Any] | tuple[Any, ...]
# Rewrites one string or number. Its second argument is the name that it goes by, if it has one.
Rewrite = Callable[[Any, Any], Any]
# Given a container and its own name: what gives the name of the member at each key or position.
Naming = Callable[[Container, Any], Callable[[Any], Any]]
# Picks the positions in a long list that are worth a visit.
Narrow = Callable[[list[Any] | tuple[Any, ...]], Iterable[int]]

_CONTAINERS = (dict, list, tuple)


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


def rewrite_strings(
    value: Any,
    rewrite: Rewrite,
    narrow: Narrow | None = None,
    naming: Naming = _by_key,
    *,
    name: Any = None,
    leaves: tuple[type, ...] = (str,),
) -> Any:
    """Rewrite every string, or each of the `leaves`, in document order. Only the containers that change are copied."""

    def rewritten(container: Container, own_name: Any) -> Generator[tuple[Container, Any], Any, Any]:
        """Yield each nested container, be sent its rewritten form, and return this one's."""
        name_of = naming(container, own_name)
        if isinstance(container, dict):
            pairs, changed = [], False
            for key, member in container.items():
                new_key = rewrite(key, None) if isinstance(key, str) else key
                new = member
                if isinstance(member, _CONTAINERS):
                    new = yield member, name_of(key)
                elif isinstance(member, leaves) and not _is_media(container, key):
                    new = rewrite(member, name_of(key))
                changed = changed or new is not member or new_key is not key
                pairs.append((new_key, new))
            return dict(pairs) if changed else container
        items = None
        is_named = own_name or (len(container) > 2 and name_of(1))  # as the rows under a header are
        for index in range(len(container)) if narrow is None or is_named else narrow(container):
            new = member = container[index]
            if isinstance(member, _CONTAINERS):
                new = yield member, name_of(index)
            elif isinstance(member, leaves):
                new = rewrite(member, name_of(index))
            if new is not member:
                items = items or list(container)
                items[index] = new
        if items is None:
            return container
        return tuple(items) if isinstance(container, tuple) else items

    if not isinstance(value, _CONTAINERS):
        return rewrite(value, name) if isinstance(value, leaves) else value
    # A stack of generators in place of recursion: servers choose how deep their results nest.
    stack = [rewritten(value, name)]
    result = None
    while stack:
        try:
            stack.append(rewritten(*stack[-1].send(result)))
            result = None
        except StopIteration as finished:
            stack.pop()
            result = finished.value
    return result


def _is_media(block: dict[Any, Any], key: Any) -> bool:
    """Whether `key` holds the base64 of an MCP image, audio clip or binary resource."""
    if not ((key == "data" and block.get("type") in ("image", "audio")) or (key == "blob" and "uri" in block)):
        return False
    data = block[key]
    return isinstance(data, str) and not any(mark in data for mark in " _-.:[")
