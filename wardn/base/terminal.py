"""Keeping other people's text from acting on a terminal."""


def printable(text: str) -> str:
    """One line of text, with control, invisible and direction-changing characters spelled out as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def clipped(text: str, width: int) -> str:
    """`printable`, cut to `width` characters with a mark where it was cut."""
    shown = printable(text[: width + 1])
    return shown if len(shown) <= width else shown[: width - 1] + "…"
