"""The flags of an installed command, when install runs again."""

from typing import NamedTuple

_CHOSEN = ("--policy", "--var", "--connect")
_DERIVED = ("--servers", "--deadline")


class Flags(NamedTuple):
    given: list[str]  # to this install
    inherited: list[str]  # from an earlier one, for a command that is new

    def over(self, old: list[str] | None) -> list[str]:
        """Installing again, say for a new server, must not drop the policy or what the person added by hand."""
        if old is None:
            return self.given or self.inherited
        replaced = _DERIVED + (_CHOSEN if self.given else ())
        return [*self.given, *(word for group in _groups(old) if _name(group) not in replaced for word in group)]


def chosen(words: list[str]) -> list[str]:
    return [word for group in _groups(words) if _name(group) in _CHOSEN for word in group]


def values(words: list[str], flag: str) -> list[str]:
    groups = (group for group in _groups(words) if _name(group) == flag)
    return [group[0].partition("=")[2] or "".join(group[1:2]) for group in groups]


def _groups(words: list[str]) -> list[list[str]]:
    """Each flag with its value. What comes before the first flag, or after `--`, is left out."""
    groups: list[list[str]] = []
    for word in words[: words.index("--")] if "--" in words else words:
        if word.startswith("--"):
            groups.append([word])
        elif groups:
            groups[-1].append(word)
    return groups


def _name(group: list[str]) -> str:
    return group[0].partition("=")[0]
