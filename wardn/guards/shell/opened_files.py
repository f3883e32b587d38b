"""Which of a command's paths it opens, which it only uses as a project's settings, and which it merely names."""

import re

from wardn.guards.shell.call import ProgramCall
from wardn.guards.shell.words import name_set

_NAMES_ONLY = name_set("ls stat test [ [[ du wc tree find fd fdfind realpath readlink rm unlink ssh-add") | {
    *("git check-ignore", "git status", "git ls-files", "git rm")
}
_LOADS_ITS_OPERANDS = name_set("source . touch chmod")
_ENV_OPTIONS = name_set("--env-file --env-file-if-exists --envfile --dotenv")
_ENV_LOADERS = name_set("dotenv dotenvx env-cmd godotenv foreman honcho")
_KEY_OPTIONS = {
    **dict.fromkeys(("ssh", "scp", "sftp", "autossh"), name_set("-i")),
    "curl": name_set("--cacert --cert --key"),
    "kubectl": name_set("--kubeconfig"),
    "helm": name_set("--kubeconfig"),
}
_SHOWS_PATCHES = r"-[^-]*[pucmLU].*|--(?:patch.*|cc|dd|unified.*|.*diff.*|color-words.*|binary)"
_COUNTS = r"-[isrRnwxEFHh]*+[clq][clqisrRnwxEFHh]*+|--(?:count|quiet|files-with-matches)"
_TEMPLATE = r"(?i)example|sample|template|\.dist|\.tpl|\.defaults"


def sort_paths(call: ProgramCall, words: list[str]) -> None:
    """Fill in `opens` and `loads`, once the program's own paths are known."""
    if not call.paths:
        call.opens = []
        return
    program = call.name.partition(" ")[0]
    if _only_names(call.name, words):
        call.opens = []
    elif _uses_without_showing(program, words):
        call.opens, call.loads = [], call.paths.copy()
    elif program not in ("cp", "rg") and not any(word[:1] == "-" for word in words):
        call.opens = call.paths.copy()
    else:
        loaded = _values(call, words, _ENV_OPTIONS | {"-e", "-f"} if program in _ENV_LOADERS else _ENV_OPTIONS)
        operands = [word for word in words if word[:1] != "-"] if program == "cp" else []
        if len(operands) == 2 and re.search(_TEMPLATE, operands[0].rpartition("/")[2]):
            loaded += call.locate(operands[1])
        used = {*loaded, *_values(call, words, _KEY_OPTIONS.get(program, frozenset()))}
        if program == "rg":  # `-g '!name'` leaves files out
            used.update(path for word in words if word[:1] == "!" for path in call.locate(word))
        call.opens, call.loads = [path for path in call.paths if path not in used], loaded


def _only_names(name: str, words: list[str]) -> bool:
    if name == "git log":
        return not any(re.fullmatch(_SHOWS_PATCHES, word) for word in words)
    return name in _NAMES_ONLY and not any(word.startswith(("--files0", "--fromfile", "-fprint")) for word in words)


def _uses_without_showing(program: str, words: list[str]) -> bool:
    if program in ("grep", "egrep", "fgrep", "rg"):
        return bool(re.fullmatch(_COUNTS, words[0])) and not (program == "rg" and "r" in words[0])
    if program == "cut":
        return "".join(words[:-1]) in ("-d=-f1", "-f1-d=")
    return program in _LOADS_ITS_OPERANDS


def _values(call: ProgramCall, words: list[str], options: frozenset[str]) -> list[str]:
    """The paths that these options are given, and that stand nowhere else in the command."""
    if options.isdisjoint([word.partition("=")[0] for word in words]):
        return []
    values, others = [], set()
    for before, word in zip(["", *words], words, strict=False):
        name, _, value = word.partition("=")
        if before in options or (name in options and value):
            values.append(word if before in options else value)
        else:
            others.update(re.split("[=:@,]", word))
    return [path for value in values if value not in others for path in call.locate(value)]
