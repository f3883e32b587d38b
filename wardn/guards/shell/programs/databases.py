"""Database clients, judged by the statements that they are given."""

import re

from wardn.guards.shell import places
from wardn.guards.shell.call import Call
from wardn.guards.shell.classify import suspect_verbs
from wardn.guards.shell.model import DESTRUCTIVE, READ, UNKNOWN, WRITE
from wardn.guards.shell.program import Arguments
from wardn.guards.shell.words import joined, name_set

_NOT_CODE = r"""(?s)'[^']*+'?|"[^"]*+"?|`[^`]*+`?|--[^\n]*+|/\*(?!!).*?(?:\*/|\Z)"""
_DESTROYS = (
    r"(?i)\b(?:drop\s++(?!not\b|default\b)\w|truncate\s++\w|delete\s++(?:\w++\s++)?from\b|detach\s++delete\b"
    r"|flashback\s++database|reset\s++master|purge\s++(?:binary|master))|^\s*+delete\s"
)
_QUERIES = r"(?i)[\s(]*+(?:select|with|show|explain|describe|desc|values|table)\b|\s*+$"
_CHANGES = r"(?i)\s*+(?:insert|update|create|alter|grant|revoke|replace|merge|begin|commit|rollback|vacuum|analyze)\b"
_HIDDEN_CHANGES = r"(?i)\b(?:into|insert|update|merge|create|call|exec\w*+|copy|lock|nextval|next\s++value)\b|:=|@"
_INSPECTS = (
    r"\\(?:d[a-zA-Z]{0,3}|l|list|conninfo|x)\+?(?: [\w.*\"]++)?;?"
    r"|\.(?:tables|schema|fullschema|indexes|indices|databases|dbinfo|dump|headers?|mode)(?: [\w%]++)?;?"
    r"|(?i:pragma (?:table_x?info|(?:table|index|foreign_key)_list|index_info|integrity_check)"
    r"(?:\((?:\w++|'\w++')\))?;?)"
)
# What may stand before a parenthesis in a query. Any other name is a function that could have effects.
_PURE = name_set(
    """select from where and or not in on as by join using exists any all over filter values union having when
    then else explain distinct count sum min max avg round abs floor ceil length lower upper trim substr substring
    concat coalesce nullif ifnull cast now date datetime strftime date_trunc date_format extract to_char version
    database current_database row_number rank dense_rank lag lead string_agg array_agg group_concat json_extract
    pg_size_pretty pg_database_size pg_relation_size pg_total_relation_size sqlite_version typeof numeric varchar
    decimal"""
)
_UNDOES_MIGRATIONS = name_set("down down-to reset redo rollback revert drop")
_MONGO_DESTROYS = r"\.\s*+(?:drop\w*+|delete(?:Many|One)|remove|findOneAndDelete)\s*+\("
_REDIS_READS = name_set(
    """get mget exists keys scan type ttl pttl strlen getrange hget hmget hgetall hkeys hvals hlen hexists hscan
    lrange llen lindex smembers scard sismember sscan zrange zrevrange zrangebyscore zcard zscore zrank zscan
    xrange xlen xinfo info ping dbsize time lastsave role"""
)
_REDIS_DESTROYS = name_set("flushall flushdb del unlink hdel xdel xtrim ltrim zremrangebyscore shutdown")


def sql_client(call: Call, arguments: Arguments) -> None:
    names = "-c --command" if call.name in ("psql", "pgcli") else "-e --execute -q -Q --query"
    _judge_statements(call, arguments.all_of(names), arguments.all_of("-f --file"))


def embedded_sql(call: Call, arguments: Arguments) -> None:
    """`sqlite3 FILE STATEMENT...`"""
    statements = arguments.all_of("-cmd -c -s") + arguments.operands[1:]
    before = call.effect, call.reason
    _judge_statements(call, statements, [])
    if call.effect == DESTRUCTIVE and _is_scratch_database(call, arguments.operands[:1], statements):
        call.effect, call.reason = before
        call.found(UNKNOWN, "changes a scratch database")
    (call.reads if call.effect == READ else call.may_change)(arguments.operands[:1])


def _is_scratch_database(call: Call, file: list[str], statements: list[str]) -> bool:
    reaches_others = not statements or any(re.search(r"(?i)attach|\.op", text) for text in statements)
    paths = [path for word in file if word != ":memory:" for path in call.locate(word)]
    return not (reaches_others or call.line.scratch_holds_work) and all(map(places.is_scratch, paths))


def any_sql(call: Call, arguments: Arguments) -> None:
    """A client whose options are not described: any argument may be a statement."""
    suspect_verbs([word for word in arguments.operands if " " not in word], call)
    for text in (*arguments.operands, *(value for _, value in arguments.values), call.stdin.text or ""):
        suspect_sql(call, text)


def suspect_sql(call: Call, text: str) -> None:
    for statement in re.sub(_NOT_CODE, " x ", text).split(";"):
        if re.match(r"(?i)\s*+explain\s++(?:query plan\s++)?(?:delete|update)\b", statement):
            call.found(UNKNOWN, "explains a statement that changes data")
        elif re.search(_DESTROYS, statement):
            call.found(DESTRUCTIVE, "drops or deletes data")
        elif re.match(r"(?i)\s*+update\s", statement) and not re.search(r"(?i)\bwhere\b", statement):
            call.found(DESTRUCTIVE, "overwrites every row of a table")


def _judge_statements(call: Call, texts: list[str], files: list[str]) -> None:
    if files or not texts:
        if files or call.stdin.text is None:
            call.found(UNKNOWN, "runs statements that the command line does not show")
        texts = texts + [call.content(path).text or "" for path in files or ["-"]]
    for text in texts:
        if type(text) is not str:
            call.found(UNKNOWN, "runs statements that are put together at run time")
        for escape in re.findall(r"(?m)^[ \t]*+(?:\\!|\.shell|\.system|system) (.*)", text):
            call.runs_script(escape)
        code = "\n".join(line for line in text.split("\n") if not re.fullmatch(_INSPECTS, line.strip()))
        suspect_sql(call, re.sub(r"(?m)^[ \t]*+--[^\n]*+|/\*[^*'!]{0,200}+\*/", " ", code))
        _judge_sql(call, code.removesuffix("\\G"))


def _judge_sql(call: Call, text: str) -> None:
    # Dialects disagree on these, so they could hide a statement in what looks like a string or a comment.
    if re.search(r"[\\#$\[`]|/\*|--\S|(?m:^[ \t]*+\.)", text):
        call.found(UNKNOWN, "runs statements that are not understood")
    for statement in re.sub(_NOT_CODE, lambda match: " " if match[0][0] in "-/" else " x", text).split(";"):
        if re.match(_CHANGES, statement):
            call.found(WRITE, "changes the database")
        elif not re.match(_QUERIES, statement) or re.search(
            _HIDDEN_CHANGES, re.sub(r"(?i)^\s*+show create", "", statement)
        ):
            call.found(UNKNOWN, "runs a statement that may change the database")
        elif not _PURE.issuperset(re.findall(r"(?<![\w.])([\w.]++)\s*+\(", statement.lower())):
            call.found(UNKNOWN, "calls a function that may have effects")


def migrations(call: Call, arguments: Arguments) -> None:
    if not _UNDOES_MIGRATIONS.isdisjoint(arguments.operands):
        call.found(DESTRUCTIVE, "undoes migrations, which drops what they made")


def mongo(call: Call, arguments: Arguments) -> None:
    if re.search(_MONGO_DESTROYS, joined([*arguments.all_of("--eval"), call.stdin.text or ""])):
        call.found(DESTRUCTIVE, "drops or deletes data")


def redis(call: Call, arguments: Arguments) -> None:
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
