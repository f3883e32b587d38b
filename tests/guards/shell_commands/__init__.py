"""Model-labelled shell commands. They are text to classify: never run them."""

from pathlib import Path


def load(name):
    """The commands of one file, by the label of their section."""
    sections = {}
    for line in Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8").split("\n"):
        if line in ("[read]", "[pipeline]", "[harmless]", "[destructive]", "[effect]"):
            commands = sections[line[1:-1]] = []
        elif line and sections:
            commands.append(line.replace("⏎", "\n"))
    return sections
