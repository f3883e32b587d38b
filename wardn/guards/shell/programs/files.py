"""File and system tools whose effect depends on their operands."""

import posixpath
import re

from wardn.guards.patches import patch_targets
from wardn.guards.shell import places
from wardn.guards.shell.call import ProgramCall, shorten
from wardn.guards.shell.model import DESTRUCTIVE, UNKNOWN, WRITE
from wardn.guards.shell.program import Arguments
from wardn.guards.shell.programs import git_targets
from wardn.guards.shell.words import DOWNLOAD, RuntimeWord, Stream, may_be_many, may_be_option, tail

_EMPTY_SOURCES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")


def move(call: ProgramCall, arguments: Arguments) -> None:
    sources = arguments.operands if arguments.has("-t --target-directory") else arguments.operands[:-1]
    call.may_change(sources)
    if arguments.operands[-1:] == ["/dev/null"]:
        call.removes(sources, "discards")
    _on_system_roots(call, sources, "moves")
    link(call, arguments)


def link(call: ProgramCall, arguments: Arguments) -> None:
    """After `mv src /tmp/x`, removing `/tmp/x` is no longer harmless."""
    if call.name == "ln" and arguments.has("-f --force"):
        copy(call, arguments)
    words = arguments.operands + arguments.all_of("-t --target-directory")
    if words:
        sources = [path for word in words[:-1] for path in call.locate(word)]
        if call.name == "ln":  # a link's text may be relative to where the link is
            sources += [places.within(posixpath.dirname(words[-1]), word) for word in words[:-1]]
        call.line.moves.append((sources, call.locate(words[-1])))
    scratch = [places.is_scratch(path + "/x") for word in words for path in call.locate(word)]
    call.line.scratch_holds_work |= any(scratch) and not all(scratch) and scratch[-1]


def copy(call: ProgramCall, arguments: Arguments) -> None:
    if len(arguments.operands) == 2 and arguments.operands[0] in _EMPTY_SOURCES:
        call.removes(arguments.operands[1:], "wipes")
    elif len(arguments.operands) == 2:
        call.stores(arguments.operands[1:], call.content(arguments.operands[0]))


def permissions(call: ProgramCall, arguments: Arguments) -> None:
    # In `chmod -x file` the mode looks like an option, so the first operand is skipped only if others follow.
    operands = arguments.operands
    paths = operands[1:] if len(operands) > 1 and arguments.options <= {"-R", "-v", "-f", "-h"} else operands
    call.writes(paths)
    if arguments.has("-R --recursive"):
        _on_system_roots(call, paths, "resets the permissions of")


def _on_system_roots(call: ProgramCall, words: list[str], verb: str) -> None:
    for word in words:
        if any(map(places.is_system_root, call.locate(word))):
            call.found(DESTRUCTIVE, f"{verb} all of {shorten(word)}")


def remove_folder(call: ProgramCall, arguments: Arguments) -> None:
    """`rmdir` takes only empty folders, except in cmd with `/s`."""
    if any(word.lower() == "/s" for word in arguments.operands) or arguments.has("-R -r"):
        call.removes([word for word in arguments.operands if word.lower() not in ("/s", "/q")])


def truncate(call: ProgramCall, arguments: Arguments) -> None:
    sizes = arguments.all_of("-s --size")
    if sizes and all(size[:1] in ("+", ">", "%") for size in sizes):
        call.writes(arguments.operands)
    elif sizes and all(re.fullmatch(r"[1-9]\d*+[MGT]\w*+", size) for size in sizes):
        call.found(UNKNOWN, "makes a large file, or cuts a larger one")
        call.writes(arguments.operands)
    else:
        call.removes(arguments.operands, "cuts")


def dd(call: ProgramCall, words: list[str]) -> None:
    settings = {word.partition("=")[0]: tail(word, word.find("=") + 1) for word in words}
    if any(isinstance(word, RuntimeWord) and (word.splits or "=" not in word.lead) for word in words):
        call.found(UNKNOWN, "has an argument that is decided at run time")
    call.reads([settings.get("if", "")])
    for target in [tail(word, 3) for word in words if word.startswith("of=")]:
        call.writes([target], replacing=True)
        call.overwrites([target])
        # With a count and no `notrunc` this is the usual way to make a file of some size.
        makes_file = "count" in settings and "notrunc" not in settings.get("conv", "") and settings["count"] != "0"
        if (settings.get("if") in _EMPTY_SOURCES and not makes_file) or re.match(r"[$`]|/dev/", target):
            call.removes([target], "overwrites")


def old_tar_options(words: list[str]) -> list[str]:
    """Spell the old form, `tar czf a.tgz src`, with dashes: its letters take their values in order."""
    if not words or not words[0].isalpha() or type(words[0]) is not str:
        return words
    rest, spelled = iter(words[1:]), []
    for letter in words[0]:
        spelled += ["-" + letter, next(rest, "")] if letter in "fCbTXIgFLKNVH" else ["-" + letter]
    return [*spelled, *rest]


def archive(call: ProgramCall, arguments: Arguments) -> None:
    archives = arguments.all_of("-f --file")
    if arguments.has("-c -r -u -A --create --append --update --concatenate --delete"):
        call.writes([word for word in archives if word != "-"], replacing=True)
    if arguments.has("-x --extract --get") and not arguments.has("-O --to-stdout"):
        call.writes(arguments.operands or ["."])
    if any(":" in word for word in archives):
        call.found(UNKNOWN, "may reach another machine")


def transfer(call: ProgramCall, arguments: Arguments) -> None:
    """rsync deletes only inside its destination, so that a scratch destination loses nothing."""
    *sources, destination = arguments.operands or [""]
    if any(source.endswith("/") for source in sources):  # what the folder holds, in place of the folder
        call.may_change([destination.rstrip("/") + "/."])
    if any(name.startswith("--del") and name != "--delay-updates" for name in arguments.options):
        call.removes(arguments.operands[-1:], "--delete removes files from")


def temporary(call: ProgramCall, arguments: Arguments) -> None:
    in_temp = not arguments.operands or arguments.has("-t") or arguments.operands[0].startswith("/tmp/")
    if in_temp and not arguments.values and not any(".." in word for word in arguments.operands):
        call.output = Stream(names=("/tmp/tmp.*",))


def date(call: ProgramCall, arguments: Arguments) -> None:
    formats = [word.lead if isinstance(word, RuntimeWord) else word for word in arguments.operands]
    if not arguments.has("-j") and not all(word.startswith("+") for word in formats):
        call.found(WRITE, "sets the clock")
    elif formats and re.fullmatch(r"\+(?>%[sYmdHMSN])++", arguments.operands[0]):
        call.output = Stream(names=("0",))


def sysctl(call: ProgramCall, arguments: Arguments) -> None:
    if any("=" in word or type(word) is not str for word in arguments.operands):
        call.found(WRITE, "changes the kernel's settings")


def pager(call: ProgramCall, arguments: Arguments) -> None:
    if any(
        word.startswith("+") and not re.fullmatch(r"\+(?:\d*+[GFg]?|/[\w .-]*+)", word) for word in arguments.operands
    ):
        call.found(UNKNOWN, "is given commands of its own")


def crontab(call: ProgramCall, arguments: Arguments) -> None:
    keeps_jobs = "crontab" in call.line.printed and type(call.stdin.text) is not str  # `(crontab -l; echo x) | crontab`
    if not _is_piped(arguments.operands):  # `crontab -l > jobs; echo x >> jobs; crontab jobs`
        keeps_jobs &= arguments.operands[0].removeprefix("./") in call.line.files
    if arguments.operands == ["/dev/null"] or call.stdin.text == "":
        call.found(DESTRUCTIVE, "empties the table of scheduled jobs")
    elif not (keeps_jobs or arguments.has("-e -r -T -V")):
        call.found(DESTRUCTIVE, "replaces every scheduled job")


def prints_crontab(call: ProgramCall, words: list[str]) -> None:
    if "-l" in words:
        call.line.printed.add("crontab")


def _is_piped(files: list[str]) -> bool:
    return all(file in ("-", "/dev/stdin") or file.startswith("<(") for file in files)


def kill(call: ProgramCall, words: list[str]) -> None:
    if words[:1] in (["-l"], ["-L"]) or (words[:1] == ["-0"] and all(word.isdigit() for word in words[1:])):
        return
    call.found(WRITE, "signals processes")
    if len(words) > 1 and words[-1] in ("-1", "1"):
        call.found(DESTRUCTIVE, "ends every process, with its unsaved work")


def ip(call: ProgramCall, words: list[str]) -> None:
    operands = [word for word in words if word[:1] != "-"]
    plain = all(re.fullmatch(r"-(?:[46jpsdoc]|br|brief|json|color|details|stats)", w) for w in words if w[:1] == "-")
    lists = operands[1:2] in ([], ["show"], ["list"], ["ls"], ["sh"], ["get"])
    if not (plain and lists) or any(may_be_option(word) or may_be_many(word) for word in words[:3]):
        call.found(UNKNOWN, "may change the network's setup")
    if operands[:2] == ["netns", "exec"]:
        call.runs(operands[3:])
        call.fold()


def request(call: ProgramCall, arguments: Arguments) -> None:
    """An HTTP client. Even a GET is not a read: it hands data to someone else, who decides what it does."""
    call.addresses += _addresses(call.name, arguments)
    methods = arguments.all_of("-X --request --method") or arguments.operands[:1]
    if any(method.upper() == "DELETE" for method in methods):
        call.found(DESTRUCTIVE, "sends a DELETE request")
    elif any("/_delete_by_query" in word for word in arguments.operands):
        call.found(DESTRUCTIVE, "asks a search engine to delete documents")
    uploads = [
        value.partition("@")[2].partition(";")[0] for _, value in arguments.values if re.match(r"(?:\w++=)?@", value)
    ]
    call.reads(uploads + [word[7:] for word in arguments.operands if word.startswith("file://")])
    saved = arguments.all_of("-o --output --output-document" + (" -O" if call.name == "wget" else ""))
    if call.name == "wget" or arguments.has("-O --remote-name"):
        saved += [url.partition("?")[0].rpartition("/")[2] for url in arguments.operands]
    call.stores(saved, DOWNLOAD)


def _addresses(program: str, arguments: Arguments) -> list[str]:
    """Where a client connects. `?` stands for addresses that are in a file or an option of their own syntax."""
    operands = arguments.operands
    if program in ("http", "https", "xh"):  # a method may come first, and the request's items follow
        operands = [word for word in operands if not (word.isalpha() and word.isupper())][:1]
    elif program in ("nc", "ncat", "netcat"):
        operands = [word for word in operands if not word.isdigit() or len(word) > 5]
    hidden = "-K --config --resolve --connect-to" if program == "curl" else "-i --input-file -e --execute --config"
    named = arguments.all_of("-x --proxy --url") if program == "curl" else []
    unknown = ["?"] if program in ("curl", "wget", "aria2c") and arguments.has(hidden) else []
    return [*operands, *named, *unknown]


def partition(call: ProgramCall, arguments: Arguments) -> None:
    commands = [
        word for word in arguments.operands[1:] if word not in ("unit", "s", "B", "MB", "GB", "MiB", "GiB", "free")
    ]
    if commands != ["print"]:
        call.found(DESTRUCTIVE if commands else UNKNOWN, "rewrites a disk's partitions")


def patch(call: ProgramCall, arguments: Arguments) -> None:
    """The files that a patch changes are named inside it."""
    texts = [
        call.stdin.text,
        *(call.content(path).text for path in arguments.operands + arguments.all_of("-i --input")),
    ]
    targets = [path for text in (*texts, *arguments.operands) if text for path in patch_targets(text)]
    call.may_change(targets)
    call.opaque |= not targets
    files = arguments.all_of("-i --input") or (arguments.operands[1:] if call.name == "patch" else arguments.operands)
    undoes = ("changes" if arguments.has("-R --reverse") else "reversed changes") in call.line.printed
    if undoes and _is_piped(files) and not call.stdin.files and not arguments.has("--cached --dry-run"):
        call.found(DESTRUCTIVE, "undoes uncommitted work", git_targets.uncommitted(call, arguments))


def service(call: ProgramCall, words: list[str]) -> None:
    if words != ["--status-all"] and (words[1:] != ["status"] or may_be_many(words[0])):
        call.found(
            WRITE if words[1:] in (["start"], ["stop"], ["restart"], ["reload"]) else UNKNOWN, "controls a service"
        )


def prints_program(call: ProgramCall, arguments: Arguments) -> None:
    call.output = Stream(names=("/**",))
