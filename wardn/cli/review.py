"""`wardn review`: seeing and deciding held calls."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import trio
from cyclopts import App, Parameter, validators

from wardn.base.errors import WardnError
from wardn.base.terminal import printable
from wardn.cli.options import AsJson
from wardn.cli.output import complain, print_json
from wardn.review import escalations, lines, oneshot
from wardn.review.client import Scope
from wardn.review.protocol import PENDING, Approve, ClearTaint, Deny, Request, Revoke, Show

review = App(name="review", help="See and decide held calls.\n\nExample: `wardn review approve q3 --by $USER`")

By = Annotated[str, Parameter(help="Your name, for the ledger. With --connect, your token's name counts instead.")]


@Parameter(name="*")
@dataclass(kw_only=True, frozen=True)
class Where:
    queue: Path | None = None
    "Only the run with this queue file. Default: every live run of yours."
    run: str = ""
    "Only the run with this key or name, as `wardn status` shows them."
    connect: str = ""
    "The address of a `wardn serve`. Put a reviewer's token in WARDN_TOKEN."

    def scope(self) -> Scope:
        if self.connect and (self.queue or self.run):
            raise WardnError("--connect names one run, so it goes without --queue and --run")
        if os.environ.get("WARDN_DATABASE") and not (self.connect or self.queue):
            complain("this sees only the runs of this state folder; to reach a fleet, give --connect URL")
        token = os.environ.get("WARDN_TOKEN", "").strip()
        if self.connect and not (token.isascii() and token.isprintable()):
            raise WardnError("WARDN_TOKEN does not hold a token")
        return Scope(queue=self.queue, run=self.run, connect=self.connect, token=token)


ANYWHERE = Where()


@review.default
def _flags_first(*words: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)]) -> None:
    # 0.3.0 also takes `review --queue Q --by NAME approve ID`.
    rest, flags = list(words), list[str]()
    while rest and rest[0].startswith("--"):
        length = 1 if "=" in rest[0] else 2
        flags, rest = flags + rest[:length], rest[length:]
    if rest and rest[0] in review:
        review([*rest, *flags], exit_on_error=False, print_error=False, result_action="return_value")
    else:
        raise WardnError(
            "say what to do: " + ", ".join(name for name in review if not name.startswith("-")) + " (see --help)"
        )


@review.command(name="list", sort_key=0)
def list_(
    *,
    lapsed: Annotated[bool, Parameter(name="--all")] = False,
    as_json: AsJson = False,
    by: Annotated[str, Parameter(show=False)] = "",  # 0.3.0 takes it for every action
    where: Where = ANYWHERE,
) -> None:
    """List the calls that wait, then any grants and allowances.

    Example: `wardn review list --queue run.jsonl.queue.json`

    Parameters
    ----------
    lapsed
        Also list holds that timed out or were cancelled.
    """
    snapshots = trio.run(oneshot.look, where.scope())
    found = [(shot, item) for shot in snapshots for item in shot.items]
    found = [(shot, item) for shot, item in found if lapsed or item.state in (*PENDING, "granted", "retry")]
    if as_json:
        print_json([{"run": shot.run, **msgspec.structs.asdict(item)} for shot, item in found])
        return
    runs = escalations.runs_among(snapshots)
    label = {shot.run: f"{shot.shown_key} {shot.about.name}" for shot in runs if len(runs) > 1}
    if not any(item.state in PENDING for _, item in found):
        print("nothing pending")
    for shot, item in sorted(found, key=lambda pair: pair[1].state not in PENDING):
        print(lines.listed(item, label.get(shot.run, "")))
    for shot in runs:
        for allowance in shot.status["allowances"]:
            print(lines.allowance(allowance) + (printable(f"  [run {label[shot.run]}]") if label else ""))


@review.command(sort_key=1)
def show(id: str, /, *, as_json: AsJson = False, where: Where = ANYWHERE) -> None:
    """Show one call whole, with a diff of what it would change.

    Example: `wardn review show q3`
    """
    reply = trio.run(oneshot.request, where.scope(), Show(id))
    assert reply.item
    if as_json:
        print_json({"run": reply.run, **msgspec.structs.asdict(reply.item), "preview": reply.preview})
    else:
        print("\n".join(lines.shown(reply.item, reply.preview)))


@review.command(sort_key=2)
def approve(
    id: str,
    /,
    *,
    by: By = "",
    calls: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=1_000_000))] = None,
    rest_of_run: bool = False,
    where: Where = ANYWHERE,
) -> None:
    """Let a held call run, or grant an escalated one to its job.

    Example: `wardn review approve q3 --by $USER --calls 5`

    Parameters
    ----------
    calls
        Also allow this many further calls of the tool that the same rule holds.
    rest_of_run
        Also allow all such calls until the run ends.
    """
    if calls and rest_of_run:
        raise WardnError("give either --calls or --rest-of-run")
    _send(where, Approve(id, "run" if rest_of_run else calls, by=by), f"{id}: approve")


@review.command(sort_key=3)
def deny(id: str, /, *, by: By = "", reason: str = "", where: Where = ANYWHERE) -> None:
    """Refuse a held or escalated call.

    Example: `wardn review deny q3 --by $USER --reason "keep the old copy"`

    Parameters
    ----------
    reason
        What the agent is told.
    """
    _send(where, Deny(id, reason, by=by), f"{id}: deny")


@review.command(sort_key=4)
def watch(*, by: By = "", where: Where = ANYWHERE) -> None:
    """Follow and decide calls in this terminal. Into a pipe, print each change as a line.

    Example: `wardn review watch --by $USER`
    """
    from wardn.review.terminal.watch import watch

    trio.run(watch, where.scope(), by or login_name())


@review.command(sort_key=5)
def web(
    *,
    by: By = "",
    port: Annotated[int | None, Parameter(validator=validators.Number(gte=0, lte=65535))] = None,
    no_open: bool = False,
    new_token: bool = False,
    where: Where = ANYWHERE,
) -> None:
    """Follow and decide calls on a page in your browser.

    Example: `wardn review web --by $USER`

    Parameters
    ----------
    port
        The port on 127.0.0.1. Default: the same as last time, if it is free.
    no_open
        Only print the page's link.
    new_token
        Make earlier links stop working.
    """
    from wardn.cli.run_choice import notice_move
    from wardn.revert.diffs import RunDiffs
    from wardn.revert.undone import undone_calls
    from wardn.review.web.history import PageHistory
    from wardn.review.web.server import serve_page

    notice_move()
    new_history = functools.partial(PageHistory, RunDiffs, undone_calls)
    trio.run(serve_page, where.scope(), by or login_name(), bool(by), port, not no_open, new_token, new_history)


@review.command(sort_key=6)
def revoke(id: str, /, *, by: By = "", where: Where = ANYWHERE) -> None:
    """Take back an allowance, an unused grant or a late approval.

    Example: `wardn review revoke a1 --by $USER`
    """
    _send(where, Revoke(id, by=by), f"{id}: revoke")


@review.command(sort_key=7)
def clear_taint(agent: str = "", /, *, by: By = "", where: Where = ANYWHERE) -> None:
    """Trust an agent again after it read suspect content. Name it if its run has several.

    Example: `wardn review clear-taint --by $USER`
    """
    _send(where, ClearTaint(agent, by=by), f"{agent or 'agent'}: taint cleared")


def _send(where: Where, request: Request, done: str) -> None:
    if not request.by.strip() and not where.connect:
        raise WardnError("say who decides, with --by NAME")
    reply = trio.run(oneshot.request, where.scope(), request)
    print(printable(f"{done} by {reply.by}"))
    if reply.message:
        print(printable(reply.message))


def login_name() -> str:
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise WardnError("say who decides, with --by NAME") from None
