"""The state folder: what wardn keeps for this user outside any project."""

import os
from pathlib import Path

from wardn.base.errors import WardnError


def at_home(path: str | Path) -> Path:
    """With `~` expanded as a shell would, which leaves an unknown user's as it is. A client's config is no shell."""
    return Path(os.path.expanduser(path))


def state_path() -> Path:
    """Where the state folder is, whether or not it exists yet."""
    if chosen := os.environ.get("WARDN_HOME"):
        return at_home(chosen).absolute()
    import platformdirs

    return platformdirs.user_state_path("wardn")


def installed_path() -> Path:
    """Where `wardn install` keeps the servers that it took from clients, and each project's choice of policy."""
    return state_path() / "servers"


def state_folder(*parts: str) -> Path:
    """The state folder, or a folder inside it; each level that is missing is made with mode 0700."""
    folder = state_path()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for part in parts:
            folder /= part
            folder.mkdir(0o700, exist_ok=True)
    except OSError as error:
        raise WardnError(f"cannot use the state folder {folder}: {error.strerror}; set WARDN_HOME") from None
    return folder
