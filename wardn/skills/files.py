"""A skill's file: where it is, and what the skill in it is called."""

import re
from pathlib import Path

FILE_NAME = "SKILL.md"

_TITLE = re.compile(r"---[ \t]*\n(?:(?!---).*\n)*?name:[ \t]*+(\S.*)")


def file_at(path: Path) -> Path:
    return path / FILE_NAME if path.is_dir() else path


def is_skill_file(path: str) -> bool:
    return path.rpartition("/")[2].lower() == FILE_NAME.lower()


def with_plain_breaks(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)


def name_in(text: str, otherwise: str) -> str:
    """The name in a skill's front matter."""
    titled = _TITLE.match(text)
    return titled[1].strip().strip("\"'") if titled else otherwise


def name_by_path(path: Path) -> str:
    return path.absolute().parent.name if is_skill_file(path.name) else path.stem
