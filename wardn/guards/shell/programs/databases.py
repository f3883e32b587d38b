"""Database clients, classified by the statements that they are given."""

import re

from wardn.guards.shell import places
from wardn.guards.shell.call import ProgramCall
from wardn.guards.shell.limits import OverLimit
from wardn.guards.shell.model import DESTRUCTIVE, READ, UNKNOWN, Harm
from wardn.guards.shell.program import Arguments
from wardn.guards.shell.unfamiliar import guess_by_verbs
from wardn.guards.shell.words import joined, name_set
from wardn.guards.sql import MAX_CHARACTERS, OVER_LIMIT, Dialect, Statement, classify_sql, destruction_in

# The clients' own commands that only describe the database or shape the output.
_INSPECTS = (
    r"\\(?:d[a-zA-Z]{0,3}|l|list|conninfo|x)\+?(?: (?>[\w.*]|\"\w++\")++)?;?"
    r"|\.(?:tables|schema|fullschema|indexes|indices|databases|dbinfo|dump|headers?|mode)(?: [\w%]++)?;?"
)
_DIALECTS: dict[str, Dialect] = {
    **dict.fromkeys(("mysql", "mariadb", "mycli"), "mysql"),
    **dict.fromkeys(("sqlite3", "sqlite"), "sqlite"),
}
_UNDOES_MIGRATIONS = name_set("down down-to reset redo rollback revert drop")
_MONGO_DESTROYS = r"\.\s*+(?:drop\w*+|delete(?:Many|One)|remove|findOneAndDelete)\s*+\("
_REDIS_READS = name_set(
    """get mget exists keys scan type ttl pttl strlen getrange hget hmget hgetall hkeys hvals hlen hexists hscan
    lrange llen lindex smembers scard sismember sscan zrange zrevrange zrangebyscore zcard zscore zrank zscan
    xrange xlen xinfo info ping dbsize time lastsave role"""
)
_REDIS_DESTROYS = name_set("flushall flushdb del unlink hdel xdel xtrim ltrim zremrangebyscore shutdown")


def sql_client(call: ProgramCall, arguments: Arguments) -> None:
    names = "-c --command" if call.name in ("psql", "pgcli") else "-e --execute -q -Q --query"
    _classify_statements(call, arguments.all_of(names), arguments.all_of("-f --file"))


def embedded_sql(call: ProgramCall, arguments: Arguments) -> None:
    """`sqlite3 FILE STATEMENT...`"""
    statements = arguments.all_of("-cmd -c -s") + arguments.operands[1:]
    before = call.effect, call.reason
    _classify_statements(call, statements, [])
    if call.effect == DESTRUCTIVE and _is_scratch_database(call, arguments.operands[:1], statements):
        (call.effect, call.reason), call.harms = before, []
        call.found(UNKNOWN, "changes a scratch database")
    elif call.harms and arguments.operands and not _reaches_others(statements):
        targets = call.targets(arguments.operands[0])
        call.harms = [Harm.of(harm.reason, targets) for harm in call.harms]
    (call.reads if call.effect == READ else call.may_change)(arguments.operands[:1])


def _reaches_others(statements: list[str]) -> bool:
    return not statements or any(re.search(r"(?i)attach|\.op", text) for text in statements)


def _is_scratch_database(call: ProgramCall, file: list[str], statements: list[str]) -> bool:
    paths = [path for word in file if word != ":memory:" for path in call.locate(word)]
    return not (_reaches_others(statements) or call.line.scratch_holds_work) and all(map(places.is_scratch, paths))


def any_sql(call: ProgramCall, arguments: Arguments) -> None:
    """A client whose options are not described: any argument may be a statement."""
    guess_by_verbs([word for word in arguments.operands if " " not in word], call)
    for text in (*arguments.operands, *(value for _, value in arguments.values), call.stdin.text or ""):
        guess_sql(call, text)


def guess_sql(call: ProgramCall, text: str) -> None:
    """Text that may be SQL, of any dialect."""
    if harm := destruction_in(_readable(text)):
        call.found(DESTRUCTIVE, harm)


def _classify_statements(call: ProgramCall, texts: list[str], files: list[str]) -> None:
    if files or not texts:
        if files or call.stdin.text is None:
            _unseen(call, "runs statements that the command line does not show")
        texts = texts + [call.content(path).text or "" for path in files or ["-"]]
    for text in texts:
        if type(text) is not str:
            _unseen(call, "runs statements that are put together at run time")
        for escape in re.findall(r"(?m)^[ \t]*+(?:\\!|\.shell|\.system|system) (.*)", text):
            call.runs_script(escape)
        code = "\n".join(line for line in text.split("\n") if not re.fullmatch(_INSPECTS, line.strip()))
        if re.search(r"(?m)^[ \t]*+\.dump", text):
            _unseen(call, "shows whole tables", READ)
        _classify_sql(call, code.removesuffix("\\G"))


def _unseen(call: ProgramCall, what: str, effect: str = UNKNOWN) -> None:
    """It may use any table."""
    call.found(effect, what)
    call.statements.append(Statement("", "unknown", what, opaque=True))


def _classify_sql(call: ProgramCall, text: str) -> None:
    dialect = _DIALECTS.get(call.name.lower(), "postgres")
    if dialect == "sqlite" and re.search(r"(?im)^[^\S\n]*+(?:/|go)[^\S\n]*+(?:$|--|/\*)", text):
        _unseen(call, "has a line at which it ends a statement")
    for statement in classify_sql(_readable(text), dialect):
        call.statements.append(statement)
        lead = "runs a statement that " if statement.effect == UNKNOWN else ""
        call.found(statement.effect, lead + statement.reason)


def _readable(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise OverLimit(OVER_LIMIT)
    return text


def migrations(call: ProgramCall, arguments: Arguments) -> None:
    if not _UNDOES_MIGRATIONS.isdisjoint(arguments.operands):
        call.found(DESTRUCTIVE, "undoes migrations, which drops what they made")


def mongo(call: ProgramCall, arguments: Arguments) -> None:
    if re.search(_MONGO_DESTROYS, joined([*arguments.all_of("--eval"), call.stdin.text or ""])):
        call.found(DESTRUCTIVE, "drops or deletes data")


def redis(call: ProgramCall, arguments: Arguments) -> None:
    lines = (
        [arguments.operands] if arguments.operands else [line.split() for line in (call.stdin.text or "").splitlines()]
    )
    for words in filter(None, lines):
        name = words[0].lower()
        if name in _REDIS_DESTROYS or (name == "eval" and re.search(r"(?i)'(?:del|flush\w++)'", " ".join(words))):
            call.found(DESTRUCTIVE, f"{name} deletes data")
        elif name not in _REDIS_READS and " ".join(words[:2]).lower() not in ("config get", "client list"):
            call.found(UNKNOWN, "runs a command that may change the store")
    if not arguments.operands and not arguments.has("--scan --bigkeys"):
        call.found(UNKNOWN, "runs the commands that it is sent")
