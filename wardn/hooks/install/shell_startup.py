"""The settings that make a host's shells run wardn's startup file, which masks a command's output at its source."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from wardn.hooks.hosts.base import Host
from wardn.hooks.install.documents import Document
from wardn.hooks.output import startup

Read = Callable[[Path], Document]


def add(host: Host, hooks_file: Path, read: Read) -> None:
    """A value that the person has set stays."""
    if wanted := host.startup_settings(hooks_file):
        script, file, keys, values = wanted
        read(script).text = startup.script(host, str(script))
        given = read(file).container(keys, dict)
        _put(read(file), keys, given | {name: value for name, value in values.items() if name not in given})


def remove(host: Host, hooks_file: Path, read: Read, original: Read) -> None:
    if (wanted := host.startup_settings(hooks_file)) and read(wanted[0]).text:
        script, file, keys, values = wanted
        read(script).text = ""
        document, before = read(file), original(file).container(keys, dict)
        given = document.container(keys, dict).items()
        _put(document, keys, {name: value for name, value in given if name in before or values.get(name) != value})
        for emptied in (keys, keys[:1]) if keys else ():
            if document.get(emptied) == {} and original(file).get(emptied) is None:
                document.remove(emptied)


def problems(host: Host, hooks_file: Path, read: Read) -> Iterator[str]:
    if not (wanted := host.startup_settings(hooks_file)):
        return
    script, file, keys, values = wanted
    given, gap = read(file).container(keys, dict), "a slow command's output may reach the model unmasked"
    others = [name for name in values if given.get(name) != values[name] and name not in host.optional_startup_values]
    if startup.lines(host) not in read(script).text or any(name not in given for name in others):
        yield f"{gap}: run `wardn install {host.client}`"
    elif others:
        yield f"{gap}, since {file} has its own {' and '.join(others)}: have your shells also run {script}"
    elif "BASH_ENV" not in values and os.environ.get("BASH_ENV") != str(script):
        yield f"{gap}: add `export BASH_ENV={script}` to your shell's profile"


def _put(document: Document, keys: list[str], table: dict[str, object]) -> None:
    if keys:
        return document.set(keys, table)
    for name in document.data.keys() - table.keys():
        document.remove([name])
    for name, value in table.items():
        document.set([name], value)
    return None
