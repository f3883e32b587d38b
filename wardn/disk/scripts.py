"""Answering the shell classifier's questions: shell scripts, package scripts, recipes, and what a path is."""

import functools
import glob
import os
import re
import shlex
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wardn.base.jsontext import loads
from wardn.disk.git import Tracked
from wardn.disk.limits import MAX_FILE_BYTES, MAX_SCRIPT_MB, Unreadable
from wardn.disk.links import Links
from wardn.disk.makefiles import Makefile
from wardn.guards.questions import Answer, Question, is_other_language, looks_like_script
from wardn.policy import paths
from wardn.policy.patterns import compile_glob
from wardn.policy.subjects import Subject

# Installed programs are trusted as `ls` is. A version manager's script is full of `rm -rf` that it does not reach.
_INSTALLED = re.compile(
    r"(?:/(?:s?bin|etc|opt|nix|snap|usr/(?!src/)\w++)|~/\.(?:nvm|sdkman|rvm|asdf|pyenv|rbenv|gvm|oh-my-zsh)"
    r"|~/(?:\w{0,6}conda|miniforge|mambaforge)\d?)/"
)
_LISTED_FOLDER = re.compile(r"""(?m)^\s*+-\s++['"]?([^'"\s#]++)""")


class ScriptReader:
    """Reads for one call. Each question is answered once, so that the record is what was judged."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._place = subject.call.place
        self._answers: dict[Question, list[Answer]] = {}
        self._bytes_left = MAX_SCRIPT_MB << 20
        self._package = functools.cache(self._read_package)
        self._tracked = functools.cache(Tracked)

    def answer(self, question: Question) -> list[Answer]:
        if question not in self._answers:
            self._answers[question] = list(self._look_up(question))
        return self._answers[question]

    def answers(self) -> tuple[Answer, ...]:
        return tuple(answer for found in self._answers.values() for answer in found)

    def _look_up(self, question: Question) -> Iterator[Answer]:
        [written] = self._subject.operands((question.path or ".",))
        if question.kind == "link":
            links = Links().among([written], [], self._place)
            yield from (Answer(question, link.target) for link in links if link.via)
            return
        home, base = self._place.home, self._place.bases[0]
        path = os.path.join(base, home + written[1:] if paths.starts_at_home(written) else written)
        if question.kind == "exists":
            if os.path.lexists(path):
                yield Answer(question)
        elif question.kind == "large":
            if os.path.isfile(path) and os.path.getsize(path) > MAX_FILE_BYTES:
                yield Answer(question)
        elif question.kind == "tracked":
            if pathspec := self._tracked(base).pathspec(path):
                yield Answer(question, pathspec)
        elif question.kind == "package":
            yield from self._package_scripts(question, Path(os.path.normpath(path)))
        elif question.kind == "recipe":
            yield from (Answer(question, text) for text in self._recipes(shlex.split(question.name), path) if text)
        elif os.path.isfile(path) and not self._is_installed(path) and (text := self._script(path, question.kind)):
            yield Answer(question, text)

    def _is_installed(self, path: str) -> bool:
        real, home = os.path.realpath(path), os.path.realpath(self._place.home)
        if paths.is_within(real, os.path.realpath(self._place.bases[0])) and self._place.bases[0] != self._place.home:
            return False
        return _INSTALLED.match("~" + real[len(home) :] if paths.is_within(real, home) else real) is not None

    def _script(self, path: str, kind: str) -> str:
        if kind == "program":
            head = _read(path, 256)
            text = head.decode(errors="replace")
            has_no_suffix = not os.path.splitext(path)[1] and os.stat(path).st_mode & stat.S_IXUSR
            is_binary = b"\0" in head.partition(b"\n")[0]
            if is_binary or is_other_language(text) or not (has_no_suffix or looks_like_script(path, text)):
                return ""
        data = _read(path, self._bytes_left + 1)
        self._bytes_left -= len(data)
        if self._bytes_left < 0:
            raise Unreadable(f"the scripts that it runs are larger than {MAX_SCRIPT_MB} MB")
        return data.decode("utf-8-sig", "replace").replace("\0", "")  # as bash drops them

    def _recipes(self, words: list[str], folder: str) -> Iterator[str]:
        def exists(name: str) -> bool:
            return os.path.isfile(os.path.join(folder, name))

        files = [word.removeprefix("--file=") for word in words if word.startswith("--file=")]
        given = dict(word.split("=", 1) for word in words if "=" in word)
        makefile = Makefile(lambda name: self._script(os.path.join(folder, name), "script"), exists, given)
        for name in files or [*filter(exists, ("GNUmakefile", "makefile", "Makefile"))][:1]:
            makefile.include(name)
        return makefile.commands([word for word in words if "=" not in word])

    def _package_scripts(self, question: Question, folder: Path) -> Iterator[Answer]:
        roots = [each for each in (folder, *folder.parents) if os.path.isfile(each / "package.json")]
        chosen = roots[:1]
        if question.workspace:
            members = next(filter(None, map(self._workspaces, roots)), [])
            wanted = question.workspace.removeprefix("./").rstrip("/")
            named = [each for each in members if wanted == self._package(each).get("name") or each.match(wanted or "*")]
            chosen = named or members or chosen  # a filter that is not understood may choose any
        for root in chosen:
            scripts = self._package(root).get("scripts")
            for name, text in scripts.items() if isinstance(scripts, dict) else ():
                if isinstance(text, str) and (name == question.name or compile_glob(question.name)(name)):
                    yield Answer(question, text, "" if root == folder else os.path.relpath(root, folder))

    def _workspaces(self, root: Path) -> list[Path]:
        listed = self._package(root).get("workspaces")
        patterns = listed.get("packages") if isinstance(listed, dict) else listed
        if os.path.isfile(pnpm := root / "pnpm-workspace.yaml"):
            patterns = _LISTED_FOLDER.findall(self._script(str(pnpm), "script"))
        found = {
            root / os.path.dirname(path)
            for pattern in (patterns if isinstance(patterns, list) else ())
            for depth in (("*", "*/*", "*/*/*") if "**" in str(pattern) else ("",))
            for path in glob.iglob(f"{str(pattern).replace('**', depth)}/package.json", root_dir=root)
            if "node_modules" not in path
        }
        return sorted(found)

    def _read_package(self, root: Path) -> dict[str, Any]:
        try:
            package = loads(self._script(str(root / "package.json"), "script").encode())
        except ValueError:
            raise Unreadable("the package.json that it uses is not valid JSON") from None
        return package if isinstance(package, dict) else {}


def _read(path: str, most: int) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(most)
    except OSError as error:
        raise Unreadable(f"a script that it runs cannot be read ({error.strerror})") from None
