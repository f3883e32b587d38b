"""Templates in undo recipes: `$` and a JMESPath expression over `args`, `capture` and `result`."""

import re
from collections.abc import Iterator
from typing import Any

from wardn.base.jsontext import strings

ABSENT = "$absent"

_ROOT = re.compile(r"(?<![\w.'\"])(args|capture|result)\b")
_ARGUMENT = re.compile(r"args\.([^\[\](){}|'\"`]+)")  # 0.3.0's form: one top-level name, dots and dashes and all


class UnresolvedError(Exception):
    """A template names something that this call does not have."""


def fill(value: Any, context: dict[str, Any]) -> Any:
    """Replace every template in a value, at any depth. `$$` starts a literal `$`."""
    if isinstance(value, dict):
        return {key: fill(item, context) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, context) for item in value]
    if not isinstance(value, str) or not value.startswith("$"):
        return value
    if not roots(value):
        return value[1:] if value.startswith("$$") else value
    if (name := _ARGUMENT.fullmatch(value[1:])) and name[1] in context["args"]:
        return context["args"][name[1]]
    import jmespath

    try:
        found = jmespath.search(value[1:], context) if roots(value) <= context.keys() else None
    except (ValueError, TypeError):
        found = None
    if found is None:
        raise UnresolvedError(value)
    return found


def roots(value: Any) -> set[str]:
    """Which of `args`, `capture` and `result` the templates in a value use."""
    templates = (text for text in strings(value) if text.startswith("$") and not text.startswith("$$"))
    return {root for text in templates for root in _ROOT.findall(text)}


def arguments_in(value: Any) -> list[str]:
    """The arguments with which the templates in a value begin."""
    return [found[1] for text in strings(value) if (found := re.match(r"\$args\.([\w-]+)", text))]


def problems(arguments: dict[str, Any], available: tuple[str, ...]) -> Iterator[str]:
    for value in arguments.values():
        # Deeper down, 0.3.0 took every string literally, so there `$5` is still just text.
        if isinstance(value, str) and value.startswith("$") and not value.startswith("$$") and not roots(value):
            yield f"unknown template {value!r}; use ${', $'.join(available)}, or $$ for a literal $"
    for text in strings(arguments):
        used = roots(text)
        if missing := used - set(available):
            yield f"{text!r} uses `{missing.pop()}`, which this place does not have"
        elif used and text != "$capture.value" and not _ARGUMENT.fullmatch(text[1:]):
            import jmespath

            try:
                jmespath.compile(text[1:])
            except ValueError:
                yield f"{text!r} is not `$` and a JMESPath expression"
