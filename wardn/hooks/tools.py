"""A host's tool call, as a call for the governor."""

from wardn.base.errors import WardnError
from wardn.hooks.visits import Visit
from wardn.policy.calls import NO_HINTS, READ_ONLY, Call, Hints, Place

_WRITES = Hints(read_only_hint=False, destructive_hint=False)
_DESTROYS = Hints(read_only_hint=False, destructive_hint=True)


def _table(reads: str, writes: str) -> dict[str, Hints]:
    return dict.fromkeys(reads.split(), READ_ONLY) | dict.fromkeys(writes.split(), _WRITES)


# A tool that changes only the conversation, such as its plan, counts as a read.
_BUILT_IN = {
    "claude": _table(
        """Read NotebookRead Glob Grep LS LSP WebFetch WebSearch ToolSearch Skill AskUserQuestion EnterPlanMode
        ExitPlanMode TodoWrite TodoRead TaskCreate TaskGet TaskList TaskUpdate TaskOutput BashOutput CronList ListAgents
        ListMcpResourcesTool ReadMcpResourceTool ReadMcpResourceDirTool ReadNotifications ReportFindings
        StructuredOutput""",
        """Write Edit MultiEdit NotebookEdit Agent Task Workflow SendMessage TaskStop KillShell CronCreate CronDelete
        ScheduleWakeup EnterWorktree ExitWorktree PushNotification""",
    ),
    "codex": _table(
        """view_image web_search tool_search update_plan request_user_input list_mcp_resources read_mcp_resource
        list_mcp_resource_templates list_agent_models list_agents wait_agent read_file list_dir grep_files""",
        "apply_patch spawn_agent send_input resume_agent close_agent",
    ),
    "gemini": _table(
        """read_file read_many_files glob grep_search search_file_content list_directory web_fetch google_web_search
        ask_user activate_skill write_todos update_topic enter_plan_mode exit_plan_mode complete_task get_internal_docs
        list_mcp_resources read_mcp_resource list_background_processes read_background_output tracker_get_task
        tracker_list_tasks tracker_visualize""",
        "write_file replace save_memory invoke_agent tracker_create_task tracker_update_task tracker_add_dependency",
    ),
}
_SHELLS = {"claude": ("Bash", "PowerShell", "Monitor"), "codex": ("Bash",), "gemini": ("run_shell_command",)}


def call_of(visit: Visit, agent: str = "") -> Call:
    name, args = visit.event.get("tool_name"), visit.event.get("tool_input")
    if not isinstance(name, str) or not name:
        raise WardnError("the event has no tool_name; check the host's hook settings")
    server, tool = _mcp_names(visit, name) or (visit.host, name)
    hints = _BUILT_IN[visit.host].get(name, NO_HINTS)
    if isinstance(args, str) and name not in _SHELLS[visit.host]:
        args = {"input": args}  # a tool that takes free text
    if not isinstance(args, dict):
        raise WardnError(f"the tool_input of {name} is not an object; check the host's hook settings")
    if name in _SHELLS[visit.host] and not isinstance(args.get("command"), str | list) and "ws" not in args:
        raise WardnError(f"the tool_input of {name} has no command; call the tool again with one")
    if name == "ExitWorktree" and args.get("discard_changes"):
        hints = _DESTROYS
    place = Place(bases=(visit.cwd,), home=visit.home)
    return Call(visit.server or server, tool, args, agent, hints, place, hosted=True, veto=visit.veto)


def is_built_in(visit: Visit) -> bool:
    return _mcp_names(visit, str(visit.event.get("tool_name"))) is None


def is_shell(visit: Visit) -> bool:
    return visit.event.get("tool_name") in _SHELLS[visit.host]


def _mcp_names(visit: Visit, name: str) -> tuple[str, str] | None:
    """The server's name and its own name for the tool."""
    match visit.event:
        case {"mcp_context": {"server_name": str(server), "tool_name": str(tool)}}:
            return server, tool
        case {"mcp_server": {"name": str(server)}} if name.startswith(f"mcp__{server}__"):
            return server, name.removeprefix(f"mcp__{server}__")
    joint = "_" if visit.host == "gemini" and not name.startswith("mcp__") else "__"
    prefix, _, rest = name.partition(joint)
    server, _, tool = rest.partition(joint)
    return (server, tool) if prefix == "mcp" and server and tool else None
