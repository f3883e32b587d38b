"""Suggesting the name that a person probably meant."""


def did_you_mean(word: str, choices: list[str]) -> str:
    return f"; did you mean {nearest(word, choices)!r}?" if choices else ""


def nearest(word: str, choices: list[str], cutoff: float = 0) -> str:
    import difflib

    return "".join(difflib.get_close_matches(word, choices, n=1, cutoff=cutoff))
