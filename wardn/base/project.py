"""Which project a folder belongs to."""

import os
from pathlib import Path


def project_root(folder: str | Path) -> Path:
    """The git root, else the folder. A repository of a person's whole home folder is no project's root."""
    real, home = Path(os.path.realpath(folder)), Path(os.path.realpath(os.path.expanduser("~")))
    root = next((each for each in (real, *real.parents) if os.path.lexists(each / ".git")), real)
    return real if home.is_relative_to(root) else root
