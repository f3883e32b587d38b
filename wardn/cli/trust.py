"""`wardn trust`: let a project's `.wardn.json` do all that a policy can."""

import difflib
import os

from wardn.base.errors import WardnError
from wardn.base.project import project_root
from wardn.base.terminal import printable
from wardn.cli.options import Yes
from wardn.cli.output import confirm


def trust(*, revoke: bool = False, yes: Yes = False) -> None:
    """Trust this project's `.wardn.json` as it is now. Until then, and once it changes, it can only tighten.

    Example: `wardn trust`

    Parameters
    ----------
    revoke
        Stop trusting it.
    """
    from wardn.policy.loading import errors_about, resolve
    from wardn.policy.project import Project, as_text
    from wardn.policy.validation import check_fragment

    project = Project(project_root(os.getcwd()))
    name = printable(str(project.shared_file))
    if revoke:
        project.trusted_file.unlink(missing_ok=True)
        print(f"{name} is not trusted, so it can only tighten")
        return
    if not os.path.lexists(project.shared_file):
        raise WardnError(f"there is no {project.shared_file}")
    project.read_shared()
    document, before = resolve(project.shared_file, None).document, project.trusted()
    with errors_about(project.shared_file):
        check_fragment(document)
    old, new = as_text(before).splitlines(), as_text(document).splitlines()
    if old == new:
        print(f"{name} is already trusted")
        return
    shown = new if before is None else difflib.unified_diff(old, new, "trusted before", "now", lineterm="")
    print(*map(printable, shown), sep="\n")
    print("A trusted policy can allow any call, turn masking off, run commands and send calls to any URL.")
    confirm(f"Trust {name}?", yes)
    project.save(project.trusted_file, document)
    print(f"trusted {name}; it applies from the next call")
