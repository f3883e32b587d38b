"""What the tools of well-known agents and servers call the arguments that hold commands, folders, patches and text."""

SHELL_TOOLS = {
    **dict.fromkeys(
        (
            *("Bash", "bash", "PowerShell", "Shell", "shell", "sh", "terminal", "run", "exec", "execute"),
            *("run_command", "run_shell", "run_shell_command", "run_terminal_cmd", "run_in_terminal", "run_process"),
            *("execute_command", "execute_bash", "execute_shell_command", "execute_terminal_command"),
            *("shell_command", "shell_exec", "shell_execute", "local_shell", "start_process", "Monitor"),
        ),
        "command",
    ),
    "exec_command": "cmd",
}
PATCH_ARGUMENTS = ("patch", "diff")
PATCH_TOOL_ARGUMENTS = ("command", "input")
WORD_ARGUMENTS = ("args", "arguments", "argv")
FOLDER_ARGUMENTS = ("cwd", "workdir", "dir_path", "directory", "working_directory")
FILE_TEXT_ARGUMENTS = ("content", "contents", "text", "old_string", "new_string", "oldText", "newText", "new_source")
# Of a coding agent's built-in tools: the arguments that choose files to read, and all that hold no plain path.
GLOB_ARGUMENTS = frozenset({"glob", "include", "include_pattern"})
NOT_PATHS = GLOB_ARGUMENTS.union(FILE_TEXT_ARGUMENTS) | {
    "description", "prompt", "query", "pattern", "exclude", "exclude_pattern", "instruction", "message", "plan", "step",
    "explanation", "subject", "activeForm", "question", "label", "summary", "title",
    "file_text", "old_str", "new_str", "oldString", "newString", "newCode", "goal",
}  # fmt: skip
