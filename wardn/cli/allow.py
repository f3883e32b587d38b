"""`wardn allow`: turn a hold into a rule."""

import os
import re
from typing import Annotated

from cyclopts import Parameter

from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps
from wardn.base.project import project_root
from wardn.base.terminal import clipped, printable
from wardn.cli.options import Yes
from wardn.cli.output import confirm


def allow(call: Annotated[str, Parameter(name="ID")] = "", /, *, yes: Yes = False) -> None:
    """Allow a held call for good in this project, with the narrowest rule.

    Example: `wardn allow`

    Example: `wardn allow q12`

    Parameters
    ----------
    call
        The id of a hold, or the number of a held or denied call. Default: this project's newest hold.
    """
    from wardn.audit.stopped import newest_stopped
    from wardn.policy.authoring.allowing import rules_allowing
    from wardn.policy.project import Project, as_text

    if call and not re.fullmatch(r"q?[0-9]{1,18}", call):
        raise WardnError(f"{call} is neither the id of a hold, such as q12, nor the number of a call")
    project = Project(project_root(os.getcwd()))
    _, attempt, policy = newest_stopped(project.root, call)
    own = project.own()
    have = own.setdefault("rules", [])
    drafted = rules_allowing(attempt, policy, {rule["id"] for rule in have})
    known = [(rule.get("lifts"), rule["match"]) for rule in have]
    new = [rule for rule in drafted if (rule["lifts"], rule["match"]) not in known]
    print(clipped(f"call {attempt.seq}: {attempt.server}/{attempt.tool} {dumps(attempt.args).decode()}", 400))
    if not new:
        print(printable(f"it is already allowed, in {project.own_file}"))
        return
    print(*(as_text(rule) for rule in new), sep="", end="")
    confirm(f"Add this to your own policy for {printable(str(project.root))}?", yes)
    project.save(project.own_file, own | {"rules": have + new})
    print(printable(f"allowed from the next call on; to widen or remove the rule, edit {project.own_file}"))
