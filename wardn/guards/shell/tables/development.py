"""Interpreters, package managers and build tools. Whatever runs a project's own code is unknown."""

from wardn.guards.shell.model import DESTRUCTIVE, READ, UNKNOWN, WRITE
from wardn.guards.shell.program import Program, Table
from wardn.guards.shell.programs import databases, interpreters, make, packages

_TEXT = Program(READ, "text")
_INSTALLS = Program(WRITE, "text")
_RUNS = Program(
    UNKNOWN,
    "command",
    flags="-y --yes -q --quiet --frozen --locked --no-sync",
    values="-p --package --with --python -n --name --project --extra",
    inputs="--env-file",
    local=True,
)
_TASKS = Program(UNKNOWN, check=interpreters.task_runner)
_WITHDRAWS = Program(DESTRUCTIVE, "text", dry="--dry-run", why="withdraws a published package")
_PIP = Program(
    UNKNOWN,
    flags="-q -v --quiet --no-cache-dir --disable-pip-version-check",
    read="-V",
    outputs="--log --log-file --local-log",
    unknown="--python",
    sub={
        "list show freeze check inspect help tree index": _TEXT,
        "install uninstall download wheel sync compile cache": Program(
            WRITE, "text", inputs="-r --requirement -e -c", outputs="-t --target -o"
        ),
        "config": Program(WRITE, sub={"list get": _TEXT}),
    },
)
_DATABASE_RESETS = Program(DESTRUCTIVE, "text", why="drops or empties a database")

TABLE: Table = {
    "python pypy py": Program(
        UNKNOWN,
        "text",
        values="-c -m -W -X",
        read="-V",
        closed=True,
        in_order=True,
        respell=interpreters.python_arguments,
        check=interpreters.interpreter,
    ),
    "node nodejs tsx ts-node": Program(
        UNKNOWN,
        "text",
        values="-e --eval -p --print -r --require --import",
        inputs="--env-file --env-file-if-exists",
        version="-v -h",
        follow=packages.node,
        in_order=True,
        check=interpreters.interpreter,
    ),
    "perl": Program(
        UNKNOWN,
        "text",
        values="-e -E",
        attached="-i -I -M -m -F",
        version="-v -V",
        in_order=True,
        check=interpreters.interpreter,
    ),
    "ruby lua luajit Rscript julia osascript": Program(
        UNKNOWN,
        "text",
        values="-e -r -I",
        attached="-i -F",
        version="-v",
        in_order=True,
        check=interpreters.interpreter,
    ),
    "php": Program(UNKNOWN, "text", values="-r -d", version="-v -m -i", in_order=True, check=interpreters.interpreter),
    "deno": Program(UNKNOWN, sub={"eval": Program(UNKNOWN, "text", check=interpreters.evaluates_operands)}),
    "npm pnpm": Program(
        UNKNOWN,
        flags="-g --global -s --silent -r --recursive --json --workspaces",
        values="-w --workspace --filter -F",
        inputs="--prefix -C --dir",
        follow=packages.manager,
        read="-v",
        sub={
            """ls list ll la view info show outdated why explain search root prefix whoami ping help query
            licenses""": Program(READ, "text", outputs="--logs-dir --cache"),
            "audit": Program(READ, "text", most=0, write="--fix"),
            "version": Program(READ, "text", most=0),
            "config pkg": Program(WRITE, sub={"get list ls": _TEXT}),
            """install i ci add update up upgrade uninstall remove rm un prune dedupe link unlink pack publish
            cache store rebuild""": _INSTALLS,
            "run run-script": Program(READ, "text", check=packages.run_script),
            "test t start": _TASKS,
            "exec x dlx": _RUNS,
            "unpublish": _WITHDRAWS,
        },
    ),
    "yarn bun": Program(
        UNKNOWN,
        inputs="--cwd",
        follow=packages.manager,
        values="-e --eval",
        read="-v",
        check=interpreters.evaluates_options,
        sub={
            "list info why outdated": _TEXT,
            "install add remove upgrade up update link unlink cache publish": _INSTALLS,
            "run test": _TASKS,
            "dlx exec x": _RUNS,
        },
    ),
    "npx pnpx bunx uvx": _RUNS,
    "pip": _PIP,
    "uv": Program(
        UNKNOWN,
        flags="-q --quiet",
        read="-V",
        sub={
            "pip": _PIP,
            "run": _RUNS,
            "add remove sync lock venv init build publish export tree cache": _INSTALLS,
            "python tool": Program(UNKNOWN, sub={"list find dir": _TEXT, "install uninstall": _INSTALLS, "run": _RUNS}),
        },
    ),
    "poetry pipenv pdm hatch pipx rye pixi": Program(
        UNKNOWN,
        sub={
            "show list graph": _TEXT,
            "install add remove uninstall update lock sync build cache": _INSTALLS,
            "run": _RUNS,
        },
    ),
    "conda mamba micromamba": Program(
        UNKNOWN,
        sub={
            "list info search": _TEXT,
            "install create update clean activate deactivate": _INSTALLS,
            "remove uninstall": Program(WRITE, "text", destructive="--all", why="deletes an environment"),
            "env": Program(
                WRITE, sub={"list": _TEXT, "remove": Program(DESTRUCTIVE, "text", why="deletes an environment")}
            ),
            "run": _RUNS,
        },
    ),
    "pyenv rbenv asdf": Program(UNKNOWN, sub={"versions version list current which": _TEXT, "exec": _RUNS}),
    # Their `exec` takes a version or a folder first, so the command is looked for as in an unfamiliar wrapper.
    "nvm fnm mise direnv": Program(UNKNOWN, sub={"version list ls current which": _TEXT}),
    "rustup": Program(UNKNOWN, sub={"show which": _TEXT}),
    "cargo": Program(
        UNKNOWN,
        read="-V --list",
        unknown="--config -Z",
        sub={
            "version search locate-project": _TEXT,
            # These write Cargo.lock if it is missing or stale.
            "tree metadata": Program(WRITE, "text", read="--locked --frozen --no-deps"),
            """build b check c clippy doc fmt fix add remove rm update install uninstall clean new init fetch
            publish""": _INSTALLS,
            "test t run r bench": UNKNOWN,
            "yank": _WITHDRAWS,
        },
    ),
    "go": Program(
        UNKNOWN,
        single_dash=True,
        unknown="-toolexec -exec -vettool",
        sub={
            "version doc help": _TEXT,
            "list": Program(READ, "text", flags="-m -e", values="-f", write="-mod -export -compiled"),
            "env": Program(READ, "text", write="-w -u"),
            "mod": Program(WRITE, sub={"graph why verify": _TEXT}),
            "build install get fmt vet clean work": Program(WRITE, "text", outputs="-o"),
            "test run generate": UNKNOWN,
        },
    ),
    "gem": Program(
        UNKNOWN,
        read="-v",
        sub={
            "list search info which contents env": _TEXT,
            "install uninstall update cleanup": _INSTALLS,
            "yank": _WITHDRAWS,
        },
    ),
    "bundle bundler": Program(UNKNOWN, sub={"install update add remove clean": _INSTALLS, "exec": _RUNS}),
    "composer": Program(UNKNOWN, sub={"show why outdated licenses": _TEXT, "install update require remove": _INSTALLS}),
    "dotnet": Program(
        UNKNOWN,
        read="--info --list-sdks --list-runtimes",
        sub={
            "build restore clean add remove publish": _INSTALLS,
            "new": Program(WRITE, "text", destructive="--force", why="overwrites the files that are there"),
            "nuget": Program(UNKNOWN, sub={"delete": _WITHDRAWS}),
            "test run": UNKNOWN,
        },
    ),
    "java javac": Program(UNKNOWN, single_dash=True, read="-version", closed=True, in_order=True, most=0),
    "make gmake": Program(UNKNOWN, version="-v", values=make.TAKES_VALUE, inputs=make.FILES, check=make.make),
    "mvn gradle": Program(UNKNOWN, version="-v", check=interpreters.task_runner),
    "just task rake invoke mvnw gradlew ant sbt mix ninja bazel nx": _TASKS,
    "turbo lerna npm-run-all run-s run-p concurrently": Program(
        UNKNOWN, "text", follow=packages.run_all, check=interpreters.task_runner
    ),
    """pytest tox nox jest vitest mocha playwright cypress rspec phpunit ctest cmake meson mypy pyright pylint
    eslint vite webpack next swift coverage pre-commit hyperfine gdb jupyter ipython""": UNKNOWN,
    "gcc g++ cc c++ clang clang++ as ld": Program(
        WRITE, "paths", outputs="-o", unknown="-wrapper", version="-v -dumpversion"
    ),
    "prettier black isort ruff rustfmt clang-format autopep8 venv virtualenv": WRITE,
    "gofmt goimports shfmt": Program(READ, single_dash=True, flags="-l -d -s -e", write="-w -write", closed=True),
    "shellcheck yamllint pyflakes pycodestyle": READ,
    "rustc": Program(UNKNOWN, version="-V -vV"),
    "tsc": Program(UNKNOWN, version="-v"),
    "pkg-config": _TEXT,
    "django-admin": Program(
        UNKNOWN,
        sub={
            "flush reset_db reset_schema": _DATABASE_RESETS,
            "migrate": Program(UNKNOWN, check=interpreters.migrate),
            "shell tinker": Program(UNKNOWN, "text", check=interpreters.evaluates_operands),
            "test": UNKNOWN,
        },
    ),
    "rails": Program(
        UNKNOWN, sub={"runner r": Program(UNKNOWN, "text", check=interpreters.evaluates_operands), "test": UNKNOWN}
    ),
    "prisma": Program(
        UNKNOWN,
        sub={
            "migrate": Program(UNKNOWN, sub={"reset": _DATABASE_RESETS}),
            "db": Program(UNKNOWN, sub={"push": Program(UNKNOWN, destructive="--force-reset --accept-data-loss")}),
        },
    ),
    "alembic": Program(UNKNOWN, values="-c", sub={"downgrade": _DATABASE_RESETS}),
    "flyway liquibase": Program(UNKNOWN, sub={"clean dropAll drop-all": _DATABASE_RESETS}),
    "goose dbmate migrate sql-migrate sqitch yoyo": Program(UNKNOWN, check=databases.migrations),
    "wardn": Program(
        UNKNOWN,
        sub={
            "check explain runs replay diff holds cards status": Program(
                READ, "paths", inputs="--policy --ledger --servers", unknown="--servers"
            ),
            "report": Program(READ, "paths", inputs="--policy --ledger", outputs="--html"),
            "review": Program(UNKNOWN, sub={"list": READ}),
        },
    ),
}
