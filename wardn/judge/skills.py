"""Recognising a skill's text as it enters a run, and finding the file behind it."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import msgspec

from wardn.base.errors import WardnError
from wardn.base.files import read_text
from wardn.base.utf8 import to_bytes
from wardn.hooks.hosts import all_hosts
from wardn.policy import paths
from wardn.policy.calls import Place
from wardn.policy.subjects import Subject
from wardn.skills.files import FILE_NAME, file_at, is_skill_file, name_by_path, name_in, with_plain_breaks

MAX_SKILL_BYTES = 128 << 10
SKILL_TOOLS = frozenset({"skill", "activate_skill", "use_skill", "load_skill", "read_skill", "get_skill"})

_LAUNCHERS = {host.skill_launcher for host in all_hosts()}
_FOLDERS = (".agents/skills", *(f"{host.folder}/skills" for host in all_hosts() if host.moments))
_NAME = r"\w[\w.:-]{0,127}"
_OPENING = re.compile(r"<(skill|activated_skill)(\s[^<>]{0,2048})?>")
_INVOKED = re.compile(rf"(?:\A\s*/|(?<!\S)\$)({_NAME})(?<![.:])")
LINE_NUMBER = re.compile(r"\A\s*(?:L?\d+[:\t→|])?\s*")


class Skill(msgspec.Struct, frozen=True):
    name: str
    text: str
    source: str  # where it came from, for people
    changed: float | None = None  # when its file last did, if it is a file on this machine
    local_file_changed: float = 0  # if it is not: when a file at its path last did

    @classmethod
    def of(cls, text: str, name: str, source: str, changed: float | None = None) -> "Skill":
        text = with_plain_breaks(text.removeprefix("\ufeff")).strip()
        return cls(name_in(text, name), text, source, changed)

    @property
    def hash(self) -> str:
        return hashlib.sha256(to_bytes(self.text)).hexdigest()

    def names(self, tool: str) -> bool:
        """As a word of its own, or as the end of `server__tool`."""
        return re.search(rf"(?:(?<![\w-])|(?<=__)){re.escape(tool)}(?![\w-])", self.text) is not None

    def without(self, result: str) -> str:
        """The lines of a result that are not this skill's, whatever line numbers a tool gave them."""
        own = {line.strip() for line in self.text.split("\n")}
        lines = (line for line in result.splitlines() if line.strip().removeprefix("\ufeff") not in own)
        return "\n".join(line for line in lines if LINE_NUMBER.sub("", line).strip() not in own)


class Mention(msgspec.Struct, frozen=True):
    """What a message or a result shows of a skill that has entered the run. Any of its fields may be empty."""

    name: str = ""
    path: str = ""
    text: str = ""


def read_skill_file(path: Path) -> Skill:
    path = Path(os.path.abspath(file_at(path)))
    text = read_text(path, "skill")
    if not text.strip():
        raise WardnError(f"skill {path} is empty")
    # The status time, which no program can set back, and taken after the read, so that no later edit goes unseen.
    return Skill.of(text, name_by_path(path), str(path), max(path.stat().st_ctime, path.lstat().st_ctime))


def in_result(subject: Subject, result: str, is_read: bool) -> list[Mention]:
    """Only a call that asked for a skill counts: a `<skill>` block in any web page or mail is just text."""
    call = subject.call
    if call.tool.lower() in SKILL_TOOLS:
        given = (call.args.get(key) for key in ("skill", "name", "skill_name", "command"))
        name = next((value for value in given if isinstance(value, str)), "")
        blocks = [Mention(block.name or name, block.path, block.text) for block in split_blocks(result)[1]]
        return blocks or [Mention(name, text="" if call.tool in _LAUNCHERS else result)]
    if not is_read:
        return []
    if subject.command is None:
        return [Mention(path=path, text=result) for path in subject.named_paths if is_skill_file(path)]
    # A command can print anything, so only a file on this machine says what the skill is.
    operands = (path for part in subject.parts() if part.command for path in subject.operands(part.command.paths))
    return [Mention(path=path) for path in operands if is_skill_file(path)]


def in_words(words: str) -> tuple[str, list[Mention]]:
    """The person's own words, and the skills that they brought in: as blocks, or by `/name` or `$name`."""
    own, blocks = split_blocks(words)
    return own, [*blocks, *(Mention(name) for name in list(dict.fromkeys(_INVOKED.findall(own)))[:16])]


def split_blocks(text: str) -> tuple[str, list[Mention]]:
    kept, blocks, at = [], [], 0
    while (opening := _OPENING.search(text, at)) and (end := text.find(f"</{opening[1]}>", opening.end())) >= 0:
        kept.append(text[at : opening.start()])
        about, body = dict(re.findall(r'(\w{1,32})="([^"]*)"', opening[2] or "")), text[opening.end() : end].strip()
        for tag in ("name", "path", "instructions"):
            if body.startswith(f"<{tag}>"):
                about[tag], _, body = (part.strip() for part in body[len(tag) + 2 :].partition(f"</{tag}>"))
        path = about.get("path") or about.get("location", "")
        blocks.append(Mention(about.get("name", ""), path, about.get("instructions", body)))
        at = end + len(f"</{opening[1]}>")
    return "".join([*kept, text[at:]]).strip(), blocks


def resolve(mention: Mention, place: Place) -> list[Skill]:
    """The skill's file where this machine has it, since a read may be partial; otherwise the text as it came."""
    files = []
    for path in dict.fromkeys(_candidates(mention, place)):
        try:
            if path.is_file():
                files.append(read_skill_file(path))
        except (WardnError, OSError, ValueError):
            continue
    if not mention.text.strip():
        return files
    closest = min(files, key=lambda skill: len(skill.without(mention.text)), default=None)
    if closest and 2 * len(closest.without(mention.text)) < len(mention.text):
        return [closest]
    name = mention.name or PurePosixPath(mention.path).parent.name or "skill"
    skill = Skill.of(mention.text, name, mention.path or f"the skill {name}")
    return [msgspec.structs.replace(skill, local_file_changed=max((file.changed or 0 for file in files), default=0))]


def _candidates(mention: Mention, place: Place) -> Iterator[Path]:
    if mention.path:
        if is_skill_file(path := paths.local(mention.path)) and not paths.is_url(path):
            yield from map(Path, paths.absolute(paths.normalise(path), place))
    elif re.fullmatch(_NAME, mention.name):
        plugin, _, name = mention.name.rpartition(":")
        roots = [root for base in map(Path, place.bases) for root in (base, *base.parents)]
        if place.home and plugin:
            for folder in filter(None, (host.plugin_skills for host in all_hosts())):
                yield from Path(place.home).glob(f"{folder.format(plugin=plugin)}/{name}/{FILE_NAME}")
        elif not plugin:
            roots += [Path(place.home)] if place.home else []
            yield from (root / folder / name / FILE_NAME for root in roots for folder in _FOLDERS)
