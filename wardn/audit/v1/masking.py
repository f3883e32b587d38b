"""Reading a `/1` ledger, which holds secrets in clear, as if today's wardn had written it."""

from collections.abc import Iterator

from wardn.audit.calls import Ledger
from wardn.base.jsontext import dumps
from wardn.core.recorded import Item, RecordedCall
from wardn.policy.schema import Policy

DEFAULTS = Policy(format="wardn-policy/1", default="deny", rules=[])


def masked_batches(ledger: Ledger, policy: Policy = DEFAULTS, *, results: bool = False) -> Iterator[list[Item]]:
    """A ledger's items, with the secrets that `policy` knows masked in arguments, and if asked in results."""
    if not ledger.legacy or not policy.secrets.enabled:
        yield from ledger.item_batches(contents=results)
        return
    from wardn.core.screening import Screening
    from wardn.guards.screen import SECRET

    screen = Screening(policy, ()).screen
    for items in ledger.item_batches(contents=results):
        calls = [item for item in items if type(item) is RecordedCall]
        texts = [(call.attempt.args, results and call.result and call.result.content) for call in calls]
        for call, text in zip(calls, texts, strict=True) if screen.sniff(dumps(texts)) & SECRET else ():
            if screen.sniff(dumps(text)) & SECRET:
                masking = screen.masking(call.attempt.seq)
                call.attempt.args = masking.mask(call.attempt.args)
                if results and call.result:
                    call.result.content = masking.mask(call.result.content)
        yield items
