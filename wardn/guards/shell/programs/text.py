"""`sed` and `awk`, whose scripts can write files and run commands, and filters whose output can be known."""

import binascii
import re

from wardn.guards.shell.call import ProgramCall
from wardn.guards.shell.model import UNKNOWN
from wardn.guards.shell.program import Arguments
from wardn.guards.shell.words import Glob, RuntimeWord, Stream, joined, readings, runtime_word

_BRACKET = r"\[\^?+\]?+(?>\[:\w++:\]|(?!\[[:.=])[^\]\n])*+\]"
_SED_ADDRESS = r"[\s;]*+(?>[\d$,~+! \t]++|(?<=/)[IM]++)*+"
_AWK_TOKEN = r'(?s)(?>[ \t\r]++|\\\n|#[^\n]*+)*+("(?>[^"\\\n]|\\.)*+"|[\w.]++|\|\||&&|\+\+|--|>>|.|\Z)'
_AWK_REGEX = r"(?>\\.|\[\^?+\]?+(?>\[:\w++:\]|\\.|[^\]\n])*+\]|[^/\\\[\n])*+/"
_AWK_KEYWORDS = ("print", "printf", "return", "else", "do", "in", "case", "exit")


def sed(call: ProgramCall, arguments: Arguments) -> None:
    files = arguments.operands
    scripts = arguments.all_of("-e --expression")
    in_place = arguments.has("-i -I --in-place")
    if in_place and files[:1] in ([""], [".bak"]):  # BSD's separate suffix
        files = files[1:]
    if not scripts and not arguments.has("-f --file"):
        scripts, files = files[:1], files[1:]
    (call.writes if in_place else call.reads)(files)
    if in_place and scripts in (["d"], ["1,$d"], ["1,$ d"], ["/^/d"], ["/.*/d"]):
        call.removes(files, "empties")
    if any(type(script) is not str for script in scripts):
        call.found(UNKNOWN, "has a script that is put together at run time")
    elif not _read_sed(call, "\n".join(scripts)):
        call.found(UNKNOWN, "has a script that is not understood")


def _read_sed(call: ProgramCall, script: str) -> bool:
    """Record what a sed script does. False if it cannot be read to its end."""
    position = 0
    while (position := _after(_SED_ADDRESS, script, position)) < len(script):
        command = script[position]
        position += 1
        if command in "/\\":
            delimiter = "/" if command == "/" else script[position : position + 1]
            position = _after(_delimited(delimiter, regex=True), script, position + (command == "\\"))
        elif command in "sy":
            delimiter = script[position : position + 1]
            middle = _after(_delimited(delimiter, regex=command == "s"), script, position + 1)
            end = _after(_delimited(delimiter, regex=False), script, middle)
            position = _after(r"[gpiImMe\d \t]*+", script, end)
            call.output = Stream(runtime_word(script[middle : end - 1].replace("&", "x") + " x"))
            if end >= 0 and "e" in script[end:position]:
                call.found(UNKNOWN, "runs its output as commands")
                call.runs_script(call.output.text or "")
        elif command in "wWrRe":
            start, position = position, _after(r"[^\n]*+", script, position)
            operand = script[start:position].strip()
            if command == "e":
                call.runs_script(runtime_word(operand))
            else:
                (call.writes if command in "wW" else call.reads)([operand])
        elif command in "aic":
            position = _after(r"(?s)(?>[^\n\\]++|\\.?)*+", script, position)
        elif command in ":btT":
            position = _after(r"[ \t]*+[^\s;}]*+", script, position)
        elif command == "#":
            position = _after(r"[^\n]*+", script, position)
        elif command not in "{}=dDgGhHlnNpPqQxzF":
            return False
        if position < 0:
            return False
    return True


def _delimited(delimiter: str, *, regex: bool) -> str:
    if not (delimiter.isascii() and delimiter.isprintable()) or delimiter in "\\[]":
        return "(?!)"
    end = re.escape(delimiter)
    return rf"(?s)(?>\\.|{_BRACKET}|[^{end}\\\[\n])*+{end}" if regex else rf"(?s)(?>\\.|[^{end}\\\n])*+{end}"


def _after(pattern: str, text: str, position: int) -> int:
    match = re.compile(pattern).match(text, position) if position >= 0 else None
    return match.end() if match else -1


def awk(call: ProgramCall, arguments: Arguments) -> None:
    files, scripts = arguments.operands, arguments.all_of("-e --source")
    if not scripts and not arguments.has("-f --file -E --exec"):
        scripts, files = files[:1], files[1:]
    files = [word for word in files if not re.match(r"\w++=", word)]
    (call.writes if "inplace" in arguments.all_of("-i --include") else call.reads)(files)
    script = joined(scripts, "\n")
    if type(script) is not str:
        call.found(UNKNOWN, "has a script that is put together at run time")
    if '"/inet' in script or any(word.startswith("/inet") for word in files):
        call.found(UNKNOWN, "may open a network connection")
    tokens = _awk_tokens(script) if re.search(r'["|>@]|system', script) else []
    if tokens is None:
        call.found(UNKNOWN, "has a script that is not understood")
    elif tokens:
        _read_awk(call, tokens)


def _awk_tokens(script: str) -> list[str] | None:
    """None where awks may disagree on whether a slash divides or starts a pattern."""
    tokens, conditions, position, closed_condition = [";"], [], 0, False
    pattern = re.compile(_AWK_TOKEN)
    while (match := pattern.match(script, position)) and (token := match[1]):
        position, last = match.end(), tokens[-1]
        if token == '"':
            return None
        if token == "(":
            conditions.append(last in ("if", "while", "for"))
        elif token == ")":
            closed_condition = bool(conditions) and conditions.pop()
        elif token == "/":
            if last in ("++", "--", "length", "getline", "$", "case") or (last == ")" and closed_condition):
                return None
            if last in _AWK_KEYWORDS or not (last[-1].isalnum() or last[-1] in '_.)]"'):
                token, position = '""', _after(_AWK_REGEX, script, position)
                if position < 0:
                    return None
        tokens.append(token)
    return tokens


def _read_awk(call: ProgramCall, tokens: list[str]) -> None:
    printing, depth, printed = False, 0, list[str]()
    for before, token, after, later in zip(tokens, tokens[1:], [*tokens[2:], ""], [*tokens[3:], "", ""], strict=False):
        if token in ("print", "printf"):
            printing, depth = True, 0
        elif token in (";", "}") or (token == "\n" and depth <= 0 and before not in (",", "&&", "||", "?", ":", "\n")):
            printing = False
        elif token in ("(", ")"):
            depth += 1 if token == "(" else -1
        elif token in (">", ">>") and printing and depth <= 0:
            if after[:1] == '"' and later in ("", ";", "}", "\n") and "\\" not in after:
                call.writes([after[1:-1]])
            else:
                call.found(UNKNOWN, "writes to a file that is decided at run time")
        elif token in ("|", "@") or token.endswith("system"):
            call.found(UNKNOWN, "runs commands")
        elif token[0] == '"' and before == "<":
            call.reads([token[1:-1]])
        elif token[0] == '"' and len(token) > 2:
            printed.append(token[1:-1].replace('\\"', "").replace("\\n", " x\n") + " x")
    call.output = Stream(runtime_word("\n".join(printed)) if printed else None)
    if printed and ("system" in tokens or "|" in tokens):
        call.runs_script(call.output.text or "")
        call.fold()


def cat(call: ProgramCall, arguments: Arguments) -> None:
    if not arguments.options and len(arguments.operands) <= 1:
        name = (arguments.operands or ["-"])[0]
        content = call.content(name)
        # A file may have changed since this command line wrote it.
        stale = name != "-" and content.text is not None
        call.output = Stream(runtime_word(content.text or ""), downloaded=content.downloaded) if stale else content


def tee(call: ProgramCall, arguments: Arguments) -> None:
    call.writes(arguments.operands, replacing=not arguments.has("-a --append"))
    if call.stdin.text == "" and not arguments.has("-a --append"):
        call.removes(arguments.operands, "empties")
    elif not arguments.has("-a --append"):
        call.overwrites(arguments.operands)
    call.stores(arguments.operands, call.stdin)
    call.output = call.stdin


def base64(call: ProgramCall, arguments: Arguments) -> None:
    if arguments.has("-d -D --decode") and call.stdin.text is not None:
        try:
            decoded = binascii.a2b_base64(call.stdin.text.encode(errors="replace") + b"==")
        except binascii.Error:
            return
        call.output = Stream(runtime_word(decoded.decode(errors="replace")))


def search(call: ProgramCall, arguments: Arguments) -> None:
    """What grep prints is a list of files if it is asked for one, or if it only picks lines from one."""
    files = arguments.operands[not arguments.has("-e -f --regexp --file --files") :]
    if any(name.startswith(("--la", "--path-sep")) for name in arguments.options):  # these rename the files
        return
    if arguments.has("-l --files-with-matches --files") or (call.name != "rg" and arguments.has("-L")):
        paths = [
            path + ("" if isinstance(word, RuntimeWord | Glob) else "/**") for word in files for path in readings(word)
        ]
        if files in ([], ["."]):
            paths = [f"./**/{kind}" for kind in _kinds_searched(call, arguments)] or ["./**"]
        call.output = Stream(names=tuple(paths))
    elif not files and arguments.options <= {"-v", "-i", "-E", "-F", "-e", "-w", "-x", "-z", "-P"}:
        call.output = Stream(names=call.stdin.names)


def _kinds_searched(call: ProgramCall, arguments: Arguments) -> list[str]:
    """Patterns such as `*.py`, if the search is sure to take no other files."""
    kinds = arguments.all_of("-g --glob" if call.name == "rg" else "--include")
    widened = arguments.unsure or arguments.has("--iglob --glob-case-insensitive --exclude --exclude-from")
    return kinds if not widened and all(re.fullmatch(r"\*[\w.]+", kind) for kind in kinds) else []
