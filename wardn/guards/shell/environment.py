"""Which variables change what a program runs or writes, and which commands print them all."""

import re

from wardn.guards.shell.call import ProgramCall
from wardn.guards.shell.words import name_set

_HARMLESS = name_set(
    """NODE_ENV RAILS_ENV RACK_ENV FLASK_ENV APP_ENV MIX_ENV PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE
    PYTHONHASHSEED PYTHONIOENCODING PYTHONUTF8 NODE_NO_WARNINGS RUST_LOG RUST_BACKTRACE LOG_LEVEL
    GIT_TERMINAL_PROMPT GIT_OPTIONAL_LOCKS GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_AUTHOR_DATE GIT_COMMITTER_NAME
    GIT_COMMITTER_EMAIL GIT_COMMITTER_DATE AWS_PROFILE AWS_REGION AWS_DEFAULT_REGION PGPASSWORD PGUSER PGHOST
    PGPORT PGDATABASE GOOS GOARCH GH_REPO CARGO_TERM_COLOR GREP_COLOR GREP_COLORS LS_COLORS"""
)
_IDLE_HELPERS = frozenset(("", "cat", "true", ":"))
# Read by the shell itself, or exported already on most machines: a plain assignment is enough.
_INHERITED = (
    r"LD_|DYLD_|BASH|GIT_|XDG_|SSH_|SUDO_|PYTHON|PERL|RUBY|NODE_|(?i:npm_)|LESS|MAN|DOCKER_|KUBE|AWS_|HIST|PS[0-4]$"
    r"|(?:\w*PATH|[a-z]{0,2}path|HOME|ENV|SHELL|SHELLOPTS|PROMPT_COMMAND|GLOBIGNORE|EXECIGNORE|ZDOTDIR|TMPDIR|VISUAL"
    r"|(?:OLD)?PWD|POSIXLY_CORRECT|RANDOM|SRANDOM|OPTIND|SECONDS|(?:READ)?NULLCMD|\w*(?:PAGER|EDITOR|BROWSER|(?i:_proxy)))$"
)
_EXPORTED = (
    r"(?:GO|PG|PIP_|UV_|CARGO|RUST|JAVA|JDK|MAVEN|GRADLE|GEM_|BUNDLE|YARN|COREPACK|HELM|TF_|GH_|CLOUDSDK|AZURE|HG|SVN"
    r"|MYSQL|SYSTEMD|HOMEBREW|GLIBC|GCONV|MALLOC|LUA|PHP|BAT_|ACK|FZF|RSYNC|MAKE|CC$|CXX$|LD$|AR$|IFS$|MORE$|TAPE$"
    r"|GZIP|BZIP|XZ_|(?:UN)?ZIP)"
    r"|.*(?:OPT|CONF|CMD|COMMAND|FLAGS|ARGS|PRELOAD|PLUGIN|HOOK|ASKPASS|PROG|EXEC|WRAPPER|TRACE|LOG|CACHE|LIB|INIT)"
    r"|.*(?:RC|FILE|DIR|HOME|ROOT|BIN|ENV|SHELL|PREFIX|OUTPUT)$"
)
_PRINTS_VARIABLES = name_set("set export declare typeset")


def is_risky(name: str, value: str, *, exported: bool) -> bool:
    """Whether setting the variable can make a program do what its arguments do not show."""
    if name in _HARMLESS or (name.endswith(("PAGER", "EDITOR")) and value in _IDLE_HELPERS):
        return False
    if not re.fullmatch(r"(?a)\w++(?:\[\d++\])?\+?", name):
        return True  # a subscript is arithmetic, which can run commands
    name = name.rstrip("+").partition("[")[0]
    return bool(re.match(_INHERITED, name) or (exported and re.match(_EXPORTED, name)))


def prints_environment(call: ProgramCall, words: list[str]) -> bool:
    if call.name in _PRINTS_VARIABLES:
        return all(word in ("-p", "-x", "-px", "-xp") for word in words) and not (words and call.name == "set")
    if call.name in ("env", "printenv"):
        return not call.nested
    return "/environ" in call.written and any(path.endswith("/environ") for path in call.paths)
