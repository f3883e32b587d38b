"""The tables and functions of the `wardn` schema, and the steps that create them."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import psycopg

_MIGRATING = 0x7761_7264_6E  # the advisory lock under which the schema changes

_RUNS = """
CREATE TABLE wardn.runs (
    id integer PRIMARY KEY,  -- random, so that the replicas of a run that was dropped write into no new one
    name text NOT NULL UNIQUE,
    started timestamptz NOT NULL DEFAULT now(),
    key_check text NOT NULL DEFAULT '',  -- tells whether a replica has the run's WARDN_DATABASE_KEY
    header bytea NOT NULL,  -- the first line of the next export
    first_slot bigint NOT NULL DEFAULT 0,  -- the slots before it were exported and pruned
    pins_version bigint NOT NULL DEFAULT 0,
    pins bytea
);
CREATE TABLE wardn.heads (  -- apart from runs, since every batch locks and rewrites its row
    run integer PRIMARY KEY REFERENCES wardn.runs ON DELETE CASCADE,
    position bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 10);
CREATE TABLE wardn.replicas (
    run integer NOT NULL REFERENCES wardn.runs ON DELETE CASCADE,
    number integer GENERATED ALWAYS AS IDENTITY,
    host text NOT NULL,  -- with a random part
    batch bigint NOT NULL DEFAULT 0,  -- how many it has appended
    seen timestamptz NOT NULL DEFAULT clock_timestamp(),
    gone boolean NOT NULL DEFAULT false,
    public_key bytea,  -- for messages from the other replicas
    PRIMARY KEY (run, number)
) WITH (fillfactor = 10);
CREATE TABLE wardn.events (  -- one row for each batch
    run integer NOT NULL,
    position bigint NOT NULL,
    replica integer NOT NULL,
    at double precision NOT NULL,  -- the database's clock, in seconds since the UTC epoch
    body bytea NOT NULL,
    PRIMARY KEY (run, position)
);
ALTER TABLE wardn.events ALTER body SET STORAGE EXTERNAL;  -- compressing it would hold the run's lock for longer
CREATE TABLE wardn.checkpoints (
    run integer PRIMARY KEY REFERENCES wardn.runs ON DELETE CASCADE,
    position bigint NOT NULL,
    state bytea NOT NULL
);
CREATE TABLE wardn.records (  -- what the events between two checkpoints wrote to the ledger
    run integer NOT NULL REFERENCES wardn.runs ON DELETE CASCADE,
    position bigint NOT NULL,
    last_slot bigint NOT NULL,
    lines bytea NOT NULL,
    saved timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (run, position)
);
CREATE TABLE wardn.secrets (
    run integer NOT NULL REFERENCES wardn.runs ON DELETE CASCADE,
    seq bigint NOT NULL,
    piece text NOT NULL,
    sealed bytea NOT NULL,
    kept timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (run, seq, piece)
);
CREATE INDEX ON wardn.secrets (run, kept);

CREATE FUNCTION wardn.check_replica(a_run integer, a_replica integer, a_host text) RETURNS boolean AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM wardn.replicas WHERE run = a_run AND number = a_replica AND host = a_host) THEN
        RAISE 'it no longer knows this replica; restart the replica';
    END IF;
    RETURN true;
END
$$ LANGUAGE plpgsql STABLE;

-- Each of these is called as one statement, so no replica holds the run's lock between two messages.

CREATE FUNCTION wardn.add_events(a_run integer, a_replica integer, a_body bytea,
                                 OUT added bigint, OUT added_at double precision) AS $$
BEGIN  -- unlike a function in SQL, it keeps its plans
    UPDATE wardn.heads SET position = position + 1 WHERE run = a_run
    RETURNING position, date_part('epoch', clock_timestamp()) INTO added, added_at;
    INSERT INTO wardn.events VALUES (a_run, added, a_replica, added_at, a_body);
END
$$ LANGUAGE plpgsql;

-- Renews the replica's lease, and appends its batch unless an earlier try has. Returns nulls if it appends nothing.
CREATE FUNCTION wardn.append(a_run integer, a_replica integer, a_host text, a_batch bigint, a_body bytea,
                             OUT added bigint, OUT added_at double precision) AS $$
BEGIN
    UPDATE wardn.replicas SET batch = a_batch, seen = clock_timestamp(), gone = false
    WHERE run = a_run AND number = a_replica AND host = a_host AND batch < a_batch;
    IF FOUND THEN
        SELECT * INTO added, added_at FROM wardn.add_events(a_run, a_replica, a_body);
    ELSE
        PERFORM wardn.check_replica(a_run, a_replica, a_host);
    END IF;
END
$$ LANGUAGE plpgsql;

-- Appends the event `a_left` in the name of one replica whose lease has run out, if there is one.
CREATE FUNCTION wardn.end_lease(a_run integer, a_seconds double precision, a_left bytea) RETURNS integer AS $$
DECLARE
    late integer;
BEGIN
    SELECT number INTO late FROM wardn.replicas
    WHERE run = a_run AND NOT gone AND seen < clock_timestamp() - a_seconds * interval '1 second'
    LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        UPDATE wardn.replicas SET gone = true WHERE run = a_run AND number = late;
        PERFORM wardn.add_events(a_run, late, a_left);
    END IF;
    RETURN late;
END
$$ LANGUAGE plpgsql;
"""

_DOORS = """
CREATE TABLE wardn.key_values (  -- tokens
    space text NOT NULL,
    key text NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (space, key)
);
CREATE TABLE wardn.last_key_removal AS SELECT 0::bigint AS transaction;  -- replicas poll this, and not the keys
CREATE FUNCTION wardn.note_key_removal() RETURNS trigger AS $$
BEGIN
    UPDATE wardn.last_key_removal SET transaction = txid_current();
    RETURN NULL;
END
$$ LANGUAGE plpgsql;
CREATE TRIGGER removal BEFORE DELETE OR TRUNCATE OR UPDATE OF space, key ON wardn.key_values
    EXECUTE FUNCTION wardn.note_key_removal();
CREATE TABLE wardn.sessions (
    key bytea PRIMARY KEY,
    owner bytea NOT NULL,
    run integer NOT NULL REFERENCES wardn.runs ON DELETE CASCADE,
    used timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON wardn.sessions (owner, used);
CREATE TABLE wardn.session_setup (
    key bytea NOT NULL REFERENCES wardn.sessions ON DELETE CASCADE,
    name text NOT NULL,
    request bytea NOT NULL,
    PRIMARY KEY (key, name)
);
CREATE TABLE wardn.hosted_calls (  -- those that a hook allowed
    run integer NOT NULL REFERENCES wardn.runs ON DELETE CASCADE,
    seq bigint NOT NULL,
    tool text NOT NULL,  -- a digest of the agent, its session and the tool
    call bytea NOT NULL,
    reveal boolean NOT NULL,
    replica integer NOT NULL,
    report bigint NOT NULL DEFAULT 0,  -- a random number once its result has come, by which a retry finds it again
    at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (run, seq)
);
CREATE INDEX ON wardn.hosted_calls (tool);
CREATE INDEX ON wardn.hosted_calls (at);
CREATE TABLE wardn.revert_steps (  -- the lines of the run's revert ledger
    run integer NOT NULL REFERENCES wardn.runs ON DELETE CASCADE,
    number bigint NOT NULL,
    line bytea NOT NULL,
    PRIMARY KEY (run, number)
);

-- These three are as in `wardn.review.database`.
CREATE TABLE wardn.escalations (
    n bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, job text, digest text, policy text, at double precision,
    times integer DEFAULT 1, state text DEFAULT 'escalated', reviewer text DEFAULT '', reason text DEFAULT '',
    brief bytea, whole bytea
);
CREATE INDEX ON wardn.escalations (job, digest);
CREATE INDEX ON wardn.escalations (state);
CREATE TABLE wardn.decisions (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, job text, at double precision, entry bytea
);
CREATE TABLE wardn.proofs (n bigint PRIMARY KEY REFERENCES wardn.escalations ON DELETE CASCADE, proved boolean);
"""

# Step N takes the schema from version N - 1 to N. A step that has been released is never changed.
# A new kind of event, or a change in how events are folded, needs a step too: it keeps older replicas out.
STEPS = [_RUNS + _DOORS]


def prepare(connection: "psycopg.Connection[Any]", *, create: bool) -> str:
    """Create the schema or bring it up to date. Returns why it cannot be used, if it cannot."""
    if (version := _version(connection)) == len(STEPS):
        return ""
    if version < len(STEPS) and not create:
        return "its schema wardn is gone; restore that, or restart the replica to begin a new run"
    with connection.transaction():
        connection.execute("SET LOCAL lock_timeout = 0")
        connection.execute("SELECT pg_advisory_xact_lock(%s)", [_MIGRATING])
        if (version := _version(connection)) > len(STEPS):
            return f"its schema has version {version}, and this wardn knows only {len(STEPS)}; upgrade wardn"
        if not version:
            if connection.execute("SELECT FROM pg_namespace WHERE nspname = 'wardn'").fetchone() is None:
                connection.execute("CREATE SCHEMA wardn")  # IF NOT EXISTS would need the right to create one
            connection.execute("CREATE TABLE wardn.version AS SELECT 0 AS version")
        for step in STEPS[version:]:
            connection.execute(step.encode())
        connection.execute("UPDATE wardn.version SET version = %s", [len(STEPS)])
    return ""


def _version(connection: "psycopg.Connection[Any]") -> int:
    table = "SELECT FROM pg_tables WHERE schemaname = 'wardn' AND tablename = 'version'"
    if connection.execute(table).fetchone() is None:
        return 0
    return int(connection.execute("SELECT max(version) FROM wardn.version").fetchall()[0][0] or 0)
