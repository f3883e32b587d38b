"""The patterns that a policy adds."""

from collections.abc import Iterator, Mapping

import re2

from wardn.guards.clues import Finding

_ANCHOR = re2.compile(r"(?:^|[^\[])\^|\\\[\^|\$|\\[Az]")


class CustomPatterns:
    def __init__(self, patterns: Mapping[str, str]) -> None:
        self._patterns = {kind: re2.compile(pattern.encode()) for kind, pattern in patterns.items()}
        self._anchored = any(_ANCHOR.search(pattern) for pattern in patterns.values())

    def may_match(self, document: bytes) -> bool:
        """A pattern cannot be tried on undecoded JSON if it minds where a string ends, or if anything is escaped."""
        return self._anchored or b"\\" in document or any(each.search(document) for each in self._patterns.values())

    def findings(self, text: bytes) -> Iterator[Finding]:
        for kind, pattern in self._patterns.items():
            for match in pattern.finditer(text):
                start, end = match.span(1) if pattern.groups and match.start(1) >= 0 else match.span()
                if start < end:
                    yield Finding(start, end, kind)
