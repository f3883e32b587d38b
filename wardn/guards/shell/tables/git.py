"""Version control and code hosting."""

import msgspec

from wardn.guards.shell.model import DESTRUCTIVE, READ, UNKNOWN, WRITE
from wardn.guards.shell.program import Program, Table
from wardn.guards.shell.programs import cloud, files, git, git_targets

_DISCARDS = "discards uncommitted work"
_REWRITES = "rewrites or drops history"
_TEXT = Program(READ, "text")
_REMOTE_PROGRAMS = "--upload-pack --receive-pack --exec"
_HISTORY = Program(
    READ,
    flags="--text",
    values="-n -S -G -L --grep --author --committer --since --until --after --before --max-count --skip --date",
    attached="--format --pretty",
    outputs="--output",
    unknown="--ext-diff",
)
_CHANGES = msgspec.structs.replace(_HISTORY, follow=git.prints_changes)
_REF_FILTERS = "--contains --no-contains --merged --no-merged --points-at --sort --format"

_GIT: Table = {
    "": _TEXT,
    """status ls-tree cat-file show-ref show-branch for-each-ref name-rev count-objects check-ignore check-attr
    check-mailmap check-ref-format cherry var version verify-pack patch-id stripspace""": READ,
    "log show shortlog whatchanged rev-list diff-tree range-diff blame annotate": _HISTORY,
    "diff diff-index diff-files": _CHANGES,
    "ls-files": Program(READ, prints="names"),
    "rev-parse merge-base describe": Program(
        READ,
        "text",
        flags="--show-toplevel --git-dir --abbrev-ref --short --verify --tags --abbrev --always",
        check=git.prints_ref,
    ),
    "grep": Program(
        READ,
        "pattern",
        values="-e -A -B -C -m",
        inputs="-f",
        attached="-O",
        unknown="-O --open-files-in-pager",
        flags="--or",
    ),
    "help": Program(READ, "text", unknown="-w --web -i --info"),
    "ls-remote": Program(READ, "text", scripts=_REMOTE_PROGRAMS, unknown="-u"),
    "fsck": Program(READ, "text", write="--lost-found"),
    "hash-object": Program(READ, write="-w"),
    "archive": Program(READ, outputs="-o --output", unknown="--exec --remote"),
    "symbolic-ref": Program(READ, "text", most=1, write="-d --delete"),
    "config": Program(
        READ,
        "text",
        values="--type --default",
        inputs="-f --file",
        write="--add --unset --unset-all --replace-all --rename-section --remove-section",
        unknown="-e --edit",
        in_order=True,
        check=git.config,
    ),
    "branch": Program(
        READ,
        "text",
        flags="--color --column",
        values=_REF_FILTERS,
        write="""-d --delete -m -M -C --move -c --copy -u --set-upstream-to --unset-upstream -t --track
        --edit-description""",
        destructive="-D -f --force",
        why="drops a branch's commits, merged or not",
        targets=git_targets.ref,
        check=git.branch,
    ),
    "tag": Program(
        READ,
        "text",
        values=f"{_REF_FILTERS} -m --message -u",
        inputs="-F --file",
        write="-a -s -m -F -u -f --annotate --sign --message --force",
        destructive="-d --delete",
        why="deletes a tag",
        targets=git_targets.ref,
        check=git.branch,
    ),
    "remote": Program(WRITE, flags="-v --verbose", sub={"": _TEXT, "show get-url": _TEXT}),
    "reflog": Program(
        READ,
        flags="-# --all --oneline",
        values="-n --date --format",
        outputs="--output",
        sub={
            "": _HISTORY,
            "show list exists": _HISTORY,
            "write": WRITE,
            "expire delete drop": Program(
                DESTRUCTIVE, "text", dry="-n --dry-run", why="drops the only record of lost commits"
            ),
        },
    ),
    "stash": Program(
        WRITE,
        flags="-u -a -k -p -q --include-untracked --keep-index --staged --all",
        values="-m --message",
        sub={
            "list show": _HISTORY,
            "drop clear": Program(DESTRUCTIVE, "text", why="discards stashed work", targets=git_targets.refs),
        },
        check=git.stash,
        inherit=False,
    ),
    "worktree": Program(
        WRITE,
        sub={
            "list": _TEXT,
            "add": Program(WRITE, values="-b -B --reason", check=git_targets.add_worktree),
            "remove": Program(WRITE, destructive="-f --force", why=_DISCARDS, targets=git_targets.worktree),
        },
    ),
    "submodule": Program(
        WRITE,
        flags="-q --quiet",
        sub={
            "": _TEXT,
            "status summary": READ,
            "deinit update": Program(WRITE, destructive="-f --force", why=_DISCARDS),
            "foreach": Program(UNKNOWN, "script", flags="--recursive"),
        },
    ),
    "notes": Program(WRITE, sub={"": _TEXT, "list show": _TEXT, "remove prune": DESTRUCTIVE}),
    "bisect": Program(WRITE, sub={"log": _TEXT, "run": Program(UNKNOWN, "command")}),
    "lfs": Program(UNKNOWN, sub={"ls-files status env version": _TEXT, "prune": DESTRUCTIVE}),
    "sparse-checkout": Program(WRITE, sub={"list": _TEXT}),
    "add stage": Program(WRITE, "paths"),
    "commit": Program(
        WRITE, "paths", values="-m --message --author --date -C -c --fixup --squash --trailer", inputs="-F --file"
    ),
    "merge revert cherry-pick": Program(WRITE, "text", values="-m --message -X -s"),
    """init mv format-patch bundle update-index repack pack-refs maintenance replace rerere subtree commit-tree
    write-tree""": WRITE,
    "apply am": Program(
        WRITE,
        "paths",
        read="--check --stat --numstat --summary",
        write="--apply",
        outputs="--build-fake-ancestor",
        check=files.patch,
    ),
    "clone": Program(
        WRITE,
        "second",
        values="-b --branch --depth -o -j -c --config",
        scripts=f"-u {_REMOTE_PROGRAMS}",
        unknown="-c --config --template",
    ),
    "fetch pull": Program(WRITE, "text", scripts=_REMOTE_PROGRAMS),
    "rebase": Program(WRITE, "text", scripts="-x --exec"),
    "push": Program(
        WRITE,
        "text",
        values="-o --push-option",
        scripts=_REMOTE_PROGRAMS,
        destructive="-f --force --force-with-lease -d --delete --mirror --prune",
        dry="-n --dry-run",
        why="overwrites or deletes remote history",
        check=git.push,
    ),
    "reset": Program(WRITE, "paths", destructive="--hard --merge", why=_DISCARDS, targets=git_targets.reset),
    "checkout": Program(
        WRITE,
        values="-b -B --orphan",
        destructive="-f --force -p --patch --ours --theirs --pathspec-from-file",
        why=_DISCARDS,
        check=git.checkout,
        targets=git_targets.checkout,
    ),
    "switch": Program(
        WRITE,
        "text",
        values="-c -C --create --force-create",
        destructive="-f --force --discard-changes",
        why=_DISCARDS,
        check=git.resets_branch,
        targets=git_targets.checkout,
    ),
    "restore": Program(
        WRITE,
        flags="-S --staged",
        values="-s --source",
        destructive="-W --worktree",
        why=_DISCARDS,
        check=git.restore,
        targets=git_targets.restore,
    ),
    "clean": Program(
        DESTRUCTIVE,
        values="-e --exclude",
        read="-n --dry-run",
        why="removes untracked files",
        targets=git_targets.clean,
    ),
    "rm": Program(
        WRITE, "paths", read="-n --dry-run", write="-f --force", check=git.remove, targets=git_targets.remove
    ),
    "checkout-index": Program(WRITE, destructive="-f --force", why=_DISCARDS, targets=git_targets.checkout_index),
    "read-tree": Program(WRITE, "text", destructive="--reset", why=_DISCARDS, targets=git_targets.uncommitted),
    "update-ref": Program(WRITE, "text", values="-m", destructive="-d", why="deletes a ref", targets=git_targets.refs),
    "gc": Program(WRITE, "text", destructive="--prune", why="drops unreachable commits"),
    "prune": Program(DESTRUCTIVE, "text", read="-n --dry-run", why="drops unreachable commits"),
    "filter-branch filter-repo": Program(DESTRUCTIVE, "text", dry="--analyze --dry-run", why=_REWRITES),
}

_HOSTED: Table = {
    "list ls view status diff checks watch get": Program(
        READ, "text", values="-q --jq -t --template -S --search --json", unknown="-w --web"
    ),
    """create edit comment review ready close reopen merge checkout clone fork sync upload download run rerun
    cancel enable disable set add lock unlock pin note approve update""": Program(
        WRITE, "text", values="-t --title -b --body -n --notes -m --message -d", inputs="-F --body-file --notes-file"
    ),
    "delete delete-asset item-delete remove": Program(DESTRUCTIVE, "text"),
}

TABLE: Table = {
    "git": Program(
        UNKNOWN,
        flags="""-P -p -v --no-pager --paginate --bare --no-optional-locks --literal-pathspecs
        --no-replace-objects --glob-pathspecs --noglob-pathspecs --icase-pathspecs --no-advice""",
        values="-c --namespace --config-env",
        inputs="--git-dir --work-tree",
        chdir="-C",
        unknown="--exec-path --config-env",
        sub=_GIT,
        inherit=False,
        check=git.settings,
    ),
    "git-filter-repo bfg": Program(DESTRUCTIVE, why=_REWRITES),
    "gh glab": Program(
        UNKNOWN,
        values="-R --repo",
        sub={
            """pr mr issue repo run release workflow gist label secret variable cache project ci ssh-key gpg-key
            codespace ruleset""": Program(UNKNOWN, sub=_HOSTED),
            "search status version": Program(READ, "text", unknown="-w --web"),
            "auth": Program(UNKNOWN, sub={"status": _TEXT}),
            "api": Program(
                READ,
                "text",
                values="-X --method -H --header -f -F --field --raw-field -q --jq -t --template",
                inputs="--input",
                write="--cache",
                check=cloud.api_request,
            ),
        },
    ),
    "hg": Program(
        UNKNOWN,
        unknown="--config --pager --debugger",
        sub={
            "status st log annotate blame summary heads branches tags id root paths": READ,
            "diff": Program(READ, follow=git.prints_changes),
            "add commit ci pull push merge clone init": Program(WRITE, values="-m"),
            "update up checkout": Program(WRITE, destructive="-C --clean", why=_DISCARDS),
            "revert purge strip rollback": Program(DESTRUCTIVE, why=_DISCARDS),
        },
    ),
    "svn": Program(
        UNKNOWN,
        unknown="--diff-cmd --config-option --config-dir",
        sub={
            "status st log info list ls cat blame": READ,
            "diff di": Program(READ, follow=git.prints_changes),
            "add commit ci update up checkout co copy move mkdir": Program(WRITE, values="-m"),
            "cleanup": Program(WRITE, destructive="--remove-unversioned --remove-ignored"),
            "revert delete del rm remove": Program(DESTRUCTIVE, why=_DISCARDS),
        },
    ),
    "jj": Program(UNKNOWN, sub={"abandon restore": Program(DESTRUCTIVE, why=_DISCARDS)}),
}
