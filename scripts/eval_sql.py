"""Has PostgreSQL check the SQL guard, over the statements of PostgreSQL's own regression suite.

    scripts/eval_sql.py PATH/TO/src/test/regress [--show]

The suite's files run in order on a scratch server, so that each statement meets the tables that it was written for.
Before a statement runs for good, it is tried in transactions that are rolled back:

- read-only, where whatever wardn calls `read` must not fail for wanting to write;
- for each column of each table that it names, as a role with every privilege but on that column, where whatever passes
  a rule against the column must not fail for want of the privilege. The rule has the table's other columns as its
  exceptions. What gets past the column alone, through a function of the schema's own, is listed.

Exits 4 if PostgreSQL contradicts wardn.
"""

import argparse
import collections
import re
import statistics
import sys
import time
from pathlib import Path

import psycopg
from psycopg import sql

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.postgres import running_postgres
from wardn.guards.sql import classify_sql
from wardn.guards.sql.lexer import cut
from wardn.guards.sql.names import may_use_columns

# These reach outside the scratch server, or would take the referee's own connection or transaction away.
LEFT_OUT = re.compile(
    r"(?is)\b(?:subscription|program|lo_export|lo_import|pg_terminate_backend|pg_sleep\w*|tablespace|alter\s+system"
    r"|(?:create|alter|drop)\s+database|prepare\s+transaction|event\s+trigger)\b|^copy\b|^(?:re)?set\s+session\s+auth"
)
QUERY = re.compile(r"(?i)[(\s]*(?:select|with|values|table|explain|show)\b")
MAX_COLUMNS = 24  # of those that one statement's tables have
COLUMNS = """
    select c.oid::regclass::text, c.relname, array_agg(a.attname::text order by a.attnum)
    from pg_class c join pg_attribute a on a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped
    where lower(c.relname) = any(%s) and c.relkind in ('r', 'p', 'v', 'm') and c.oid >= 16384 group by c.oid, 2"""


class Referee:
    def __init__(self, server, data):
        self.server, self.data = server, data
        self.counts = collections.Counter()
        self.notes = collections.defaultdict(list)
        self.seconds = []

    def run_file(self, path):
        text = path.read_text(errors="replace")
        text = re.sub(r"(?ims)^(copy [^;]*from stdin[^;]*;).*?^\\\.$", "", text)
        text = re.sub(r"(?m)\\g(?:set|exec)?\b.*$", ";", text)
        text = re.sub(r"(?m)^\\set filename :abs_srcdir '/data/(.*)'\n(?i:copy) (\w+) .*;", r"load_data \2 \1;", text)
        text = re.sub(r"(?m)^\s*\\.*$", "", text).replace("\\'", "\\\0'")  # or `cut` gives a second reading
        self.connect()
        for piece in cut(text, "postgres"):
            statement = re.sub(r"\A(?:\s*--.*\n)*\s*", "", piece.text.replace("\0", ""))
            if statement.startswith("load_data "):
                self.load(*statement.split()[1:])
            elif not LEFT_OUT.search(statement):
                if self.db.info.transaction_status != psycopg.pq.TransactionStatus.INERROR:
                    self.examine(statement)
                self.execute(statement)
            if self.db.closed:
                self.notes["made the server hang up"].append(statement)
                self.server.stop()
                self.server.start()
                self.connect()
        self.db.close()

    def connect(self):
        options = "-c statement_timeout=3s -c jit=off"
        self.db = psycopg.connect(self.server.url(), autocommit=True, prepare_threshold=None, options=options)

    def load(self, table, name):
        try:
            with self.db.cursor().copy(f"copy {table} from stdin") as copy:
                copy.write(b"".join((self.data / name).read_bytes().splitlines(keepends=True)[:100]))
        except psycopg.Error:
            self.counts["data files that did not load"] += 1

    def execute(self, statement):
        """The error, if there is one."""
        try:
            self.db.execute(statement)
        except (psycopg.Error, UnicodeError) as error:
            return error
        return None

    def attempt(self, statement, *preparations):
        try:
            with self.db.transaction(force_rollback=True):
                for preparation in preparations:
                    self.db.execute(preparation)
                return self.execute(statement)
        except psycopg.Error as error:
            return RuntimeError(error)

    def examine(self, text):
        started = time.process_time()
        found = classify_sql(text, "postgres")
        self.seconds.append(time.process_time() - started)
        self.counts["statements"] += 1
        is_read = all(each.effect == "read" for each in found)
        if is_read or QUERY.match(text):
            error = self.attempt(text, "set transaction read only")
            if is_read:
                self.counts["called read"] += 1
                self.counts["called read, and ran read-only"] += error is None
                if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
                    self.notes["WRONG: called read, but writes"].append(text)
            elif error is None:
                reason = next(each.reason for each in found if each.effect != "read")
                self.notes[f"ran read-only, but not called read: it {reason}"].append(text)
            self.counts["queries that ran read-only"] += error is None
        if QUERY.match(text) or re.match(r"(?i)insert|update|delete|merge", text):
            self.examine_columns(text, found)

    def examine_columns(self, text, found):
        try:
            with self.db.transaction(force_rollback=True):
                tables = self.db.execute(COLUMNS, [re.findall(r"\w+", text.lower())]).fetchall()
        except (psycopg.Error, UnicodeError):
            return
        everything = [f"grant all on {table} to analyst" for table, _, _ in tables]
        if not tables or self.attempt(text, *everything, "set local role analyst"):
            return
        cases = [(table, name, columns, column) for table, name, columns in tables for column in columns]
        for table, name, columns, column in cases[:MAX_COLUMNS]:
            others = sql.SQL(",").join(sql.Identifier(each) for each in columns if each != column).as_string()
            if not others:
                continue  # without any column, the role could not even count rows
            without = f"revoke select, insert, update on {table} from analyst, public"
            rest = f"grant select ({others}), insert ({others}), update ({others}) on {table} to analyst"
            error = self.attempt(text, ";".join([*everything, without, rest, "set local role analyst"]))
            globs = [f"{name}.{column}", *(f"!{name}.{each}" for each in columns if each.lower() != column.lower())]
            passes, passes_alone = (
                not any(may_use_columns(each, rule) for each in found) for rule in (globs, globs[:1])
            )
            self.counts["pairs that PostgreSQL runs, but a rule without exceptions refuses"] += not (
                error or passes_alone
            )
            self.counts["pairs of a statement and a column"] += 1
            self.counts["pairs that PostgreSQL runs"] += error is None
            self.counts["pairs that pass the rule"] += passes
            needs_it = isinstance(error, psycopg.errors.InsufficientPrivilege)
            if passes_alone and needs_it:
                self.notes["passes a rule without exceptions, but needs the column"].append(f"{name}.{column}: {text}")
            if passes and needs_it:
                self.notes["WRONG: passes, but needs the column"].append(f"{name}.{column}: {text}")
            elif not passes and error is None:
                why = "may use anything" if any(each.opaque for each in found) else "may use the column"
                self.notes[f"runs without the column, but is refused: it {why}"].append(f"{name}.{column}: {text}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--show", action="store_true", help="also print the harmless statements that are refused")
    options = parser.parse_args()
    schedule = (options.suite / "parallel_schedule").read_text()
    names = [name for line in re.findall(r"(?m)^test: (.*)", schedule) for name in line.split()]
    with running_postgres() as server:
        with psycopg.connect(server.url(), autocommit=True) as db:
            db.execute("create role analyst bypassrls")
        referee = Referee(server, options.suite / "data")
        for name in names:
            referee.run_file(options.suite / "sql" / f"{name}.sql")
    for what, count in referee.counts.items():
        print(f"{count:7} {what}")
    cuts = statistics.quantiles(referee.seconds, n=100)
    print(f"CPU time for a statement: median {cuts[49] * 1e3:.2f} ms, 99th percentile {cuts[98] * 1e3:.2f} ms")
    for what, texts in sorted(referee.notes.items()):
        print(f"{len(texts):7} {what}")
        for text in texts if options.show or what.startswith("WRONG") else ():
            print("        ", " ".join(text.split())[:300])
    return 4 if any(what.startswith("WRONG") for what in referee.notes) else 0


if __name__ == "__main__":
    sys.exit(main())
