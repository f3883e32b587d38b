"""The lines that a host's shell runs before each command, which start it again behind the relay.

The host has by then decided the command as the agent wrote it, and entered its sandbox, so neither changes.
"""

import os
import shlex
import sys

from wardn.hooks.hosts.base import Host

MARK = "wardn.hooks.output.relay"


def lines(host: Host) -> str:
    """For bash and zsh. WARDN_MASKED lists the sessions that have a relay already, so that inner shells start none."""
    python, session = shlex.quote(sys.executable), f"${{{host.session_variable}-}}"
    call = f"${{{host.call_variable}-}}" if host.call_variable else "-"
    return f"""\
case "${{WARDN_MASKED-}}::" in *":{session}:"*) ;; *)
  if [ -n "{call}" ] && [ -n "${{BASH_EXECUTION_STRING-${{ZSH_EXECUTION_STRING-}}}}" ] && [ -x {python} ]; then
    export WARDN_MASKED="${{WARDN_MASKED-}}:{session}"
    wardn_flags=-c; [[ -n "${{ZSH_VERSION-}}" && -o login ]] && wardn_flags=-lc
    exec {python} -E -P -m {MARK} "{session}" "{call}" "${{LC_CTYPE-}}" \\
      "${{BASH:-${{ZSH_ARGZERO:-zsh}}}}" "$wardn_flags" "${{BASH_EXECUTION_STRING-$ZSH_EXECUTION_STRING}}"
  fi;;
esac
"""


def script(host: Host, path: str) -> str:
    """A file for BASH_ENV and ZDOTDIR to name. It goes on to what they named before."""
    before = {name: os.environ.get(name, "") for name in ("BASH_ENV", "ZDOTDIR")}
    bash_env, zdotdir = ("" if value in (path, os.path.dirname(path)) else value for value in before.values())
    return f"""\
# Written by `wardn install {host.client}`: masks secrets in a command's output before the model reads it.
{lines(host)}if [ -n "${{ZSH_VERSION-}}" ]; then
  {f"export ZDOTDIR={shlex.quote(zdotdir)}" if zdotdir else "unset ZDOTDIR"}
  if [ -r "${{ZDOTDIR:-$HOME}}/.zshenv" ]; then . "${{ZDOTDIR:-$HOME}}/.zshenv"; fi
{f"else . {shlex.quote(bash_env)}; fi" if bash_env else "fi"}
"""


def add_to_session(host: Host) -> None:
    """At a session's start, in a host that offers its hooks a file for this."""
    if path := os.environ.get(host.startup_variable):
        with open(path, "a") as file:
            file.write(f"\n{lines(host)}")
