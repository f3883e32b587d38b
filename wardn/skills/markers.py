"""Reading the `wardn:` and `vigiles:` markers of a SKILL.md."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from wardn.base.errors import WardnError
from wardn.base.files import read_text
from wardn.base.terminal import clipped
from wardn.skills.files import file_at, name_by_path, name_in, with_plain_breaks

Purity = Literal["pure", "bounded", "unrestricted"]

DEFAULT_ROUNDS = 5

_FENCE = re.compile(r"[ \t>]*+(?:(?:[-+*]|\d{1,9}[.)])[ \t]++)?(`{3,}+|~{3,}+)(.*)")
_STEP = re.compile(r" {0,3}#{1,6}\s++Step\s++(\d{1,9})", re.IGNORECASE)
_OPENING = re.compile(r"(`+)|<!--\s*+(?:wardn|vigiles)\s*+:", re.IGNORECASE)
_UNOPENED = re.compile(r"(?:wardn|vigiles):(?:gate|result|purity)\b")
_GATE = re.compile(
    r'(?P<marker>gate|result)\s+(?:"(?P<cmd>[^"\0]*)"|file:(?P<file>[^\s\0]+)|role:(?P<role>\w[\w-]*))'
    r"(?P<options>(?:\s+(?:retry:[1-9]\d{0,3}|timeout:\d{1,6}(?:\.\d{1,3})?s?))*)"
)
_SHAPES = 'gate or result, then "COMMAND", file:PATH or role:NAME, then retry:N or timeout:SECONDS if wanted'
# vigiles has markers for its other jobs, such as a compiled file's hash. They are no gates.
_FOREIGN = re.compile(r"(?:sha256|ignore|ignore-file|enforce|effect|symbol|file|cmd)\b")


class Gate(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: Literal["cmd", "file", "role"]
    subject: str
    step: int | None = None  # None: the result gate
    retry: int = 0
    timeout_s: float = 0

    @property
    def label(self) -> str:
        place = "result" if self.step is None else f"step {self.step}"
        return f'{place} "{self.subject}"' if self.kind == "cmd" else f"{place} {self.kind}:{self.subject}"


class Skill(msgspec.Struct):
    name: str
    purity: Purity
    steps: list[Gate]
    result: Gate | None

    @property
    def rounds(self) -> int:
        """How often a failing result gate sends the agent back to work."""
        on_steps = max((gate.retry for gate in self.steps), default=0)
        return (self.result.retry if self.result else 0) or on_steps or DEFAULT_ROUNDS


def read_skill(path: Path) -> Skill:
    path = file_at(path)
    text = with_plain_breaks(read_text(path, "skill"))
    skill = Skill(name_in(text, name_by_path(path)), "unrestricted", [], None)
    purities: list[Any] = []
    step = 0
    for number, line in _lines_outside_fences(text, path):
        if heading := _STEP.match(line):
            step = int(heading[1])
        try:
            for marker in _markers(line):
                if marker.startswith("purity"):
                    purities.append(_purity(marker))
                elif (gate := _gate(marker, step)).step is None:
                    skill.result = gate
                else:
                    skill.steps.append(gate)
        except ValueError as error:
            raise WardnError(f"skill {path}, line {number}: malformed marker {clipped(line, 120)}: {error}") from None
    skill.purity = purities[0] if purities else skill.purity
    return skill


def _lines_outside_fences(text: str, path: Path) -> Iterator[tuple[int, str]]:
    """Each with its number."""
    fence, opened, hides_marker = "", 0, False
    for number, line in enumerate(text.split("\n"), 1):
        found = _FENCE.match(line)
        if fence:
            hides_marker = hides_marker or _UNOPENED.search(line) is not None
            if found and found[1].startswith(fence) and not found[2].strip():
                fence = ""
        elif found and not (found[1][0] == "`" and "`" in found[2]):
            fence, opened, hides_marker = found[1], number, False
        else:
            yield number, line
    if fence and hides_marker:
        raise WardnError(f"skill {path}, line {opened}: this code fence is never closed, and hides the markers below")


def _markers(line: str) -> Iterator[str]:
    """What follows the prefix in each marker of a line. One inside backticks is an example."""
    if _UNOPENED.match(line.lstrip()):
        raise ValueError("write it on one line, between <!-- and -->")
    last_run = {run[0]: run.start() for run in re.finditer("`+", line)}
    at, span = 0, ""
    while found := _OPENING.search(line, at):
        at = found.end()
        if span:
            span = "" if found[1] == span else span
        elif found[1]:
            span = found[1] if last_run.get(found[1], 0) >= at else ""
        else:
            body = re.compile(r'((?:"[^"]*+"|[^"])*?)-->').match(line, at)
            if body is None:
                raise ValueError("close its quotes, and end it with --> on the same line")
            at = body.end()
            if "vigiles" not in found[0] or not _FOREIGN.match(body[1]):
                yield body[1].strip()


def _purity(marker: str) -> str:
    level = marker.removeprefix("purity:").strip()
    if level not in get_args(Purity):
        raise ValueError("write purity:pure, purity:bounded or purity:unrestricted")
    return level


def _gate(marker: str, step: int) -> Gate:
    found = _GATE.fullmatch(marker)
    if found is None:
        raise ValueError(f"write {_SHAPES}")
    kind: Any = next(kind for kind in ("cmd", "file", "role") if found[kind] is not None)
    options = {name: float(value) for name, value in re.findall(r"(\w+):([\d.]+)", found["options"])}
    if not found[kind].strip():
        raise ValueError("its command is empty")
    if options.get("timeout") == 0:
        raise ValueError("a timeout is more than 0 seconds")
    place = step if found["marker"] == "gate" else None
    return Gate(kind, found[kind], place, int(options.get("retry", 0)), options.get("timeout", 0))
