"""`wardn install` and `wardn uninstall`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from wardn.base.assignments import parse_vars
from wardn.base.errors import WardnError
from wardn.base.terminal import printable
from wardn.cli.options import PolicyName, Vars
from wardn.hooks import config_locations
from wardn.hooks.config_locations import ClientName, Scope

if TYPE_CHECKING:
    from wardn.hooks.install.plan import Plan

Where = Annotated[
    Literal["all", "user", "project"],
    Parameter(help="Which settings to change: the user's, those of the project that this folder is in, or both."),
]
DryRun = Annotated[bool, Parameter(help="Show the change and write nothing.")]
Yes = Annotated[bool, Parameter(name=["--yes", "-y"], help="Do not ask first. Only a terminal is ever asked.")]


def install(
    client: ClientName,
    /,
    *,
    policy: PolicyName | None = None,
    var: Vars = (),
    door: Literal["hooks", "proxy"] | None = None,
    connect: str | None = None,
    scope: Where = "all",
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Move a client's MCP servers behind the gate, and add wardn's hooks to it.

    Example: `wardn install claude-code --policy policy.json`

    Parameters
    ----------
    client
        The client whose settings to change.
    policy
        A policy file or preset, for both. Default: as installed before, else careful for servers and coding for hooks.
    door
        Give --policy to this door alone. The other keeps its own.
    connect
        The URL of a `wardn serve` that hooks and client then share. The client's own servers stay where they are.
    """
    from wardn.hooks.install.wiring import plan_install
    from wardn.mcp.config.spec import checked_url
    from wardn.policy.loading import load_policy, policy_file

    flags = []
    if door and policy is None:
        raise WardnError("--door needs the --policy to give it")
    if connect is not None:
        if policy or var:
            raise WardnError("with --connect the policy is that of `wardn serve`; leave out --policy and --var")
        try:
            checked_url(connect)
        except ValueError:
            raise WardnError(f"--connect {connect}: write the gate's URL, such as http://127.0.0.1:8848/mcp") from None
        flags = ["--connect", connect]
    elif policy is not None:
        load_policy(policy, parse_vars(var))
        flags = ["--policy", str(policy_file(policy) or policy), *(word for pair in var for word in ("--var", pair))]
    elif var:
        raise WardnError("--var needs the --policy that declares it")
    plan = plan_install(
        config_locations.client(client, Path.cwd()), _scopes(scope), flags, (door,) if door else ("hooks", "proxy")
    )
    if _carry_out(plan, f"wardn is already installed in {client}", dry_run, yes):
        print(
            f"Installed. Restart {client}; `wardn status` checks the wiring, and `wardn uninstall {client}` undoes it."
        )


def uninstall(client: ClientName, /, *, scope: Where = "all", dry_run: DryRun = False, yes: Yes = False) -> None:
    """Give a client its servers back and remove wardn's hooks. Other changes since the install stay.

    Example: `wardn uninstall claude-code`

    Parameters
    ----------
    client
        The client whose settings to change.
    """
    from wardn.hooks.install.unwiring import plan_uninstall

    plan = plan_uninstall(config_locations.client(client, Path.cwd()), _scopes(scope))
    if _carry_out(plan, f"wardn is not installed in {client}, for this user or this folder", dry_run, yes):
        print(f"Uninstalled. Restart {client}.")


def _scopes(scope: Literal["all", "user", "project"]) -> tuple[Scope, ...]:
    return ("user", "project") if scope == "all" else (scope,)


def _carry_out(plan: "Plan", nothing_to_do: str, dry_run: bool, yes: bool) -> bool:
    from wardn.cli.output import agrees
    from wardn.guards.screen import Screen

    doors = ["The policy at each door:", *plan.doors, ""] if plan.doors else []
    if not plan.changed():
        print(f"{nothing_to_do}; nothing to change.", *map(printable, [*doors, *plan.notes]), sep="\n")
        return False
    diff = Screen().masking(0).mask("\n".join(plan.diff()))  # people paste this output
    for line in [*diff.split("\n"), "", *doors, *plan.notes]:
        print(printable(line.expandtabs(4)))
    asks = not yes and sys.stdin.isatty() and sys.stdout.isatty()
    if dry_run or (asks and not agrees("Make this change?", sys.stdout)):
        print("Nothing was written.")
        return False
    for backup in plan.apply():
        print(printable(f"Backup: {backup}"))
    return True
