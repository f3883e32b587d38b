"""Guessing what a program does that is in no table, from the names of its subcommands and options."""

import re

from wardn.guards.shell.call import Nested, ProgramCall, shorten
from wardn.guards.shell.model import DESTRUCTIVE, UNKNOWN
from wardn.guards.shell.words import tail

_DESTROYS = (
    r"(?i)(?:[\w-]{1,40}[:._-]){0,3}(?:delete|destroy|purge|wipe|drop|dropdb|erase|nuke|prune|truncate|flush(?:all|db)"
    r"|teardown|unpublish|obliterate)(?:[:_-][\w-]{1,40})?|(?:[\w-]{1,40}[:_-])?(?:db|database|pg|migrate|schema|ecto)"
    r"[:._ -](?:reset|fresh|refresh|clean|rollback|undo(?::all)?|schema:load|migrate:reset)|reset[_-]?db"
    r"|schema:sync|factory[_-]?reset"
)
_ACCEPTS_LOSS = (
    r"--(?:(?:accept|allow|force)-data-?loss|allow-(?:unsafe|destructive[\w-]*+|drops?|hazards)|enable-drop[\w-]*+"
    r"|force-(?:reset|clean)|wipe(?:[_-]\w++)?|erase-?all)(?:=(?!false).*)?|-wipe-data"
)
_SYNCS_SCHEMA = r"(?<![\w])(?:drizzle(?:-kit)?|db|database|schema)[: _-](?:\w++[: ])?(?:push|sync|update|apply)\b"
_FORCES = r"-f|--(?:force|auto-approve|run)(?:=true)?"
_SCAFFOLDS = (
    r"(?:@[\w.-]++/)?create(?:-[\w.-]++)?(?![^ @])|(?:degit|tiged|giget|cookiecutter|copier|express|yo)(?![^ ])"
    r"|(?:rails|ng|nest|laravel|dotnet|hugo|jekyll|ember|nuxi|nuxt|vue|flutter|quasar|ionic|sv|astro|taro|vite|bun|expo"
    r"|tauri|strapi|gatsby|composer|symfony|phx|sam|cdk|cli|cargo) (?:new|create|init|generate)\b"
    r"|\S++ (?:new|create|scaffold) (?:\S++ )?\.(?![^ ])"
)
_OVERWRITES = r"-f|--(?:force|overwrite(?:-if-exists)?|empty(?:-dir)?|clean)(?:=(?!false|no|ignore).*)?"
_STORED = r"(?i)$|all|data|db|table|schema|collection|index|existing|first|before"
_SQL_OPENINGS = ("drop table ", "drop database ", "drop schema ", "truncate table ", "delete from ")


def classify_unfamiliar(words: list[str], call: ProgramCall) -> None:
    """A program of which nothing is known may change any path that it is given, and may be a wrapper."""
    call.found(UNKNOWN, "is not a program whose effect is known")
    call.may_change(
        [tail(word, word.find("=") + 1) if word[:1] == "-" else word for word in words if _may_be_path(word)]
    )
    guess_by_verbs(words, call)
    if any(word.lstrip()[:20].lower().startswith(_SQL_OPENINGS) for word in words):
        call.found(DESTRUCTIVE, "is given a statement that drops or deletes data")
    guess_wrapped(words, call)


def guess_by_verbs(words: list[str], call: ProgramCall) -> None:
    """Take subcommands and task names such as `destroy` or `db:reset` at their word."""
    if any(word.startswith(("--dry-run", "--help")) for word in words):
        return
    guess_by_force(call.name, words, call)
    for before, word, after in zip(["", *words], words[:4], [*words[1:5], ""], strict=False):
        if word[:1] == "-" and not _may_destroy(word, after):
            continue
        is_value = before[:1] == "-" and "=" not in before
        named = re.fullmatch(_DESTROYS, word) or re.fullmatch(_DESTROYS, f"{before} {word}")
        if named and (word[:1] == "-" or not is_value) and not re.search("test|spec|check|^--no-", word):
            call.found(DESTRUCTIVE, f"{shorten(word)} deletes data, going by its name")


def guess_by_force(program: str, words: list[str], call: ProgramCall) -> None:
    """Notice an option that switches off a tool's own guard against losing a schema's data, or a folder's files."""
    options = [word for word in words if word[:1] == "-"]
    if not options:
        return
    names = [*program.rpartition("/")[2].split(), *[word for word in words if word[:1] != "-"][:4]]
    named = " ".join(name.partition("@")[0] or name for name in names if len(name) < 100)
    if any(re.fullmatch(_ACCEPTS_LOSS, option) for option in options):
        call.found(DESTRUCTIVE, "is told to go on even if data is lost")
    elif re.search(_SYNCS_SCHEMA, named) and any(re.fullmatch(_FORCES, option) for option in options):
        call.found(DESTRUCTIVE, "forces a schema on a database, which drops what is not in it")
    elif re.match(_SCAFFOLDS, named) and any(re.fullmatch(_OVERWRITES, option) for option in options):
        call.found(DESTRUCTIVE, "empties or overwrites the folder in which it starts a project")


def _may_destroy(option: str, value: str) -> bool:
    """`--drop-na` and `--truncate 512` shape a program's input, where `--drop` and `--drop-tables` lose data."""
    shaping = re.fullmatch(r"(?i)-++(?:drop|truncate|prune)[_-]?(.*)", option)
    return not shaping or (re.match(_STORED, shaping[1]) is not None and not value.replace(".", "").isdigit())


def guess_wrapped(words: list[str], call: ProgramCall) -> None:
    call.nested.append(Nested(words, call.stdin, folded=True, guessed=True, anywhere=True))


def _may_be_path(word: str) -> bool:
    return (word[:1] != "-" or "=" in word) and "\n" not in word
