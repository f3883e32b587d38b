"""The strings of a decoded JSON value, keys included, at any depth."""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

Container = dict[Any, Any] | list[Any] | tuple[Any, ...]
# Rewrites one string. Its second argument is the name that the string goes by, such as its key.
Rewrite = Callable[[str, str], str]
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


def rewrite_strings(value: Any, rewrite: Rewrite, narrow: Narrow | None = None) -> Any:
    """Rewrite every string in document order, copying only the containers that change."""
    if not isinstance(value, _CONTAINERS):
        return rewrite(value, "") if isinstance(value, str) else value
    # A stack of generators in place of recursion: servers choose how deep their results nest.
    stack = [_rewritten(value, rewrite, narrow)]
    result = None
    while stack:
        try:
            stack.append(_rewritten(stack[-1].send(result), rewrite, narrow))
            result = None
        except StopIteration as finished:
            stack.pop()
            result = finished.value
    return result


def _rewritten(container: Container, rewrite: Rewrite, narrow: Narrow | None) -> Generator[Container, Any, Any]:
    """Yield each nested container, be sent its rewritten form, and return this one's."""
    if isinstance(container, dict):
        pairs, changed, previous = [], False, None
        for key, member in container.items():
            new_key = rewrite(key, "") if isinstance(key, str) else key
            new = member
            if isinstance(member, _CONTAINERS):
                new = yield member
            elif isinstance(member, str) and not _is_media(container, key):
                name = previous if key in ("value", "Value") and isinstance(previous, str) else key
                new = rewrite(member, name if isinstance(name, str) else "")
            changed = changed or new is not member or new_key is not key
            pairs.append((new_key, new))
            previous = member  # {"name": "DB_PASSWORD", "value": ...} names its value too
        return dict(pairs) if changed else container
    items = None
    for index in range(len(container)) if narrow is None else narrow(container):
        new = member = container[index]
        if isinstance(member, _CONTAINERS):
            new = yield member
        elif isinstance(member, str):
            previous = container[index - 1] if index else None  # ["--password", ...] names the next item
            new = rewrite(member, previous if isinstance(previous, str) and previous.startswith("--") else "")
        if new is not member:
            items = items or list(container)
            items[index] = new
    if items is None:
        return container
    return tuple(items) if isinstance(container, tuple) else items


def _is_media(block: dict[Any, Any], key: Any) -> bool:
    """Whether `key` holds the base64 of an MCP image, audio clip or binary resource."""
    if not ((key == "data" and block.get("type") in ("image", "audio")) or (key == "blob" and "uri" in block)):
        return False
    data = block[key]
    return isinstance(data, str) and not any(mark in data for mark in " _-.:[")
