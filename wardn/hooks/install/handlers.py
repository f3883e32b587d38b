"""wardn's entries under `hooks` in a host's settings."""

import re
import shlex
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wardn.base.errors import WardnError
from wardn.hooks.hosts import HOOK_HOSTS, variables
from wardn.hooks.hosts.base import BEFORE, END, STOP, Host
from wardn.hooks.install.documents import Document
from wardn.hooks.install.flags import Flags

LONG_S = 3600  # room for a reviewer, or for a skill's result gate
SHORT_S = 60
_END_S = 3  # the most that every host allows; the governor seals whether or not the hook waits for it
_VARIABLES = ["WARDN_HOME", "WARDN_TOKEN", "XDG_STATE_HOME", *variables.OPTIONAL]
_RUNS_WARDN_HOOK = re.compile(rf"""(?:^|[\s/'"])wardn['"]? +hook +(?:{"|".join(HOOK_HOSTS)})\b""")


def wardn_command() -> list[str]:
    """How to start this very wardn, whatever the client's PATH and folder."""
    script = Path(sysconfig.get_path("scripts"), "wardn")
    return [str(script)] if script.exists() else [sys.executable, "-P", "-m", "wardn"]


def words_of(command: str) -> list[str]:
    """A handler's words, from `hook` on."""
    try:
        words = shlex.split(command)
        return words[words.index("hook") :]
    except ValueError:
        raise WardnError(f"cannot read the hook command {command}; correct it or remove it") from None


def add(document: Document, host: Host, flags: Flags, needed: list[str]) -> None:
    """Add or update a handler for each event. `needed` are the variables that the policy needs."""
    if host.flat_hooks and document.get(["version"]) is None:
        document.set(["version"], 1)
    for event, moment in host.moments.items():
        seconds = {BEFORE: LONG_S, STOP: LONG_S, END: _END_S}.get(moment, SHORT_S)
        deadline = [] if moment == END else ["--deadline", str(seconds - 5)]
        found, command = next((each for each in wardn_handlers(document) if each[0][1] == event), (None, ""))
        if re.search(r"[$`|&;<>~]", re.sub(r"'[^']*'", "", command)):
            if flags.given:  # quoting it anew would break it
                raise WardnError(f"the {event} hook in {document.path} has shell code of yours; change it by hand")
            continue
        old = words_of(command) if found else None
        handler: dict[str, Any] = {
            "type": "command",
            "command": shlex.join([*wardn_command(), "hook", host.name, *flags.over(old), *deadline]),
            "timeout": round(seconds / host.timeout_unit_s),
        }
        handler |= host.handler_keys.get(moment, {})
        if env := host.hook_environment(list(dict.fromkeys([*_VARIABLES, *needed]))):
            handler["env"] = env | (document.container([*found, "env"], dict) if found else {})
        groups = document.container(["hooks", event], list) if document.container(["hooks"], dict) else []
        if found:
            document.set(found, document.get(found) | handler)
        else:
            document.set(["hooks", event, len(groups)], handler if host.flat_hooks else {"hooks": [handler]})


def remove(document: Document, original: Document) -> None:
    for keys, _ in reversed(list(wardn_handlers(document))):
        document.remove(keys if len(document.get(keys[:-1])) > 1 else keys[:3])
        for emptied in (keys[:2], keys[:1]):
            if not document.get(emptied) and original.get(emptied) != document.get(emptied):
                document.remove(emptied)
    if document.data == {"version": 1} and original.before is None:
        document.remove(["version"])


def switched_off(host: Host, document: Document) -> bool:
    return host.off_switch is not None and document.get(list(host.off_switch[0])) is host.off_switch[1]


def wardn_handlers(document: Document) -> Iterator[tuple[list[Any], str]]:
    """The place and the command of each handler that runs `wardn hook`."""
    for event, groups in document.container(["hooks"], dict).items():
        for place in range(len(groups) if isinstance(groups, list) else 0):
            group = ["hooks", event, place]
            inner = range(len(listed)) if isinstance(listed := document.get([*group, "hooks"]), list) else ()
            for keys in [group, *([*group, "hooks", index] for index in inner)]:
                if _RUNS_WARDN_HOOK.search(command := str(document.get([*keys, "command"]))):
                    yield keys, command
