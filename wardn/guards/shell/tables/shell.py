"""The shell's own commands, and programs that run another."""

from wardn.guards.shell.model import READ, UNKNOWN, WRITE
from wardn.guards.shell.program import Program, Table
from wardn.guards.shell.programs import builtins, interpreters, wrappers

TABLE: Table = {
    ": true false sleep exit return break continue shift times dirs help type logout": Program(READ, "text"),
    "echo": Program(READ, parse=builtins.echo),
    "printf": Program(READ, parse=builtins.printf),
    "pwd": Program(READ, "text", check=builtins.prints_folder),
    "seq": Program(READ, "text", check=builtins.prints_numbers),
    "cd pushd popd": Program(READ, check=builtins.change_folder),
    "test [ [[": Program(READ, parse=builtins.test),
    "((": Program(READ, parse=builtins.arithmetic),
    "export declare typeset local readonly": Program(READ, parse=builtins.declare),
    "read": Program(READ, "text", values="-a -d -i -n -N -p -t -u", check=builtins.read),
    "unset": Program(WRITE, "text", check=builtins.unset),
    "set": Program(READ, parse=builtins.settings),
    "alias": Program(READ, parse=builtins.alias),
    "trap": Program(READ, parse=builtins.trap),
    "shopt": Program(READ, "text", unknown="-s -u"),
    "umask": Program(READ, "text", most=0),
    "ulimit": Program(READ, "text", most=0),
    "hash": Program(READ, "text", write="-r -d", unknown="-p"),
    "jobs": Program(READ, "text", unknown="-x"),
    "wait": Program(READ, "text", unknown="-p"),
    "history": Program(READ, "text", write="-a -n -r -s -w -p", destructive="-c -d", why="erases the shell's history"),
    "unalias disown bg": Program(WRITE, "text"),
    "let mapfile readarray getopts enable bind complete compgen fc fg": Program(UNKNOWN, "text"),
    "eval": Program(READ, parse=wrappers.evaluate),
    "source .": Program(UNKNOWN, parse=wrappers.source),
    "sh bash dash ash zsh ksh mksh fish csh tcsh rbash yash nu": Program(READ, parse=wrappers.shell),
    # Wrappers that leave the command what it is.
    "command": Program(READ, "command", flags="-p", read="-v -V"),
    "builtin busybox toybox chronic unbuffer coproc noglob nocorrect": Program(READ, "command"),
    "exec": Program(READ, "command", flags="-c -l", check=builtins.replace_shell),
    "env": Program(
        READ,
        "command",
        flags="-i -0 -v --ignore-environment --null",
        values="-u --unset -S --split-string",
        chdir="-C --chdir",
        check=wrappers.env,
    ),
    "time": Program(
        READ, "command", flags="-p -v -l -a -q --verbose --portability", values="-f --format", outputs="-o --output"
    ),
    "timeout gtimeout": Program(
        READ,
        "command",
        skip=1,
        flags="-v --verbose --foreground --preserve-status",
        values="-s --signal -k --kill-after",
    ),
    "nice": Program(READ, "command", flags="-#", values="-n --adjustment"),
    "ionice": Program(READ, "command", flags="-t", values="-c -n --class --classdata"),
    "stdbuf": Program(READ, "command", values="-i -o -e --input --output --error"),
    "setsid": Program(READ, "command", flags="-c -f -w --ctty --fork --wait"),
    "caffeinate": Program(READ, "command", flags="-d -i -m -s -u", values="-t -w"),
    "taskset": Program(READ, "command", skip=1, flags="-c --cpu-list"),
    "chrt": Program(READ, "command", skip=1, flags="-b -f -i -o -r"),
    "nohup": Program(WRITE, "command"),
    "flock": Program(
        WRITE, "command", skip=1, flags="-n -s -x -e -o -u --nonblock", values="-w -E --timeout", scripts="-c --command"
    ),
    "strace ltrace": Program(
        READ, "command", kept=True, flags="-f -c -t -T -r -v -y -q", values="-s -e -o -p", unknown="-e -o -p"
    ),
    "watch": Program(
        READ,
        "script",
        flags="-b -c -e -g -p -t -w -x --color --no-title --exec --errexit --chgexit --precise",
        values="-n --interval",
        attached="-d --differences",
    ),
    "xargs": Program(
        READ,
        "command",
        flags="-0 -r -t -p -x -o --null --no-run-if-empty --verbose --interactive --exit --open-tty --show-limits",
        values="-d -E -I -J -L -n -P -R -S -s --delimiter --max-args --max-procs --max-chars",
        attached="-e -i -l --eof --replace --max-lines",
        inputs="-a --arg-file",
        check=wrappers.xargs,
    ),
    "parallel": Program(
        READ,
        "command",
        flags="""-0 -k -m -X -u -v -t -r --null --keep-order --bar --eta --progress --tag --will-cite --no-notice
        --gnu --xargs --line-buffer""",
        values="-j -P -n -N -L --jobs --max-args --halt --delay --timeout",
        inputs="-a --arg-file",
        outputs="--joblog --results",
        check=wrappers.parallel,
    ),
    # Wrappers that change who runs the command.
    "sudo doas": Program(
        READ,
        "command",
        kept=True,
        flags="-E -H -n -S -k -b -P -s -i --non-interactive --stdin --set-home --shell --login",
        values="-u -g -p -C -T -U --user --group --prompt",
        attached="--preserve-env",
        chdir="-D --chdir",
        unknown="-e --edit -A --askpass",
        read="-l --list -V",
        check=wrappers.sudo,
    ),
    "pkexec run0 fakeroot": Program(READ, "command", kept=True, values="-u --user"),
    "gosu su-exec setuidgid": Program(READ, "command", kept=True, skip=1),
    "su sg script": Program(UNKNOWN, "text", values="-s --shell -g", scripts="-c --command", check=wrappers.su),
    "runuser": Program(UNKNOWN, "command", flags="-l -m -p", values="-u -g --user", scripts="-c --command"),
    # Programs that run a command somewhere else, or in their own way.
    "ssh autossh mosh rsh": Program(
        UNKNOWN,
        "command",
        skip=1,
        flags="-4 -6 -A -a -C -f -G -g -K -k -M -N -n -q -s -T -t -V -v -X -x -Y -y",
        values="-b -B -c -D -e -I -J -L -l -m -O -o -p -Q -R -W -w",
        inputs="-i -F -S",
        outputs="-E",
        check=wrappers.ssh,
    ),
    "sshpass": Program(UNKNOWN, "command", flags="-e", values="-p -d", inputs="-f"),
    "wsl": Program(UNKNOWN, "command", flags="-e --exec", values="-d -u", destructive="--unregister"),
    "chroot": Program(UNKNOWN, "command", skip=1),
    """nsenter unshare systemd-run firejail bwrap proxychains proxychains4 torsocks xvfb-run valgrind numactl setpriv
    prlimit eatmydata rlwrap entr screen""": Program(UNKNOWN, "command"),
    "dotenv env-cmd cross-env": Program(UNKNOWN, "command", inputs="-e -f --file", local=True),
    "tmux": Program(
        UNKNOWN,
        values="-L -S",
        sub={
            "ls list-sessions list-windows list-panes has-session": Program(
                READ, "text", values="-t", closed=True, flags="-a", most=0
            ),
            "new new-session new-window neww split-window send-keys send run-shell": Program(
                UNKNOWN, "command", flags="-d -h -v -A -b -l", values="-s -n -t -c", check=wrappers.typed
            ),
        },
    ),
    "at batch": Program(UNKNOWN, "text", read="-l", check=interpreters.scheduled),
}
