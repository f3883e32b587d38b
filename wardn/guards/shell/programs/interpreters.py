"""One-liners in other languages. They are never reads, but those that plainly delete are destructive."""

import re
from collections import Counter

from wardn.guards.shell.call import Nested, ProgramCall
from wardn.guards.shell.model import DESTRUCTIVE, UNKNOWN
from wardn.guards.shell.program import Arguments
from wardn.guards.shell.programs.databases import guess_sql
from wardn.guards.shell.unfamiliar import guess_by_verbs
from wardn.guards.shell.words import UNSEEN, is_downloaded, runtime_word

_STRING = (
    r'(?s)""".*?(?:"""|\Z)|'
    r"'''.*?(?:'''|\Z)|"
    r""""(?>[^"\\\n]|\\.)*+"?|'(?>[^'\\\n]|\\.)*+'?|`[^`]*+`?|(?<!\S)# [^\n]*+"""
)
_MARK = "\x00"
_DELETES = (
    r"\b(?:rmtree|remove_tree|removedirs|unlink(?:Sync)?|rm(?:dir)?Sync|rimraf(?:\.sync|Sync)?|rm_rf?|rm_f|remove_entry\w*+"
    r"|remove_dir|(?:os|Deno|fse?)\.(?:remove(?:Sync)?|truncate(?:Sync)?)|(?:fs|fsp|promises|FileUtils)\.rm|emptyDirSync"
    r"|File\.(?:delete|truncate)|file\.remove|drop_all|drop_database|dropDatabase|(?:delete|destroy)_(?:all|many|bucket)"
    r"|flush(?:all|db))\b(?!\s*+[,}=])|\)\.(?:rm|remove)(?=\(\x00)|\.(?:all\(\)|objects)\.delete\("
)
_DELETES_REMOTELY = (
    r"(?i:\b(?:requests|httpx|axios|ky|got|superagent|httparty|faraday|restclient|aiohttp|urllib3|https?|\w{0,30}(?:session"
    r"|client|api)))(?:\(\))?(?:\.|->|::)delete\(|[\w)\]](?:\.|->)delete\(\)|Net::HTTP::Delete|\bDelete\w{1,40}Command\("
    r"|\.(?:(?:batch_)?delete_\w++|terminate_instances|delete(?:Many|One|Objects?|Bucket|Table|Item|User|Collection))\("
)
_WEB_LIBRARIES = r"(?i)\b(?:requests|httpx|aiohttp|axios|lwp|octokit|github|gitlab|stripe|boto3|supabase|firebase)\b"
_RUNS = r"\b(?:system|[pP]open|run|(?:check_)?call|(?:check_|get)output|(?:shell_)?exec\w*+|spawn\w*+|script)\b"
_LIST_OF_STRINGS = r"[\s(\[]*+f?((?>\x00\d++\x00[\s,\[\]]*+)++)"


def interpreter(call: ProgramCall, arguments: Arguments) -> None:
    operands = arguments.operands
    code = arguments.all_of({"python": "-c", "pypy": "-c", "php": "-r"}.get(call.name, "-e -E --eval -p --print"))
    if module := arguments.all_of("-m") if call.name in ("python", "pypy") else []:
        call.runs([module[0], *operands])
        call.fold()
        return
    if not code:
        content = call.content(operands[0] if operands else "-")
        if content.downloaded:
            call.found(DESTRUCTIVE, "runs downloaded code")
        call.reads(operands[:1])
        code = [content.text or ""]
        if operands and operands[0].endswith(("manage.py", "artisan", "console")):
            call.nested.append(Nested(["django-admin", *operands[1:]], call.stdin, folded=True, guessed=True))
        operands = operands[1:]
        guess_by_verbs(operands, call)
    call.may_change([word for word in operands if word[:1] != "-"])
    for text in code:
        classify_code(call, text)


def python_arguments(words: list[str]) -> list[str]:
    """Python's own options end after `-c CODE` or `-m MODULE`."""
    end = next((at + 2 for at, word in enumerate(words) if word in ("-c", "-m")), None)
    return [*words[:end], "--", *words[end:]] if end and all(word[:1] == "-" for word in words[: end - 1]) else words


def evaluates_operands(call: ProgramCall, arguments: Arguments) -> None:
    for text in (*arguments.operands, *(value for _, value in arguments.values)):
        classify_code(call, text)


def classify_code(call: ProgramCall, text: str) -> None:
    if is_downloaded(text):
        call.found(DESTRUCTIVE, "runs downloaded code")
    strings: list[str] = []

    def set_aside(match: re.Match[str]) -> str:
        if match[0][0] == "#":
            return ""
        strings.append(match[0].strip(match[0][0]))
        runs = match[0][0] == "`" and call.name in ("perl", "ruby", "php")
        return f"{'system ' if runs else ''}{_MARK}{len(strings) - 1}{_MARK}"

    def strings_at(position: int) -> list[str]:
        listed = re.compile(_LIST_OF_STRINGS).match(code, position)
        return [strings[int(number)] for number in re.findall(r"\d++", listed[1])] if listed else []

    if call.name == "perl":
        text = re.sub(r"(?<!\w)s/(?>[^/\\]|\\.){0,200}+/(?>[^/\\]|\\.){0,200}+/[gimsx]*+(?!e)", "", text)
    code = re.sub(_STRING, set_aside, text.replace(_MARK, ""))
    if re.search(r"from os import [\w, ]{0,80}remove", code):
        code = re.sub(r"(?<![\w.])remove\(", "os.remove(", code)
    if "array_map" in code and "unlink" in strings:
        call.found(DESTRUCTIVE, "runs code that deletes: unlink")
    for name, mode in re.findall(r"open\(\x00(\d++)\x00, ?\x00(\d++)\x00\)(?:\.close|\.truncate|$)", code):
        call.removes([strings[int(name)]] if strings[int(mode)].startswith("w") else [], "empties")
    # Its strings may be the files that it opens.
    call.may_change([each for each in strings if re.fullmatch(r"(?=.*[./])[\w./~*-]{2,}+", each)])
    call.elsewhere |= "chdir" in code
    temporary = _temporary_folders(code)
    for match in re.finditer(_DELETES, code):
        if re.search(r"import (?>\w++, )*+$", code[max(match.start() - 40, 0) : match.start()]):
            continue
        literal = re.compile(r"[\s(]*+\x00(\d++)\x00\s*+(?:[,);]|$)").match(code, match.end())
        variable = re.compile(r"\((\w++)[,)]").match(code, match.end())
        if literal:
            call.removes([strings[int(literal[1])]])
        elif not (variable and variable[1] in temporary):
            call.found(DESTRUCTIVE, f"runs code that deletes: {match[0].strip('.()')}")
    sends_delete = "DELETE" in map(str.upper, strings) and re.search(r"(?i)method|request|\bopen\(", code)
    urls = [strings[int(number)] for number in re.findall(r"(?:\.|->)delete\(f?\x00(\d++)", code)]
    sends_delete = sends_delete or (re.search(r"\b(?:delete|del)\(", code) and re.search(_WEB_LIBRARIES, text))
    if sends_delete or re.search(_DELETES_REMOTELY, code) or any(re.match("https?://", url) for url in urls):
        call.found(DESTRUCTIVE, "runs code that deletes remote or stored data")
    for match in re.finditer(_RUNS, code):
        if words := strings_at(match.end()):
            script = words[0] + (" x" if words[0].endswith(" ") else "")
            call.nested.append(Nested(script if " " in words[0] else words, UNSEEN, folded=True, guessed=True))
            if match[0].startswith("execute"):
                guess_sql(call, words[0])
    if re.search(r"\b(?:exec|eval)\s*+\([^\n]{0,80}(?:urlopen|requests\.get|fetch)\(", code):
        call.found(DESTRUCTIVE, "runs downloaded code")


def _temporary_folders(code: str) -> set[str]:
    """The variables that hold a new temporary folder, and are bound nowhere else."""
    made = set(re.findall(r"(?m)\b(\w++) ?= ?(?:\w++\.)?mkdtemp(?:Sync)?\([^()\n]*+\) *+(?:;|$)", code))
    bound = re.findall(r"\b(\w++)(?: ?[-+/:]?=(?!=)| in\b|,[\w, ]{0,80}(?:=| in\b))|\bas (\w++)", code) if made else []
    counts = Counter(name for names in bound for name in names)
    return {name for name in made if counts[name] == 1}


def task_runner(call: ProgramCall, arguments: Arguments) -> None:
    guess_by_verbs(arguments.operands, call)


def scheduled(call: ProgramCall, arguments: Arguments) -> None:
    """`at` and `batch` run their input later."""
    if call.stdin.text is not None:
        call.runs_script(runtime_word(call.stdin.text))
    call.found(UNKNOWN, "runs commands later")


def evaluates_options(call: ProgramCall, arguments: Arguments) -> None:
    for text in arguments.all_of("-e --eval"):
        call.found(UNKNOWN, "runs code")
        classify_code(call, text)


def migrate(call: ProgramCall, arguments: Arguments) -> None:
    if arguments.operands[1:] == ["zero"]:
        call.found(DESTRUCTIVE, "drops all of an app's tables")
