"""The History view. `wardn review web` serves the files in `view/`, and `wardn report --html` packs them into one."""

from importlib import resources

VIEW = resources.files(__package__) / "view"
