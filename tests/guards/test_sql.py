"""The SQL guard. PostgreSQL and SQLite themselves say whether it is right."""

import contextlib
import random
import sqlite3

import psycopg
import pytest

from tests.support.postgres import running_postgres
from wardn.guards.shell import classify_command
from wardn.guards.sql import MAX_TOKENS, classify_sql, vocabulary
from wardn.guards.sql.names import may_use_columns, uses_only_columns

TABLES = """create table users (id int primary key, name text, ssn text); create table orders (id int, total int);
    insert into users values (1, 'ann', '078-05-1120'); insert into orders values (1, 5);"""

HARMLESS = [
    "select id, name from users where name like 'a%' order by 1 limit 5",
    "select count(*) from users",
    "select * from orders",
    "select o.*, u.name from orders o join users u on u.id = o.id",
    "select name as ssn from users order by ssn",
    "select 'ssn; drop table users' from users -- ssn",
    "with big as (select * from orders where total > 1) select name from users join big using (id)",
    "with users as (select 1 as ssn) select ssn from users",
    "select * from (select id, name from users) u",
    "select name, sum(total) over (partition by name order by total) from users, orders",
    "select name from users where exists (select 1 from orders where orders.id = users.id)",
    "select coalesce(max(length(name)), 0), cast(min(id) as text) from users;",
    "select name from users union all select 'x' from orders",
]
SHOW_SSN = [
    "select ssn from users",
    "select * from users",
    'select "ssn" from USERS',
    "select u.* from users u",
    "select id from users where ssn like '0%'",
    "select id from users order by ssn",
    "select id from users group by id, ssn",
    "select (select ssn from orders) from users",
    "select total from orders, users where ssn > ''",
    "select x from (select ssn x from users) t",
    "with u as (select * from users) select id from u",
    "select id from users natural join (select '078-05-1120' as ssn) t",
    "select id from users join (select '078-05-1120' as ssn) t using (ssn)",
    "select count(id) filter (where ssn > '') from users",
    "select rank() over (order by ssn) from users",
    "select 1 /* a */ , ssn --\n from users",
    "select name from users orders where exists (select 1 from users orders where orders.ssn > '')",
    "update users set name = ssn where id = 1",
    "update users set name = 'x' where id = 1 returning *",
    "delete from users where id = 2 returning ssn",
    "insert into orders select id, length(ssn) from users",
]
SHOW_SSN_IN_POSTGRES = [
    "table users",
    "select x from (table users) x",
    "select users from users",
    "select u::text from public.users u",
    "select to_jsonb(u) from users u",
    "select u.to_json from users u",
    "select u.name_tag from users u",
    "select public.users.name_tag from users",
    "select (select u.name_tag from orders) from users u",
    "update users set name = 'x' where id = 1 returning users.name_tag",
    "select id from users order by ssn using <",
    "select make_interval(days := length(ssn)) from users",
    'select ssn::"char" from users',
    "explain update users set name = ssn",
    "select (u).ssn from users u",
    "select c from users u(a, b, c)",
    "select j.ssn from (users cross join orders) j",
    "with users as (select * from users) select ssn from users",
    'with "Users" as (select 1 as ssn) select ssn from Users',
    "with a as (select ssn from users), users as (select 1) select * from a",
    'select U&"\\0073sn" from users',
    "select query_to_xml('select ssn from users', true, true, '')",
    "select table_to_xml('users', true, true, '')",
    "select upper(ssn::json ->> 'a') from users",
    "select date_trunc(ssn, now()) from users",
    "select now() at time zone ssn from users",
    "select @ length(ssn) from users",
    "select distinct on (ssn) id from users",
    "select x from users, lateral (select ssn as x) t",
    "select x from users, unnest(array[ssn]) x",
    "select 1 /* /* */ ' */, ssn from users -- '",
    "select 1 -- \r, ssn from users",
    "select $a$ $$ $a$, ssn from users -- $$",
    "select e'\\'', ssn from users -- '",
    "select e''\n'\\'', ssn from users -- '",
    "select '\\', ssn from users -- '",
    "select 4 +/* ' */ 1, ssn from users -- '",
    "select ctid from users",
    "explain analyze select ssn from users",
    "insert into users (id) values (1) on conflict (id) do update set name = users.ssn",
    "merge into orders using users on ssn > '' when matched then do nothing",
]
SHOW_SSN_IN_SQLITE = [
    "select [ssn] from `users`",
    "select users.'ssn' from 'users'",
    "select 'users'.ssn from users",
    "select 1 /* /* */, ssn from users -- */",
    "select (1, 'ann', 'x') in users",
    "select 1 -- \r '\n, ssn from users -- '",
]


def effect(text, dialect="postgres"):
    return [each.effect for each in classify_sql(text, dialect)]


def refused(text, dialect="postgres"):
    return any(may_use_columns(each, ["users.ssn", "!users.id", "!users.name"]) for each in classify_sql(text, dialect))


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as server, psycopg.connect(server.url(), autocommit=True, prepare_threshold=None) as db:
        db.execute(TABLES + "create sequence s; create role analyst; grant all on orders to analyst")
        db.execute("grant create on schema public to analyst")  # so that only a column's privilege can be lacking
        db.execute("create function name_tag(users) returns text language sql as 'select $1.name || $1.ssn'")
        db.execute("grant select (id, name), update (id, name), insert (id, name), delete on users to analyst")
        yield db


def error_of(db, setting, text):
    try:
        with db.transaction(force_rollback=True):
            db.execute(setting)
            db.execute(text)
    except psycopg.Error as error:
        return type(error)
    return None


def sqlite_reads_ssn(text):
    read = []
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.executescript(TABLES)
        db.set_authorizer(lambda *asked: read.append(asked[1:3]) or sqlite3.SQLITE_OK)
        db.execute(text)
    return ("users", "ssn") in read


@pytest.mark.parametrize("text", HARMLESS)
def test_harmless_queries_are_reads_that_pass_a_rule_on_a_column(text, postgres):
    assert error_of(postgres, "set transaction read only; set local role analyst", text) is None
    for dialect in ("postgres", "mysql", "sqlite"):
        assert effect(text, dialect) == ["read"]
        assert not refused(text, dialect)


@pytest.mark.parametrize(
    "text",
    [
        "explain (costs off) update users set name = 'x'",
        "explain delete from orders",
        "select name from users u tablesample system (10), orders tablesample bernoulli (0.5)",
        "select make_interval(days := id) from users order by id using >, name using < nulls last",
        "select name::\"char\", 'users'::pg_catalog.regclass, to_regrole(name) from users",
        "select u.name from (select name from users) u",
    ],
)
def test_harmless_queries_that_only_postgres_has(text, postgres):
    assert error_of(postgres, "set transaction read only; set local role analyst", text) is None
    assert effect(text) == ["read"] and not refused(text)


def test_a_rule_without_exceptions_lets_a_join_name_its_columns():
    [join, row] = classify_sql("select u.name from users u, orders o; select u.to_json from users u", "postgres")
    assert not may_use_columns(join, ["users.ssn"]) and may_use_columns(row, ["users.ssn"])


@pytest.mark.parametrize("text", SHOW_SSN + SHOW_SSN_IN_POSTGRES)
def test_what_needs_the_column_in_postgres_is_refused(text, postgres):
    assert error_of(postgres, "set local role analyst", text) is psycopg.errors.InsufficientPrivilege
    assert refused(text)
    assert not any(uses_only_columns(each, ["id", "na*", "orders.*"]) for each in classify_sql(text, "postgres")[:1])


@pytest.mark.parametrize("text", SHOW_SSN_IN_SQLITE)
def test_what_reads_the_column_in_sqlite_is_refused(text):
    assert sqlite_reads_ssn(text)
    assert refused(text, "sqlite")


@pytest.mark.parametrize(
    "text",
    [
        *SHOW_SSN,
        "select 1 /*!, ssn */ from users",
        "select 1 --1, ssn from users",
        "select 1 # '\n, ssn from users -- '",
        "select '\\'', ssn from users -- '",
        "select '\\', ssn from users -- '",
        "select binary ssn from users",
        "select sql_no_cache ssn from users",
    ],
)
def test_what_could_read_the_column_in_mysql_is_refused(text):
    assert refused(text, "mysql")


@pytest.mark.parametrize(
    "text",
    [
        "select nextval('s')",
        "select pg_catalog.\"nextval\"('s')",
        "select ('s'::regclass).nextval",
        "select g.nextval from unnest(array['s'::regclass]) g",
        "select * from nextval('s')",
        "select 1 order by nextval('s')",
        "select * into copy from users",
        "select * from users for update",
        "select * from (select * from users for key share) t",
        "with gone as (delete from orders returning *) select * from gone",
        "explain analyze insert into orders values (2, 2)",
        "explain (analyze) update orders set total = 1 where id = 1",
        "select 1; create table t ()",
    ],
)
def test_what_a_read_only_transaction_stops_is_no_read(text, postgres):
    assert error_of(postgres, "set transaction read only", text) is psycopg.errors.ReadOnlySqlTransaction
    assert set(effect(text)) != {"read"}


def test_the_known_functions_agree_with_the_catalog(postgres):
    built_in = "select proname::text from pg_proc where pronamespace = 'pg_catalog'::regnamespace and "
    volatile = {name for (name,) in postgres.execute(built_in + "provolatile = 'v'")}
    only_vary = {"random", "clock_timestamp", "timeofday", "gen_random_uuid", "pg_blocking_pids", "pg_is_in_recovery"}
    known = vocabulary.FUNCTIONS | vocabulary.BEFORE_PARENTHESIS
    assert {name for name in volatile & known if not name.endswith("_size")} <= only_vary
    takes_any = "pronargs - pronargdefaults = 1 and proargtypes[0]::regtype::text ~ 'any|record'"
    for (name,) in postgres.execute(built_in + takes_any).fetchall():
        if error_of(postgres, "select 1", f'select u."{name}" from users u') is None:
            assert name in vocabulary.WHOLE_ROW


def test_shuffled_statements_never_get_past_the_databases(postgres):
    rng = random.Random(15)
    words = [text.split(" ") for text in HARMLESS + SHOW_SSN + SHOW_SSN_IN_POSTGRES + SHOW_SSN_IN_SQLITE]
    spare = [word for each in words for word in each] + ["'", '"', "--", "/*", "*/", "\n", "$$", "\\", "(", ")", "."]
    passed = 0
    for _ in range(4000):
        text = list(rng.choice(words))
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(text))
            text[at : at + rng.randint(0, 1)] = [rng.choice(spare)]
        text = " ".join(text)
        if not refused(text):
            error = error_of(postgres, "set local role analyst", text)
            assert error is not psycopg.errors.InsufficientPrivilege, text
            passed += error is None
        if set(effect(text)) == {"read"}:
            assert error_of(postgres, "set transaction read only", text) is not psycopg.errors.ReadOnlySqlTransaction
        if not refused(text, "sqlite"):
            with contextlib.suppress(sqlite3.Error):
                assert not sqlite_reads_ssn(text), text
    assert passed > 50


@pytest.mark.parametrize(
    ("text", "effects"),
    [
        ("begin; update t set a = 1 where b; commit", ["write"] * 3),
        ("update t set a = (select 1 from u where b)", ["destructive"]),
        ("insert into t values (1) on conflict (a) do update set b = 2", ["write"]),
        ("merge into t using s on true when matched then delete", ["destructive"]),
        ("alter table t drop a; alter table t alter a drop not null", ["destructive", "write"]),
        ("drop owned by x; truncate t; delete from t where a", ["destructive"] * 3),
        ("create table t (a int references u (id) on delete cascade)", ["write"]),
        ("show all; explain select 1; explain delete from t; explain drop table t", ["read"] * 3 + ["unknown"]),
        ("set role x; call p(); do $$ begin end $$; copy t from stdin", ["unknown"] * 4),
        ("select mine(); select app.lower('a'); select 1::mine; select 1 <<< 2", ["unknown"] * 4),
        ("select 'open", ["unknown"]),
        ("select 1 \0", ["unknown"]),
        ("select '\ud800'", ["read"]),
        ("\ufeffselect 1;\r\n-- done\r\n", ["read"]),
        ("", ["read"]),
    ],
)
def test_effects(text, effects):
    assert effect(text) == effects


@pytest.mark.parametrize(
    "text",
    [
        "select " + "(" * 5000 + "1" + ")" * 5000,
        "select " + "not " * 5000 + "true",
        "select " + "1," * MAX_TOKENS + "1",
        "select 1 from t" + " join t" * 300,
        "select " + "struct(union(" * 10 + "a" + "))" * 10,
        "select '" + "x" * 2_000_000 + "'",
    ],
    ids=range(6),
)
def test_past_the_limits_a_statement_may_use_anything(text):
    assert [(each.effect, each.opaque) for each in classify_sql(text, "postgres")] == [("unknown", True)]


@pytest.mark.parametrize(
    ("text", "globs", "allowed"),
    [
        ("select total from public.orders", ["orders.*"], True),
        ("select total from orders", ["public.orders.*"], True),
        ("select total from other.orders", ["orders.*"], False),
        ("select total from orders.secrets", ["orders.*"], False),
        ("select o.total from orders o, users", ["orders.*"], False),
        ("select count(*) from users", ["users.id"], True),
        ("select * from users", ["users.?"], False),
        ("select 1", ["*"], False),
        ("select name from users", ["users.*", "!users.ssn"], True),
        ("select name, ssn from users", ["users.*", "!users.ssn"], False),
        ("select u.name from users u", ["users.*", "!users.ssn"], True),
        ("select u.to_json from users u", ["users.*", "!users.ssn"], False),
        ("select u.name from users u", ["users.name"], True),
        ("drop table orders cascade", ["orders.*"], False),
    ],
)
def test_an_allow_rule_needs_every_table_and_column(text, globs, allowed):
    assert uses_only_columns(classify_sql(text, "postgres")[0], globs) is allowed


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("""psql -c "select data->>'a', tags[1] from t where b ~ '\\d#'" """, "read"),
        ("mysql -e 'select `a` from t # fine'", "read"),
        ("mysql -e 'select 1 /*! ; drop table t */'", "destructive"),
        ("sqlite3 a.db <<E\nselect 1\n/\nvacuum\nE", "unknown"),
    ],
)
def test_the_shell_guard_reads_each_client_in_its_dialect(command, expected):
    assert classify_command(command).effect == expected
