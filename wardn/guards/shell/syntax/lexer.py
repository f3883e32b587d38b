"""Cutting a script into simple commands and the punctuation between them.

tree-sitter-bash supplies the grammar but not the words, because its scanner disagrees with bash where it matters: it
misses substitutions in indented here-documents and in `${x:-...}`, joins a line that starts with a backslash to the
command before, reads `\\ #` as a comment, and takes quadratic time on some input.
"""

import re

from wardn.guards.shell.syntax.quoting import WordReader
from wardn.guards.shell.syntax.tokens import BARE, COMMAND, COMPUTED, QUOTED, Command, Part, RawWord, Redirect, Script

_TOKEN = re.compile(
    r"""(?>[ \t]++|\\\n|\r(?=\n|\Z)|\#[^\n]*+)*+
    (?: (?: (?P<plain>[^\s;&|<>()'"`$\\*?\[{]++|\{\}?|\[\[?) | '(?P<single>[^']*+)' | "(?P<double>[^"`$\\]*+)" )
        (?=[ \t\n;&|)]|\r?\Z|\r\n)
      | (?P<redirect>(?P<descriptor>[0-9]*+|\{\w++\})(?:<<<|<<-|<<|<>|<&|>>|>&|>\||[<>](?!\())|&>>?)
      | (?P<operator>\n|&&|\|\||;;&?|;&|\|&|\([ \t]*+\)|[;&|()])
      | (?P<end>\Z)
      | (?P<word>) )""",
    re.VERBOSE,
)
_BLANKS = re.compile(r"(?>[ \t]++|\\\n)*+")
_EMPTY_LINES = re.compile(r"(?>[ \t\n]++|#[^\n]*+)*+")
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*+(?:\[[\w-]*+\])?\+?=")
_COMPOUND_AFTER_TIME = r"(?:[ \t]++-p)?[ \t]*+(?=\(|(?:\{|!|if|for|while|until|case)\s)"
_OPENERS = frozenset(("if", "then", "elif", "else", "while", "until", "do", "{", "!"))
_CLOSERS = frozenset(("fi", "done", "esac", "}"))
_HEADERS = frozenset(("for", "select", "case", "function"))
_RESERVED = _OPENERS | _CLOSERS | _HEADERS | {"time", "[["}
_DECLARATIONS = ("declare", "typeset", "local", "export", "readonly")


class _Draft:
    """A script being read."""

    __slots__ = ("cases", "command", "here_documents", "parentheses", "script", "start")

    def __init__(self) -> None:
        self.script = Script()
        self.command: Command | None = None
        self.start = self.parentheses = self.cases = 0
        self.here_documents: list[tuple[Redirect, str, bool]] = []

    def open_command(self, start: int, *, runs: bool = True) -> Command:
        if self.command is None:
            self.command = self.script.commands[len(self.script.outline)] = Command(runs=runs)
            self.script.outline.append(COMMAND)
            self.start = start
        return self.command


class Lexer(WordReader):
    """Reads a script into its simple commands and an outline of the keywords and operators around them.

    `grammar` parses that outline. What shells would read in different ways raises no error, but sets `doubt`.
    """

    def script(self, *, nested: bool = False) -> Script:
        draft, source = _Draft(), self.source
        while True:
            self.budget.spend(1)
            before = self.at
            token = _TOKEN.match(source, before)
            assert token is not None and token.lastgroup is not None
            kind = token.lastgroup
            text, start, self.at = token[kind], token.start(kind), token.end()
            command = draft.command
            if kind == "single" or kind == "double":
                (command or draft.open_command(start - 1)).words.append(text)
            elif kind == "plain" and command is not None and command.words and "=" not in text:
                command.words.append(text)
            elif kind == "plain" or kind == "word":
                self._word(draft, text, start)
            elif kind == "redirect":
                self._redirect(draft, token["descriptor"] or "", text, start)
            else:
                if command is not None:
                    command.source, draft.command = source[draft.start : before], None
                if kind == "end" or (nested and text == ")" and not draft.parentheses and not draft.cases):
                    break
                self._operator(draft, text, start)
        if draft.here_documents or (nested and kind == "end"):
            self.doubt = "a here-document or substitution is never closed"
        draft.script.doubt = self.doubt
        return draft.script

    def _word(self, draft: _Draft, plain: str, start: int) -> None:
        if draft.command is None:
            if not plain and self.source.startswith(("!(", "{(", "if(", "then(", "do(", "time("), start):
                self.at = self.source.index("(", start)
                plain = self.source[start : self.at]
            elif not plain and (closer := re.compile(r"(?:done|fi|esac|\})(?=[<>])").match(self.source, start)):
                plain, self.at = closer[0], closer.end()
            if plain in _RESERVED and self._reserved(draft, plain, start):
                return
        command = draft.open_command(start)
        assigns = not command.words or command.words[0] in _DECLARATIONS
        if assigns and (assignment := _ASSIGNMENT.match(self.source, start)):
            self.at = assignment.end()
            value = self._array() if self.source.startswith("(", self.at) else self.word()
            if not command.words:
                command.assignments.append((assignment[0][:-1], value))
            elif isinstance(value, str):
                command.words.append(assignment[0] + value)
            else:
                command.words.append([Part(QUOTED, assignment[0]), *value])
        else:
            command.words.append(plain or self.word())

    def _reserved(self, draft: _Draft, word: str, start: int) -> bool:
        outline = draft.script.outline
        if word == "time":
            if compound := re.compile(_COMPOUND_AFTER_TIME).match(self.source, self.at):
                self.at = compound.end()
            return compound is not None
        if word == "[[":
            draft.open_command(start).words += [word, *self._words_until("]]", operators=True)]
            return True
        outline.append(word)
        if word == "esac":
            draft.cases = max(draft.cases - 1, 0)
        elif word in _HEADERS:
            self._header(draft, word)
        return True

    def _header(self, draft: _Draft, keyword: str) -> None:
        """Read `for NAME in WORDS`, `case WORD in` or `function NAME`."""
        outline = draft.script.outline
        self._skip(_BLANKS)
        counter = self.arithmetic("((") if self.source.startswith("((", self.at) else None
        header = draft.open_command(self.at, runs=False)
        header.words.append([counter] if counter else self.word())
        draft.command = None
        if keyword == "function":
            return
        if listed := re.compile(r"[ \t\r\n]*+in(?![^\s;])").match(self.source, self.at):
            self.at = listed.end()
        if keyword == "case":
            outline.append("in")
            draft.cases += 1
        elif listed:
            draft.command = header
        elif re.compile(r"[ \t]*+do\s").match(self.source, self.at):
            outline.append(";")

    def _operator(self, draft: _Draft, operator: str, start: int) -> None:
        outline = draft.script.outline
        if operator == "\n":
            for document in draft.here_documents:
                self._here_document(*document)
            draft.here_documents.clear()
            self._skip(_EMPTY_LINES)
        elif operator == "(":
            if self.source.startswith("((", start):
                self.at = start
                if number := self.arithmetic("(("):
                    draft.open_command(start).words += ["((", [number]]
                    return
                self.at = start + 1
            draft.parentheses += 1
        elif operator == ")":
            draft.parentheses = max(draft.parentheses - 1, 0)
        outline.append("()" if operator[0] == "(" and len(operator) > 1 else operator)

    def _redirect(self, draft: _Draft, descriptor: str, text: str, start: int) -> None:
        script = draft.script
        last = script.outline[-1] if script.outline else ""
        if draft.command is None and (last in _CLOSERS or (last == ")" and not draft.cases)):
            command = script.commands.setdefault(len(script.outline) - 1, Command(runs=False))
        else:
            command = draft.open_command(start)
        self._skip(_BLANKS)
        start = self.at
        redirect = Redirect(
            descriptor, text[len(descriptor) :], "" if self.source.startswith("#", start) else self.word()
        )
        command.redirects.append(redirect)
        if self.at == start or descriptor.startswith("{"):
            self.doubt = "a redirection has no target, or sets a variable"
        elif redirect.operator in ("<<", "<<-"):
            target = redirect.target
            delimiter = target if isinstance(target, str) else "".join(part.text for part in target)
            if not isinstance(target, str):
                self.doubt = "a here-document's delimiter is not a plain word"
            literal = re.search(r"""['"]|\\(?!\n)""", self.source[start : self.at]) is not None
            line_end = "\r" if self.source.startswith("\r", self.at) else ""
            draft.here_documents.append((redirect, delimiter + line_end, literal))

    def _here_document(self, redirect: Redirect, delimiter: str, literal: bool) -> None:
        lines = re.compile(r"([^\n]*+)\n?" if literal else r"(?s)((?>[^\n\\]++|\\.?)*+)\n?")
        start = end = self.at
        for match in lines.finditer(self.source, start):
            end, self.at = match.span()
            line = match[1] if literal else match[1].replace("\\\n", "")
            line = line.lstrip("\t") if redirect.operator == "<<-" else line
            if line == delimiter or (self.at == len(self.source) and line + "\r" == delimiter):
                break
            # Inside `$(...)`, bash also ends the document at a line that starts with the delimiter and closes it.
            if self.budget.depth and line.startswith(delimiter) and ")" in line[len(delimiter) :]:
                self.at = end + match[1].index(")")
                self.doubt = "a here-document ends in the middle of a line"
                break
        body = self.source[start:end]
        body = re.sub(r"(?m)^\t++", "", body) if redirect.operator == "<<-" else body
        if literal or not ("$" in body or "`" in body or "\\" in body):
            redirect.target = body
        else:
            reader = Lexer(body, self.budget)
            redirect.target = reader.quoted_text("")
            self.doubt = reader.doubt or self.doubt

    def _array(self) -> list[Part]:
        start = self.at
        self.at += 1
        words = self._words_until(")", operators=False)
        inner = [part for word in words if not isinstance(word, str) for part in word]
        if any(part.kind == BARE and part.text.startswith("[") for part in inner):
            self.doubt = "an array subscript can run hidden code"
        return [Part(COMPUTED, self.source[start : self.at], quoted=True, inner=inner)]

    def _words_until(self, closer: str, *, operators: bool) -> list[RawWord]:
        """The words of an array, or of `[[ ... ]]`, where most operators are words too."""
        words: list[RawWord] = []
        while token := _TOKEN.match(self.source, self.at):
            self.budget.spend(1)
            symbol = token["operator"] or token["redirect"]
            if (
                token["end"] is not None
                or symbol in (";", "&")
                or (not operators and symbol not in (None, "\n", closer))
            ):
                break
            self.at = token.end()
            if closer in (symbol, token["plain"]):
                return words
            words.append(self.word() if token["word"] is not None else token[token.lastgroup or 0])
        self.doubt = f"a closing {closer} is missing"
        return words

    def _skip(self, pattern: re.Pattern[str]) -> None:
        if match := pattern.match(self.source, self.at):
            self.at = match.end()
