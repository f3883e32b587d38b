"""Database clients and message brokers."""

from wardn.guards.shell.model import DESTRUCTIVE, READ, UNKNOWN, WRITE
from wardn.guards.shell.program import Program, Table
from wardn.guards.shell.programs import databases

_DROPS = Program(DESTRUCTIVE, "text", why="drops a database or its data")

TABLE: Table = {
    "psql pgcli": Program(
        READ,
        "text",
        flags="-A -t -q -X -x -w -W -1 -H -e --csv --no-align --tuples-only --quiet --no-psqlrc",
        values="-c --command -d --dbname -h --host -p --port -U --username -F -P",
        inputs="-f --file",
        outputs="-o --output -L --log-file",
        read="-l --list -V",
        closed=True,
        check=databases.sql_client,
    ),
    "mysql mariadb mycli": Program(
        READ,
        "text",
        flags="-N -B -s -t -v -E -r --batch --silent --table --vertical --skip-column-names",
        values="-e --execute -h --host -P --port -u --user -D --database -S --socket",
        attached="-p --password",
        closed=True,
        check=databases.sql_client,
    ),
    "sqlite3 sqlite duckdb": Program(
        READ,
        "text",
        single_dash=True,
        flags="-header -noheader -column -csv -json -line -list -table -box -markdown -readonly -batch -bail",
        values="-cmd -c -s -separator",
        closed=True,
        check=databases.embedded_sql,
    ),
    """sqlcmd sqlplus cqlsh clickhouse clickhouse-client cockroach snowsql snow trino presto hive beeline
    cypher-shell usql influx spark-sql""": Program(UNKNOWN, "text", check=databases.any_sql),
    "bq": Program(
        UNKNOWN,
        sub={
            "ls show head": Program(READ, "text"),
            "rm truncate": _DROPS,
            "query": Program(UNKNOWN, "text", check=databases.any_sql),
        },
    ),
    "mongo mongosh": Program(UNKNOWN, values="--eval", check=databases.mongo),
    "redis-cli valkey-cli keydb-cli": Program(
        READ,
        "text",
        flags="-c --raw --tls --scan --bigkeys --no-auth-warning",
        values="-h -p -a -n -u -s --user --pass --pattern",
        closed=True,
        check=databases.redis,
    ),
    "dropdb dropuser pg_dropcluster pg_resetwal": _DROPS,
    "createdb createuser mongodump mongoexport vacuumdb": Program(WRITE, "text"),
    "pg_isready": Program(READ, "text"),
    "pg_dump pg_dumpall": Program(READ, "text", values="-h -p -U -d -t -n -F", outputs="-f --file"),
    "mysqldump": Program(UNKNOWN, "text", outputs="-r --result-file"),
    "pg_restore": Program(
        WRITE, "paths", values="-d -h -p -U", destructive="-c --clean", why="drops what it is about to restore"
    ),
    "mongorestore mongoimport": Program(WRITE, "paths", destructive="--drop", why="drops what it is about to restore"),
    "mysqladmin": Program(
        UNKNOWN,
        values="-u -h -P --user --host",
        attached="-p --password",
        flags="-f --force",
        sub={"drop": _DROPS, "status ping version processlist": Program(READ, "text", most=0)},
    ),
    "etcdctl": Program(UNKNOWN, values="--endpoints", sub={"get": Program(READ, "text"), "del rm": _DROPS}),
    "rabbitmqctl": Program(UNKNOWN, sub={"reset force_reset": _DROPS}),
    "kafka-topics kafka-topics.sh kafka-consumer-groups kafka-consumer-groups.sh": Program(
        UNKNOWN, "text", destructive="--delete"
    ),
    "kafka-delete-records kafka-delete-records.sh": _DROPS,
}
