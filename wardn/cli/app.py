"""The command table. A command's module is imported only when it runs, or when help lists it."""

import gc
import io
import os
import sys
from typing import NoReturn

from cyclopts import App, CycloptsError, Group, Parameter

from wardn.base.errors import CANNOT, WardnError, first_error
from wardn.base.terminal import printable
from wardn.base.version import __version__

INTERRUPTED = 130

# Each value names a function that returns its exit code (None is 0), or an App of further commands.
SECTIONS = {
    "Running the gate": {
        "demo": "demo:demo",
        "proxy": "proxy:proxy",
        "serve": "serve:serve",
        "token": "token:app",
        "login": "login:login",
    },
    "Inside coding agents": {
        "install": "install:install",
        "uninstall": "install:uninstall",
        "hook": "hook:hook",
        "skill": "skill:app",
    },
    "Deciding held calls": {
        "review": "review:review",
        "holds": "holds:holds",
        "status": "status:status",
        "cards": "cards:cards",
        "card": "cards:card",
    },
    "Using a ledger": {
        "runs": "runs:runs",
        "log": "log:log",
        "replay": "replay:replay",
        "diff": "diff:diff",
        "report": "report:report",
        "revert": "revert:revert",
        "export": "export:export",
        "snapshots": "snapshots:app",
    },
    "Writing a policy": {
        "init": "init:init",
        "check": "check:check",
        "explain": "explain:explain",
        "allow": "allow:allow",
        "trust": "trust:trust",
        "pin": "pin:pin",
    },
}
COMMANDS = {name: target for section in SECTIONS.values() for name, target in section.items()}


def build() -> App:
    app = App(
        name="wardn",
        help="The gate between AI agents and their tools.\n\nExample: `wardn demo`",
        version=f"wardn {__version__}",
        version_format="plaintext",
        default_parameter=Parameter(negative=(), show_default=_shown_default),
        group_commands="Options",
        result_action="return_int_as_exit_code_else_zero",
    )
    for title, section in SECTIONS.items():
        group = Group.create_ordered(title)
        for place, (name, target) in enumerate(section.items()):
            app.command(f"wardn.cli.{target}", name=name, group=group, sort_key=place)
    app.register_install_completion_command()
    if not COMMANDS.keys() & sys.argv[1:2]:
        for name in COMMANDS:
            app[name]  # help describes only the commands that are loaded
    return app


def _shown_default(value: object) -> str | None:
    return str(value) if value and isinstance(value, str | int | float) else None


def run() -> NoReturn:
    code = CANNOT
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal need not know every character
    try:
        code = build()(exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except* CycloptsError as errors:
        _complain(errors, " (see --help)")
    except* WardnError as errors:
        _complain(errors)
    except* BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # a reader such as `head` left; do not fail again at exit
    except* OSError as errors:
        _complain(errors, "; the current folder has been deleted" if _folder_is_gone() else "")
    except* KeyboardInterrupt:
        code = INTERRUPTED
    gc.freeze()  # or Python looks through every module for garbage before it exits
    sys.exit(code)


def _folder_is_gone() -> bool:
    try:
        os.getcwd()
    except FileNotFoundError:
        return True
    return False


def _complain(error: BaseException, advice: str = "") -> None:
    error = first_error(error)
    print("wardn: " + "\n".join(map(printable, str(error).split("\n"))) + f"{advice}\n", end="", file=sys.stderr)
