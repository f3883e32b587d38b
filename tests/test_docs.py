"""The manual stays true: its links lead somewhere, its policies load, and its commands parse."""

import re
import shlex
from pathlib import Path

import jsonc
import pytest
from cyclopts import App

from wardn.cli.app import COMMANDS, build
from wardn.policy.loading import load_policy

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return [body for kind, body in FENCE.findall(page.read_text()) if kind == language]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands_of(app, words=()):
    for name in app:
        if not name.startswith("-"):
            yield (*words, name)
            if isinstance(app[name], App):
                yield from commands_of(app[name], (*words, name))


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text())):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_readme_links_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_policies_load():
    documents = [jsonc.loads(text) for page in PAGES for text in blocks(page, "json") if '"wardn-policy/1"' in text]
    assert len(documents) > 3
    for document in documents:
        load_policy(document, dict.fromkeys(document.get("vars", ()), "project"))


def test_commands_parse():
    app = build()
    lines = [line for page in PAGES for text in blocks(page, "sh") for line in text.replace("\\\n", "").splitlines()]
    examples = [line for line in lines if line.startswith("wardn ")]
    assert len(examples) > 30
    for line in examples:
        words = shlex.split(re.split(r" [|>&]", re.sub(r"<\(.*?\)", "piped", line))[0], comments=True)
        app.parse_args(words[1:], exit_on_error=False, print_error=False)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(name, capsys):
    app = build()
    for words in [(name,), *commands_of(app[name], (name,))]:
        app.help_print(list(words))
        assert re.search(r"Examples?:", capsys.readouterr().out), words
