"""A client's settings file, JSON or TOML, edited in memory so that all else in it stays as it was."""

import difflib
import json
import re
import tomllib
from abc import ABC, abstractmethod
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import jsonc
import tomlkit

from wardn.base.errors import WardnError
from wardn.base.files import read_jsonc, read_text
from wardn.hooks.install import jsonc_edit
from wardn.hooks.install.jsonc_edit import Keys


class Document(ABC):
    """Edits change only `text`. `before` is what the file held, or None if there was no file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.text = self.text_before = read_text(path, "settings file").replace("\r\n", "\n") if path.exists() else ""
        self.before = path.read_bytes() if path.exists() else None
        self._restored: bytes | None = None
        self._parsed: tuple[str, dict[str, Any]] = ("", {})

    @property
    def data(self) -> dict[str, Any]:
        if self._parsed[0] != self.text:
            self._parsed = self.text, self._parse()
        return self._parsed[1]

    def get(self, keys: Keys) -> Any:
        try:
            return reduce(getitem, keys, self.data)  # type: ignore[arg-type]
        except (LookupError, TypeError):
            return None

    def container(self, keys: Keys, kind: type[Any]) -> Any:
        """The object or list at this place; an empty one if there is none."""
        value = self.get(keys)
        if value is not None and not isinstance(value, kind):
            expected = "a list" if kind is list else "an object"
            raise WardnError(f"settings file {self.path}, {'.'.join(map(str, keys))}: expected {expected}")
        return value or kind()

    def restore(self, original: "Document") -> None:
        self.text, self._restored = original.text, original.before

    def encoded(self) -> bytes | None:
        """The text with the encoding and line ends that the file had. None if there is to be no file."""
        if self._restored is not None or not self.text:
            return self._restored
        before = self.before or b""
        encoding = json.detect_encoding(before)
        return (self.text.replace("\n", "\r\n") if "\r\n" in before.decode(encoding) else self.text).encode(encoding)

    @abstractmethod
    def _parse(self) -> dict[str, Any]: ...

    @abstractmethod
    def set(self, keys: Keys, value: Any) -> None: ...

    @abstractmethod
    def remove(self, keys: Keys) -> None: ...

    @abstractmethod
    def copy(self, keys: Keys, origin: "Document", origin_keys: Keys) -> None:
        """Set a value to one in another document of the same kind, with the comments inside it."""


class JsonDocument(Document):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        if self.text.strip() and not isinstance(read_jsonc(path, "settings file"), dict):
            raise WardnError(f"settings file {path}: expected an object")

    def _parse(self) -> dict[str, Any]:
        return jsonc.loads(self.text) if self.text.strip() else {}

    def set(self, keys: Keys, value: Any) -> None:
        if self.get(keys) != value:
            self._put(keys, json.dumps(value, indent=jsonc_edit.indent_unit(self.text), ensure_ascii=False))

    def remove(self, keys: Keys) -> None:
        self._accept(jsonc_edit.remove(self.text, keys))

    def copy(self, keys: Keys, origin: Document, origin_keys: Keys) -> None:
        self._put(keys, jsonc_edit.value_text(origin.text, origin_keys))

    def _put(self, keys: Keys, source: str) -> None:
        self.text = self.text if self.text.strip() else "{}\n"
        kind = list if isinstance(keys[-1], int) else dict
        if len(keys) > 1 and not self.container(keys[:-1], kind):
            self.set(keys[:-1], kind())
        self._accept(jsonc_edit.put(self.text, keys, source))

    def _accept(self, edited: str) -> None:
        try:
            self._parsed = edited, jsonc.loads(edited)
        except ValueError:  # the reader forgives some faults that an edit beside them lays bare
            raise WardnError(f"settings file {self.path} is not quite valid JSON, so it is left as it is") from None
        self.text = edited


class TomlDocument(Document):
    def _parse(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self.text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise WardnError(f"settings file {self.path}: not valid TOML: {error}") from None

    def set(self, keys: Keys, value: Any) -> None:
        if self.get(keys) != value:
            self._put(keys, value)

    def remove(self, keys: Keys) -> None:
        document: Any = tomlkit.parse(self.text)
        del reduce(getitem, keys[:-1], document)[keys[-1]]
        old, new = self.text.splitlines(True), tomlkit.dumps(document).splitlines(True)
        # tomlkit takes the comments after a table for part of it, though they introduce what follows.
        lines: list[str] = []
        for change, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
            lines += new[new_start:new_end]
            if change != "equal":
                lines += _split_comments("".join(old[start:end]))[1].lstrip("\n")
        self.text = "".join(lines)

    def copy(self, keys: Keys, origin: Document, origin_keys: Keys) -> None:
        item: Any = reduce(getitem, origin_keys, tomlkit.parse(origin.text))  # type: ignore[arg-type]
        alone: Any = tomlkit.parse(_split_comments(tomlkit.dumps({"item": item}))[0])
        self._put(keys, item.unwrap() if isinstance(item, tomlkit.items.InlineTable) else alone["item"])
        if self.get(keys) != origin.get(origin_keys):
            raise WardnError(f"cannot move {keys[-1]} from {origin.path}; write it as a [table] of its own")

    def _put(self, keys: Keys, value: Any) -> None:
        (table, name), document = map(str, keys), tomlkit.parse(self.text)
        if name in self.container([table], dict):
            self.remove(keys)
            document = tomlkit.parse(self.text)
        held: Any = document.get(table)
        if isinstance(held, tomlkit.items.InlineTable):
            held[name] = tomlkit.inline_table()
            held[name].update(value.unwrap() if isinstance(value, tomlkit.items.Item) else value)
            self.text = tomlkit.dumps(document)
        else:  # at the end, where a new table can come between no comment and its subject
            addition = tomlkit.table(True).add(name, value)
            self.text = f"{self.text.rstrip()}\n\n{tomlkit.dumps({table: addition}).strip()}\n".lstrip("\n")


class ShellFile(JsonDocument):
    """A shell file of wardn's own, which is only ever replaced whole."""

    def __init__(self, path: Path) -> None:
        Document.__init__(self, path)

    def _parse(self) -> dict[str, Any]:
        return {}


def open_document(path: Path) -> Document:
    if path.suffix == ".sh" or path.name == ".zshenv":
        return ShellFile(path)
    return TomlDocument(path) if path.suffix == ".toml" else JsonDocument(path)


def _split_comments(text: str) -> tuple[str, str]:
    """A text up to its last line of substance, and the comments and blank lines after that."""
    lines = text.splitlines(True)
    end = max((number for number, line in enumerate(lines, 1) if not re.match(r"\s*(#|$)", line)), default=0)
    return "".join(lines[:end]), "".join(lines[end:])
