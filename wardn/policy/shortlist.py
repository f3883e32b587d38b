"""Narrowing the rules about one tool to the few that a call could match.

Most tests can hold only if some word of theirs stands in the call. Looking for those words in the call's JSON costs
far less than matching, and a thousand rules cost about as much as three. The rules that remain are matched in full.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable

from wardn.base.utf8 import to_bytes
from wardn.policy.paths import folded
from wardn.policy.patterns import literal_runs, quiet_options
from wardn.policy.schema import Match, listed

MANY_WORDS = 12  # from here on, one RE2 pass beats a search for each word

# Normalising a path, joining words and escaping for JSON change only what lies between these.
_SEPARATORS = re.compile(r'[/ ~"\\\x00-\x1f]')
_COULD_BE_RETYPED = re.compile(r"[-+.eE0-9]*|[truefals]*")
_PLAIN_REGEX = re.compile(r"\^?([\w/ :@=-]*)(?:[\w/ :@=-][*?{][^|]*|(?![*?{])[^|]*)")
_BACKSLASH, _PERCENT = b"\\%"

Found = tuple[int, ...] | None  # the words that stand in a text; None if it may spell any


class Shortlist:
    """An index from words to the rules that need them. It may select a rule needlessly, but never leaves one out."""

    def __init__(self, matches: list[Match]) -> None:
        choices = [_needs(match) for match in matches]
        popularity = Counter(word for needs in choices for need in needs for word in need)
        self._count = len(matches)
        self._always = [index for index, needs in enumerate(choices) if not needs]
        by_word: dict[str, list[int]] = {}
        for index, needs in enumerate(choices):
            for word in min(reversed(needs), key=lambda need: sum(popularity[word] for word in need), default=()):
                by_word.setdefault(word, []).append(index)
        self._rules = list(by_word.values())
        self._words = list(enumerate(map(to_bytes, by_word)))
        self._search_all = _set_search(list(by_word)) if len(by_word) >= MANY_WORDS else None

    def search(self, text: bytes) -> Found:
        """`text` is JSON. Case plays no part."""
        if (_BACKSLASH in text and (b"\\\\" in text or b"\\u" in text)) or (_PERCENT in text and b"://" in text):
            return None  # escapes may spell a word that does not stand there
        if text.isascii():
            text = text.lower()
        elif unicodedata.is_normalized("NFC", decoded := text.decode(errors="replace")):
            text = decoded.casefold().encode()
        else:
            return None  # and so may letters that compose
        if self._search_all:
            return self._search_all(text)
        found: tuple[int, ...] = ()
        for number, word in self._words:
            if text.find(word) >= 0:
                found += (number,)
        return found

    def select(self, *searches: Found) -> list[int]:
        """The positions, in order, of the rules that are worth trying."""
        if None in searches:
            return list(range(self._count))
        return sorted(
            {*self._always, *(index for found in searches for word in found or () for index in self._rules[word])}
        )


def _set_search(words: list[str]) -> Callable[[bytes], Found]:
    import re2

    options = quiet_options()
    options.literal, options.max_mem, options.encoding = True, 256 << 20, re2.Options.Encoding.LATIN1
    patterns = re2.Set.SearchSet(options)
    for word in [*words, ""]:  # the last is in every text, so no match at all means that RE2 gave up
        patterns.Add(to_bytes(word))
    patterns.Compile()
    return lambda text: tuple(sorted(found)[:-1]) if (found := patterns.Match(text)) else None


def _needs(match: Match) -> list[list[str]]:
    """Lists of words; a call that matches holds at least one word of every list."""
    alternatives: list[list[list[str]]] = []
    opened = [glob for glob in listed(match.opens) if not glob.startswith("!")]
    for globs in (match.path, opened, match.command):
        alternatives.append([literal_runs(pattern) for pattern in listed(globs)])
    for constraint in match.args.values():
        alternatives.append([literal_runs(pattern) for pattern in listed(constraint.glob)])
        if isinstance(constraint.regex, str) and (plain := _PLAIN_REGEX.fullmatch(constraint.regex)):
            alternatives.append([[plain[1]]])
        for operands in ([constraint.path_prefix], [constraint.equals], constraint.in_ or []):
            alternatives.append([[operand] if isinstance(operand, str) else [] for operand in operands])
    needs = []
    for patterns in alternatives:
        words = [_words(runs) for runs in patterns]
        if len(words) == 1:
            needs += [[word] for word in words[0]]
        elif words and all(words):
            needs.append([max(each, key=len) for each in words])
    return needs


def _words(runs: list[str]) -> list[str]:
    if any(".." in run for run in runs):
        return []  # `a/../b` does not need the word `a`
    words = (word for run in runs for word in _SEPARATORS.split(folded(run)))
    return [word for word in words if not _COULD_BE_RETYPED.fullmatch(word)]
