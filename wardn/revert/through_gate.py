"""Asking a live `wardn serve` to revert its own run."""

from pathlib import Path

import msgspec
import trio

from wardn.base.errors import WardnError, first_error
from wardn.ledger.runs import run_of
from wardn.revert.reverter import Outcome
from wardn.review import oneshot
from wardn.review.client import Scope
from wardn.review.protocol import Revert


def is_served(ledger: Path) -> bool:
    run = run_of(ledger)
    return run is not None and run.door == "serve" and run.state() == "running"


def revert(scope: Scope, asked: Revert) -> list[Outcome]:
    if scope.queue and not scope.runs():
        raise WardnError(
            f"ledger {scope.queue} belongs to a live run that is out of reach; let that end first, or give --connect"
        )
    try:
        reply = trio.run(oneshot.request, scope, asked)
    except* WardnError as errors:
        raise first_error(errors) from None
    return msgspec.convert(reply.outcomes, list[Outcome])
