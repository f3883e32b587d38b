"""Letting an agent use personal data that it sees only as placeholders."""

import re
from collections import OrderedDict
from typing import Any

from msgspec.structs import replace

from wardn.base.jsontext import dumps, loads
from wardn.core.answers import Answer
from wardn.core.commands import Given
from wardn.core.events import Arrived
from wardn.core.rules import Rules
from wardn.guards.placeholders import PATTERN, PERSONAL_KINDS, as_number
from wardn.guards.screen import Masking
from wardn.policy.calls import Call
from wardn.policy.schema import listed

MAX_KEPT = 200_000  # placeholders, for all agents
MAX_ITEMS = 1_000  # of one argument
MAX_RECALLED = 100  # results that a replica fetches for one call

_PLACEHOLDER = re.compile(PATTERN)


def given_in(shown: Answer, masking: Masking, seq: int, call: Call, kinds: list[Any]) -> Given | None:
    """A placeholder of the call's arguments or of its capture counts only if the result has it too."""
    from wardn.guards.secrets.personal import plain

    values: dict[str, Any] = {}
    for match in _PLACEHOLDER.finditer(dumps(shown.fields).decode()):
        name, kind = match[0], match[1]
        if kind in kinds and name in masking.found:
            values[name] = plain(kind, masking.found[name])
        elif kind in kinds and (number := masking.found.get(as_number(name))):
            values[name] = loads(number.encode())
    return Given(seq, call.agent, call.conversation, values) if values else None


class Unmasker:
    """Knows the newest placeholders that each agent was given, for as long as this process lasts."""

    def __init__(self) -> None:
        self._values: OrderedDict[tuple[str, str, str], Any] = OrderedDict()

    def keep(self, given: Given) -> None:
        self._values.update(((given.agent, given.conversation, name), value) for name, value in given.values.items())
        while len(self._values) > MAX_KEPT:
            self._values.popitem(last=False)

    def unknown(self, event: Arrived, rules: Rules) -> list[int]:
        """The seqs of the results from which the call's other placeholders may be."""
        call, seqs = rules.scoped(event.call), set()
        for value in _arguments(call, rules).values():
            for item in listed(value):
                match = isinstance(item, str) and _PLACEHOLDER.fullmatch(item)
                if match and match[1] in PERSONAL_KINDS and (call.agent, call.conversation, item) not in self._values:
                    seqs.add(int(item.rpartition(":")[2].partition(".")[0]))
        return sorted(seq for seq in seqs if seq < 1 << 63)[:MAX_RECALLED]

    def unmask(self, event: Arrived, rules: Rules) -> None:
        """Put the true values into each argument that some rule on this tool unmasks.

        The call names those arguments, so that it is refused if another rule comes to decide it.
        """
        call = rules.scoped(event.call)

        def true(item: Any) -> Any:
            value = self._values.get((call.agent, call.conversation, item)) if isinstance(item, str) else None
            # What the screen would not mask again, out of its context, would reach the ledger and could be echoed.
            return value if value is not None and _PLACEHOLDER.fullmatch(rules.mask(str(value))) else item

        changed = {}
        for name, value in _arguments(call, rules).items():
            if (new := list(map(true, value)) if isinstance(value, list) else true(value)) != value:
                changed[name] = new
        if changed:
            event.call = replace(event.call, args=call.args | changed, unmasked=tuple(changed))
            event.encoded = dumps(event.call.args)


def _arguments(call: Call, rules: Rules) -> dict[str, Any]:
    """Those that may be unmasked. A hosted call has none, since its host would run it with the placeholders."""
    values = {} if call.hosted else {name: call.args.get(name) for name in rules.book.unmaskable(call)}
    return {name: value for name, value in values.items() if 0 < len(listed(value)) <= MAX_ITEMS}
