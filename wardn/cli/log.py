"""`wardn log`."""

import sys
from typing import Annotated

import msgspec
from cyclopts import Parameter

from wardn.audit.history.clock import stamp, time_span
from wardn.audit.history.search import LoggedCall, Query, open_history
from wardn.audit.naming import call_name, json_text, reviewer_name, shown_args
from wardn.base.terminal import clipped
from wardn.cli.options import DatabaseUrl
from wardn.cli.output import complain, local_time
from wardn.cli.run_choice import notice_move

ARGS_WIDTH = 200
TEXT_WIDTH = 200


def log(
    *,
    since: str = "",
    until: str = "",
    agent: tuple[str, ...] = (),
    tool: tuple[str, ...] = (),
    verdict: tuple[str, ...] = (),
    project: tuple[str, ...] = (),
    run: tuple[str, ...] = (),
    path: tuple[str, ...] = (),
    grep: str = "",
    follow: Annotated[bool, Parameter(alias="-f")] = False,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    database: DatabaseUrl = "",
) -> None:
    """List the calls of all your runs, oldest first.

    Example: `wardn log --since 7d`

    Example: `wardn log --agent billing --since 'tuesday 14:00' --until 15:00`

    Parameters
    ----------
    since
        From this time on: 2h, 14:00, yesterday, 'tuesday 14:00', 2027-01-31 or 2027-01-31T14:00Z.
    until
        Up to this time, or to the end of this day.
    agent
        A glob on the agent's name, or on a coding agent's host, such as claude.
    tool
        A glob on TOOL or SERVER/TOOL.
    verdict
        allowed, refused, approved, denied, timed-out, cancelled, asked, twin or waiting; held for any hold, stopped
        for any call that did not run.
    project
        A project's name, or a folder in it.
    run
        A run's key, as `wardn runs` shows it.
    path
        A file or folder that the call changed. It may be a glob.
    grep
        Text or a regular expression, in any case, in the call's tool, arguments, rule, reasons or reviewer.
    follow
        Go on, and list new calls as they come.
    as_json
        Print one JSON object a line.
    """
    start, end = time_span(since, until)
    query = Query(
        since=start, until=end, agents=agent, tools=tool, verdicts=verdict, projects=project, runs=run, paths=path,
        grep=grep,
    )  # fmt: skip
    if project and not database:
        notice_move()
    form = _as_json if as_json else _as_text
    if database:
        from wardn.fleet import history as fleet
    with fleet.open_history(database, complain) if database else open_history(complain) as history:
        for call in history.follow(query) if follow else history.calls(query):
            if call:
                sys.stdout.write(form(call) + "\n")
            else:
                sys.stdout.flush()


def _as_json(call: LoggedCall) -> str:
    fields = msgspec.structs.asdict(call)
    return json_text(fields | {name: fields[name] and stamp(fields[name]) for name in ("time", "decided", "ended")})


def _as_text(call: LoggedCall) -> str:
    verdict = call.verdict
    if call.by:
        verdict += f" by {reviewer_name(call.by, call.proved)}" + (f" via {call.via}" if call.via else "")
    if call.outcome not in ("", "ok"):
        verdict += f", {call.outcome}"
    why = f"  ({clipped(why, TEXT_WIDTH)})" if (why := call.refusal or call.comment) else ""
    when = local_time(call.time, seconds=True) + "~ "[call.timed]
    what = f"{call_name(call.server, call.tool, call.agent)}  {shown_args(call.args, ARGS_WIDTH, sort=False)}"
    return f"{when} {call.run} {call.seq:>4}  {clipped(verdict, TEXT_WIDTH):9} {what}{why}"
