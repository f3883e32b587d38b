"""Reading one word: quotes, escapes and the extent of each expansion."""

import re
from abc import ABC, abstractmethod

from wardn.guards.shell.limits import Budget
from wardn.guards.shell.syntax.tokens import (
    ARITHMETIC,
    BARE,
    COMPUTED,
    PROCESS,
    QUOTED,
    SUBSTITUTION,
    VARIABLE,
    Part,
    RawWord,
    Script,
)

_BARE = re.compile(r"""(?>[^ \t\r\n;&|<>()'"`$\\]++|\r(?!\n|\Z))++""")
_EXPANDS = re.compile(r"[*?\[{]")
_INSIDE = re.compile(r"""[^"'`$\\(){}]++""")
_IN_QUOTES = re.compile(r'[^"`$\\]++')
_IN_DOCUMENT = re.compile(r"[^`$\\]++")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*+|[0-9@*#?$!-]")
# Every other form evaluates a value as code or arithmetic (`${x@P}`, `${!x}`, `${a[i]}`, `${x:i}`), or assigns.
_INERT_PARAMETER = (
    r"(?s)#?(?:\w++|[@*#?$!-])(?:\[(?:[@*]|-?\d++)\])?(?:(?::?[-+?]|[#%/^,]).*|:[-\d :]++|@[QULu])?|!\w++(?:\[@\]|[*@])"
)
_ESCAPE = r"(?s)\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{1,4})|U([0-9a-fA-F]{1,8})|c(.)|(.))"
_NAMED_ESCAPES = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))


def decode_escapes(text: str) -> str:
    """The value of `$'text'`."""
    return re.sub(_ESCAPE, _escaped, text)


def _escaped(match: re.Match[str]) -> str:
    if match[1]:
        return chr(int(match[1], 8) & 0xFF)
    if digits := match[2] or match[3] or match[4]:
        return chr(min(int(digits, 16), 0x10FFFF))
    return chr(ord(match[5]) & 0x1F) if match[5] else _NAMED_ESCAPES.get(match[6], match[0])


class WordReader(ABC):
    """Reads words from `source`, starting at `at` and moving it on. `doubt` says why a reading may be wrong."""

    def __init__(self, source: str, budget: Budget) -> None:
        self.source = source
        self.budget = budget
        self.at = 0
        self.doubt = ""

    @abstractmethod
    def script(self, *, nested: bool = False) -> Script:
        """Read commands up to the end or, if nested, up to the closing parenthesis."""

    def word(self) -> RawWord:
        source, parts = self.source, list[Part]()
        windows_path = source.startswith(":\\", self.at + 1)
        while self.at < len(source):
            self.budget.spend(1)
            char = source[self.at]
            if bare := _BARE.match(source, self.at):
                parts.append(Part(BARE, bare[0]))
                self.at = bare.end()
            elif char == "'":
                parts.append(Part(QUOTED, self._delimited(r"'([^']*+)(')?")))
            elif char == '"':
                self.at += 1
                parts += self.quoted_text('"')
            elif char == "\\":
                escaped = source[self.at + 1 : self.at + 2]
                self.at += 2
                if escaped != "\n":
                    keep = not escaped or (windows_path and escaped.isalnum())
                    parts.append(Part(QUOTED, ("\\" if keep else "") + escaped))
            elif char in "$`":
                parts.append(self._expansion(quoted=False))
            elif char in "<>" and source.startswith("(", self.at + 1):
                parts.append(self._substitution(PROCESS, quoted=True))
            elif char == "(" and parts and parts[-1].kind == BARE and parts[-1].text[-1] in "!@*+?":
                parts += self._extended_glob()
            else:
                break
        if any(part.kind > QUOTED or (part.kind == BARE and _EXPANDS.search(part.text)) for part in parts):
            return parts
        return "".join([part.text for part in parts])

    def quoted_text(self, closer: str) -> list[Part]:
        """The inside of double quotes or, with no closer, of a here-document."""
        source, parts = self.source, [Part(QUOTED, "")]
        ordinary = _IN_QUOTES if closer else _IN_DOCUMENT
        while self.at < len(source):
            self.budget.spend(1)
            char = source[self.at]
            if text := ordinary.match(source, self.at):
                parts.append(Part(QUOTED, text[0]))
                self.at = text.end()
            elif char == closer:
                self.at += 1
                return parts
            elif char == "\\":
                escaped = source[self.at + 1 : self.at + 2]
                self.at += 2
                if escaped != "\n":
                    parts.append(Part(QUOTED, escaped if escaped in ("$", "`", "\\", closer) else char + escaped))
            else:
                parts.append(self._expansion(quoted=True, in_string=bool(closer)))
        if closer:
            self.doubt = "a quote is never closed"
        return parts

    def arithmetic(self, opener: str) -> Part | None:
        """`((...))` or `$((...))`. None, with nothing consumed, if the parentheses turn out to be two subshells."""
        start, doubt = self.at, self.doubt
        self.at += len(opener)
        inner = self._enclosed("(", ")", quoted=True)
        if self.source.startswith(")", self.at):
            self.at += 1
            return Part(ARITHMETIC, self.source[start : self.at], inner=inner)
        self.budget.spend(1, self.at - start)
        self.at, self.doubt = start, doubt
        return None

    def _delimited(self, pattern: str) -> str:
        match = re.compile(pattern, re.DOTALL).match(self.source, self.at)
        assert match is not None
        self.at = match.end()
        if not match[2]:
            self.doubt = "a quote is never closed"
        return match[1]

    def _expansion(self, *, quoted: bool, in_string: bool = False) -> Part:
        source, start = self.source, self.at
        if source[start] == "`":
            return self._backticks(quoted, in_string)
        if name := _NAME.match(source, start + 1):
            self.at = name.end()
            if source.startswith("\\\n", self.at) and _NAME.match(source, self.at + 2):
                self.doubt = "a variable's name is split over two lines"
            return Part(VARIABLE, source[start : self.at], quoted, name[0])
        following = source[start + 1 : start + 2]
        if following == "(":
            number = self.arithmetic("$((") if source.startswith("((", start + 1) else None
            return number or self._substitution(SUBSTITUTION, quoted=quoted)
        if following == "{":
            return self._parameter(quoted)
        if following == "'" and not quoted:
            text = self._delimited(r"\$'((?>[^'\\]++|\\.)*+)(')?")
            return Part(QUOTED, decode_escapes(text).partition("\0")[0])
        self.at += 1
        if following == "[" or source.startswith("\\\n", self.at):
            self.doubt = "it uses an expansion that can run hidden code"
        return Part(QUOTED, "" if following == '"' and not quoted else "$")

    def _substitution(self, kind: int, *, quoted: bool) -> Part:
        start = self.at
        self.at += 2
        with self.budget:
            script = self.script(nested=True)
        return Part(kind, self.source[start : self.at], quoted, script=script)

    def _backticks(self, quoted: bool, in_string: bool) -> Part:
        start = self.at
        body = self._delimited(r"`((?>[^`\\]++|\\.)*+)(`)?")
        body = re.sub(r'\\([$`\\"])' if in_string else r"\\([$`\\])", r"\1", body)
        self.budget.spend(1, len(body))
        with self.budget:
            script = type(self)(body, self.budget).script()
        return Part(SUBSTITUTION, self.source[start : self.at], quoted, script=script)

    def _parameter(self, quoted: bool) -> Part:
        start = self.at
        self.at += 2
        inner = self._enclosed("", "}", quoted=quoted)
        text = self.source[start : self.at]
        body = text[2:-1]
        if name := _NAME.fullmatch(body) or re.match(r"(?a)\w++(?=:\?[\w ]*+$)|TMPDIR(?=:-/tmp/?$)", body):
            return Part(VARIABLE, text, quoted, name[0])
        if not re.fullmatch(_INERT_PARAMETER, body) or "<(" in body or ">(" in body:
            self.doubt = "it uses an expansion that can run hidden code"
        return Part(COMPUTED, text, quoted, inner=inner)

    def _extended_glob(self) -> list[Part]:
        start = self.at
        self.at += 1
        inner = self._enclosed("(", ")", quoted=False)
        text = self.source[start : self.at]
        # After `*` or `?`, zsh reads the parentheses as qualifiers, some of which run commands.
        if self.source[start - 1] in "*?" or not re.fullmatch(r"[\w.*?|@!()/\[\]-]++", text):
            self.doubt = "it uses a pattern that can run hidden code"
        return [Part(COMPUTED, text, inner=inner)]

    def _enclosed(self, opener: str, closer: str, *, quoted: bool) -> list[Part]:
        """The parts up to the matching `closer`, which is consumed."""
        source, parts, depth = self.source, list[Part](), 1
        with self.budget:
            while self.at < len(source):
                self.budget.spend(1)
                char = source[self.at]
                if char in "$`":
                    parts.append(self._expansion(quoted=quoted))
                elif char == '"':
                    self.at += 1
                    parts += self.quoted_text('"')
                elif char == "'" and not quoted:
                    parts.append(Part(QUOTED, self._delimited(r"'([^']*+)(')?")))
                else:
                    if char == "'":
                        self.doubt = "shells disagree on a single quote inside a quoted expansion"
                    text = _INSIDE.match(source, self.at)
                    start, self.at = self.at, text.end() if text else self.at + 1 + (char == "\\")
                    depth += (char == opener) - (char == closer)
                    if not depth:
                        return parts
                    parts.append(Part(BARE, source[start : self.at]))
        self.doubt = f"a closing {closer} is missing"
        return parts
