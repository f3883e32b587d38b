"""Programs that read, search, change, pack and remove files."""

from wardn.guards.shell.model import DESTRUCTIVE, READ, UNKNOWN, WRITE
from wardn.guards.shell.program import Program, Table
from wardn.guards.shell.programs import files, find, text

_SEARCH_VALUES = "-e --regexp -m --max-count -A -B -C --after-context --before-context --context"
_COMPRESS_READS = "-c --stdout --to-stdout -l --list -t --test"

TABLE: Table = {
    # No option makes these write.
    """tac rev nl wc od hexdump hd strings cmp comm fold fmt expand unexpand pr tsort sum cksum md5sum
    sha1sum sha224sum sha256sum sha384sum sha512sum b2sum b3sum shasum md5 base32 basenc readlink realpath du df
    dir vdir lsattr getfacl getfattr namei pathchk zcat gzcat bzcat xzcat lzcat zipinfo look col
    colrm eza exa lsd dust duf tokei readelf size otool mdls hexyl""": READ,
    "basename dirname expr factor numfmt tr yes cal ncal figlet banner bc uuidgen envsubst": Program(READ, "text"),
    "ls": Program(READ, values="-I --ignore --hide --sort --time-style --format", prints="names"),
    "cat": Program(READ, check=text.cat),
    "head tail": Program(READ, values="-n -c --lines --bytes", prints="lines"),
    "cut": Program(READ, values="-d -f -c -b --delimiter --fields --characters --bytes --output-delimiter"),
    "paste": Program(READ, values="-d --delimiters"),
    "join": Program(READ, values="-t -1 -2 -j -a -v -e -o"),
    "column": Program(READ, values="-s -c -o -N"),
    "stat": Program(READ, values="-c --format --printf"),
    "diff colordiff": Program(READ, values="-x -I -U --exclude --label"),
    "zstdcat lz4cat": Program(READ, closed=True, flags="-q -f"),
    "cowsay": Program(READ, "text", closed=True),
    "sdiff diff3": Program(READ, values="-w", outputs="-o --output", unknown="--diff-program"),
    "base64": Program(READ, values="-w --wrap", outputs="-o --output", check=text.base64),
    "sort": Program(
        READ,
        values="-k -t -S --key --field-separator --buffer-size --parallel",
        inputs="-T --temporary-directory --files0-from",
        outputs="-o --output",
        unknown="--compress-program",
        prints="lines",
    ),
    "shuf": Program(READ, values="-n -i --head-count --input-range", outputs="-o --output"),
    "uniq": Program(READ, "second", values="-f -s -w --skip-fields --skip-chars --check-chars", most=1, prints="lines"),
    "xxd": Program(
        READ,
        "second",
        single_dash=True,
        values="-c -g -l -s -o -n -cols -len -seek",
        flags="-p -r -i -u -b -e -a",
        most=1,
    ),
    "iconv": Program(READ, values="-f -t --from-code --to-code", outputs="-o --output"),
    "file": Program(READ, values="-F -e", inputs="-f -m", write="-C --compile"),
    "tree": Program(READ, flags="-L -I -P", outputs="-o", write="-R"),
    "less more most zless zmore": Program(
        READ,
        values="-p -x -P",
        outputs="-o -O --log-file --LOG-FILE",
        unknown="-k --lesskey-file --lesskey-src --lesskey-content",
        check=files.pager,
    ),
    "bat batcat": Program(
        READ,
        values="-l -r -H --language --line-range --style --theme",
        unknown="--pager --generate-config-file --build --clear",
    ),
    "nm objdump": Program(READ, unknown="--plugin"),
    "cloc scc": Program(
        READ, closed=True, flags="--by-file --json --quiet", values="--exclude-dir --include-lang --exclude-ext"
    ),
    "jq gojq": Program(READ, "pattern", values="--arg --argjson --indent", inputs="-f --from-file"),
    "yq": Program(
        READ,
        "auto",
        values="-o -p -I --output-format",
        write="-i --inplace --in-place -s --split-exp",
        unknown="--security-enable-system-operator",
    ),
    "xmllint": Program(READ, single_dash=True, values="-xpath", outputs="-o -output", unknown="-shell"),
    "json.tool": Program(READ, "second", values="--indent", most=1),
    "pdfinfo ffprobe": Program(READ, single_dash=True, outputs="-o", write="-report"),
    "grep egrep fgrep zgrep zegrep zfgrep bzgrep xzgrep": Program(
        READ,
        "pattern",
        values=f"{_SEARCH_VALUES} -d -D --exclude --exclude-dir --label",
        inputs="-f --file --include --exclude-from",
        check=text.search,
    ),
    "rg": Program(
        READ,
        "pattern",
        values=f"{_SEARCH_VALUES} -t -T -r -j -M -E -d --type --type-not --replace --max-depth --sort --color",
        inputs="-f --file -g --glob --iglob --ignore-file",
        scripts="--pre --hostname-bin",
        check=text.search,
    ),
    "ag ack": Program(READ, "pattern", values="-A -B -C -G -m", unknown="--pager --output --ackrc"),
    "locate plocate mlocate mdfind": Program(READ, "text"),
    "find": Program(READ, parse=find.find),
    "fd fdfind": Program(READ, parse=find.fd),
    "sed": Program(
        READ,
        "text",
        flags="""-n -r -E -s -u -z --quiet --silent --regexp-extended --separate --unbuffered --null-data --posix
        --debug --sandbox --follow-symlinks""",
        values="-e --expression --line-length",
        attached="-i -I --in-place",
        inputs="-f --file",
        write="-i -I --in-place",
        unknown="-f --file",
        closed=True,
        check=text.sed,
    ),
    "awk gawk mawk nawk": Program(
        READ,
        "text",
        flags="-b -c -n -M -P -r -S --posix --re-interval --traditional --sandbox --csv --bignum",
        values="-F -v -e -i --field-separator --assign --source --include",
        inputs="-f --file",
        unknown="-f --file -i --include",
        closed=True,
        in_order=True,
        check=text.awk,
    ),
    # Programs that make or change files.
    "tee": Program(READ, "text", check=text.tee),
    "mkdir mkfifo mknod": Program(WRITE, "changed", values="-m --mode"),
    "touch": Program(WRITE, "changed", values="-d -t --date", inputs="-r --reference"),
    "rmdir": Program(WRITE, "changed", check=files.remove_folder),
    """sponge dos2unix unix2dos chattr setfacl setfattr xattr chflags chcon restorecon strip
    trash trash-put""": Program(WRITE, "changed"),
    "rename prename": UNKNOWN,
    "gio": Program(UNKNOWN, sub={"remove": Program(WRITE, "removed"), "trash": Program(WRITE, destructive="--empty")}),
    "mktemp": Program(WRITE, "text", values="-p --suffix", attached="--tmpdir", check=files.temporary),
    "cp": Program(WRITE, "last", values="-S --suffix", outputs="-t --target-directory", check=files.copy),
    "mv": Program(WRITE, "last", values="-S --suffix", outputs="-t --target-directory", check=files.move),
    "install": Program(
        WRITE,
        "last",
        values="-m -o -g -S --mode --owner --group",
        outputs="-t --target-directory",
        unknown="--strip-program",
        flags="--strip",
    ),
    "ln link": Program(WRITE, "changed", outputs="-t --target-directory", check=files.link),
    "chmod chown chgrp": Program(WRITE, "text", inputs="--reference", check=files.permissions),
    "split csplit": Program(WRITE, "second", values="-l -b -n -a -C -f", scripts="--filter"),
    "fallocate": Program(
        WRITE, "changed", values="-l -o", destructive="-p --punch-hole -z --zero-range -c --collapse-range"
    ),
    "patch": Program(
        WRITE, values="-p", inputs="-i --input", outputs="-o --output", chdir="-d --directory", check=files.patch
    ),
    "apply_patch applypatch": Program(WRITE, "text", check=files.patch),
    "dd": Program(READ, parse=files.dd),
    "pv": Program(
        READ, values="-s -L -N", outputs="-o --output -P --pidfile -U --store-and-forward", write="-R --remote"
    ),
    "vi vim nvim view ex ed nano emacs code open xdg-open": UNKNOWN,
    "pbcopy xclip xsel wl-copy lp lpr ctags etags convert magick mogrify ffmpeg pandoc pdftotext": WRITE,
    "pbpaste wl-paste": Program(READ, "text", most=0, closed=True),
    "fdupes jdupes": Program(READ, closed=True, flags="-r -S -m -q -n -1", destructive="-d --delete"),
    # Archives.
    "tar bsdtar": Program(
        READ,
        "paths",
        flags="""-t -v -z -j -J -a -p -O -d -P -h --list --verbose --gzip --bzip2 --xz --zstd --wildcards
        --to-stdout --diff --compare -x --extract --get --checkpoint""",
        values="-b -H -K -L -N -V --exclude --strip-components --transform --owner --group",
        inputs="-f --file -T --files-from -X --exclude-from",
        outputs="-g --listed-incremental --index-file",
        scripts="-I --use-compress-program --to-command -F --info-script --rsh-command",
        chdir="-C --directory",
        write="-c -r -u -A --create --append --update --concatenate",
        unknown="--checkpoint-action",
        destructive="--remove-files --delete --recursive-unlink",
        why="removes files",
        closed=True,
        respell=files.old_tar_options,
        check=files.archive,
    ),
    "gzip gunzip bzip2 bunzip2 xz unxz lzma unlzma pigz unpigz compress uncompress": Program(
        WRITE, values="-S --suffix -T", read=_COMPRESS_READS
    ),
    "zstd unzstd": Program(WRITE, outputs="-o", read=_COMPRESS_READS, write="--rm --train"),
    "zip": Program(
        WRITE,
        values="-x -i -P",
        scripts="--unzip-command",
        unknown="-T",
        destructive="-m --move -d --delete",
        why="removes files",
    ),
    "unzip": Program(
        WRITE, values="-P -x", outputs="-d", read="-l -t -p -v -Z -z -c", flags="-q -a -1", closed=True, in_order=True
    ),
    "7z 7za 7zr unrar": Program(
        UNKNOWN, sub={"l t": READ, "a x e u": Program(WRITE, single_dash=True, destructive="-sdel"), "d": DESTRUCTIVE}
    ),
    "cpio pax ar lz4 brotli": WRITE,
    "jar": Program(WRITE, flags="-t -f -v", sub={"t tf tvf": Program(READ, closed=True)}),
    "identify exiftool mediainfo": Program(
        READ, single_dash=True, closed=True, flags="-verbose -json -s -a -G", values="-format"
    ),
    "rsync": Program(
        WRITE,
        "last",
        flags="-t",
        values="-f --exclude --include --filter --port --bwlimit --chmod --chown --timeout",
        inputs="--exclude-from --include-from --files-from --link-dest",
        outputs="--log-file --backup-dir",
        scripts="-e --rsh --rsync-path",
        destructive="--remove-source-files --remove-sent-files",
        dry="-n --dry-run --list-only",
        why="removes the files that it has sent",
        check=files.transfer,
    ),
    "scp": Program(WRITE, "last", values="-P -l -c -J -o -S", inputs="-i -F", unknown="-o -S -F"),
    # Programs that remove.
    "rm unlink rimraf del-cli srm": Program(WRITE, "removed"),
    "shred wipe": Program(WRITE, "wiped", values="-n -s --iterations --size"),
    "truncate": Program(WRITE, "text", values="-s --size", inputs="-r --reference", check=files.truncate),
    "trash-empty trash-rm tmpwatch tmpreaper bleachbit sdelete": DESTRUCTIVE,
}
