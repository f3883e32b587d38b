"""Narrowing many rules about one tool to the few that a call could match.

Most tests can hold only if some word of theirs stands in the call. One RE2 pass finds which words do, so a thousand
rules cost about as much as three. The rules that remain are matched in full, as ever.
"""

import re
from collections import Counter

from wardn.base.jsontext import strings
from wardn.core.patterns import as_bytes, is_glob, literal_runs, quiet_options
from wardn.core.policy import Match, listed
from wardn.core.subjects import Part, Subject

WORTHWHILE = 12
_SEPARATORS = re.compile(r"[/ ~]")  # normalising a path, or joining words, changes only what lies between these
_COULD_BE_RETYPED = re.compile(r"[-+.eE0-9]*|[truefals]*")
_PLAIN_REGEX = re.compile(r"\^?([\w/ :@=-]*)(?:[\w/ :@=-][*?{][^|]*|(?![*?{])[^|]*)")


class Shortlist:
    def __init__(self, matches: list[Match]) -> None:
        import re2

        choices = [_needs(match) for match in matches]
        popularity = Counter(word for needs in choices for need in needs for word in need)
        self._everything = list(range(len(matches)))
        self._always = [index for index, needs in enumerate(choices) if not needs]
        by_word: dict[str, list[int]] = {}
        for index, needs in enumerate(choices):
            for word in min(needs, key=lambda need: sum(popularity[word] for word in need), default=()):
                by_word.setdefault(word, []).append(index)
        self._rules = list(by_word.values())
        options = quiet_options()
        options.literal, options.max_mem, options.encoding = True, 256 << 20, re2.Options.Encoding.LATIN1
        self._words = re2.Set.SearchSet(options)
        for word in [*by_word, "\n"]:  # the last is in every text, so no match at all means that RE2 gave up
            self._words.Add(as_bytes(word))
        self._rules.append([])
        self._words.Compile()

    def select(self, subject: Subject, part: Part) -> list[int]:
        """The positions, in order, of the rules that are worth trying."""
        call = subject.call
        texts = [*strings(call.args), *call.place.bases, call.place.home]
        if any(("%" in text and "://" in text) or ("\\" in text and text.lstrip()[:1] in '["') for text in texts):
            return self._everything  # escapes may spell a word that does not stand there
        texts += subject.named_paths
        texts += [text for _, text in subject.other_strings]
        if part.command:
            if any(map(is_glob, part.command.paths)):
                return self._everything
            texts += [part.command.text, *part.command.aliases, *part.command.paths]
        found = self._words.Match(as_bytes("\n".join(texts) + "\n"))
        if not found:
            return self._everything
        return sorted({*self._always, *(index for word in found for index in self._rules[word])})


def _needs(match: Match) -> list[list[str]]:
    """Lists of words; a call that matches holds at least one word of every list."""
    alternatives: list[list[list[str]]] = []
    for globs in (match.path, match.command):
        alternatives.append([literal_runs(pattern) for pattern in listed(globs)])
    for constraint in match.args.values():
        if isinstance(constraint.glob, str):
            alternatives.append([literal_runs(constraint.glob)])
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
    return [word for run in runs for word in _SEPARATORS.split(run) if not _COULD_BE_RETYPED.fullmatch(word)]
