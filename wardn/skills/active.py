"""A project's active skill. The record is in the state folder, which no governed call may change."""

import hashlib
import os
from pathlib import Path

import msgspec

from wardn.base.errors import WardnError
from wardn.base.files import write_private
from wardn.base.home import state_folder, state_path
from wardn.skills.gates import Check, resolve
from wardn.skills.markers import Purity, read_skill


class ActiveSkill(msgspec.Struct):
    name: str
    file: str
    project: str
    purity: Purity
    result: Check | None
    rounds: int
    used: dict[str, int] = {}  # for each agent session, its rounds since the person last spoke

    def save(self) -> None:
        state_folder("skills")
        write_private(_record_path(Path(self.project)), msgspec.json.encode(self))


def start(file: Path, project: Path, timeout_s: float) -> ActiveSkill:
    skill, project = read_skill(file), project.resolve()
    result = resolve(skill.result, project, timeout_s) if skill.result else None
    active = ActiveSkill(skill.name, str(file.absolute()), str(project), skill.purity, result, skill.rounds)
    active.save()
    return active


def find_record(*folders: str | Path) -> Path | None:
    """The record of the nearest project that holds one of these folders, trying them in order."""
    try:
        names = set(os.listdir(state_path() / "skills"))
    except FileNotFoundError:
        return None
    if not names:
        return None
    for folder in folders:
        real = Path(os.path.realpath(folder))
        for record in map(_record_path, (real, *real.parents)):
            if record.name in names:
                return record
    return None


def find(*folders: str | Path) -> ActiveSkill | None:
    if (record := find_record(*folders)) is None:
        return None
    try:
        return msgspec.json.decode(record.read_bytes(), type=ActiveSkill)
    except (OSError, msgspec.MsgspecError) as error:
        raise WardnError(f"the record of the active skill is damaged ({error}); run `wardn skill done`") from None


def _record_path(project: Path) -> Path:
    return state_path() / "skills" / f"{hashlib.sha256(os.fsencode(project)).hexdigest()[:24]}.json"
