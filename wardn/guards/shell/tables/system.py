"""Programs that inspect or change the machine: processes, users, disks, services, networks, packages."""

from wardn.guards.shell.model import DESTRUCTIVE, READ, UNKNOWN, WRITE
from wardn.guards.shell.program import Program, Table
from wardn.guards.shell.programs import files

_WIPES = "wipes or repartitions a disk"
_PACKAGE_FLAGS = "-y -q -v --yes --quiet --assume-yes --assumeyes --no-cache --no-install-recommends"
_TEXT = Program(READ, "text")

TABLE: Table = {
    """uname arch whoami id groups users who w last lastb logname tty uptime nproc free vmstat iostat mpstat
    pidstat ps pgrep pidof pstree pmap pwdx top htop lscpu lsblk lsusb lspci lsmod lsmem lsns lslocks lsipc ipcs
    findmnt mountpoint getconf getent locale printenv lsb_release sw_vers vm_stat system_profiler hostid finger
    pinky whatis apropos whereis tput clear netstat dig nslookup host whois traceroute tracepath ping ping6
    modinfo getenforce sestatus runlevel atq dpkg-query systemd-detect-virt fc-list lsof""": _TEXT,
    "tldr info": Program(READ, "text", closed=True),
    "lshw sensors dmidecode": Program(
        READ, "text", single_dash=True, closed=True, flags="-short -json -f -u -j", values="-class -C -t"
    ),
    "which": Program(READ, "text", check=files.prints_program),
    "man": Program(READ, "text", closed=True, flags="-k -f -w -a -K --path --where", values="-s"),
    "date": Program(
        READ,
        "text",
        values="-d --date -v -z",
        attached="-I --iso-8601 --rfc-3339",
        inputs="-r --reference -f --file",
        write="-s --set",
        check=files.date,
    ),
    "hostname": Program(READ, "text", write="-F --file -b --boot", most=0),
    "ifconfig": Program(READ, "text", most=1, closed=True, flags="-a -s -v -l -u"),
    "route": Program(READ, "text", most=0, write="-f"),
    "arp": Program(READ, "text", write="-d -s -f --delete --set --file"),
    "ip": Program(READ, parse=files.ip),
    "ss": Program(READ, "text", write="-K --kill", outputs="-D --diag"),
    "fuser": Program(READ, write="-k --kill"),
    "dmesg": Program(
        READ,
        "text",
        values="-l -f",
        write="-c -C -D -E -n --clear --read-clear --console-off --console-on --console-level",
    ),
    "sysctl": Program(READ, "text", write="-w -p -f --write --load --system", check=files.sysctl),
    "mount": Program(READ, values="-t", flags="-l -v", closed=True, most=0),
    "blkid": Program(READ, closed=True, values="-s -o -t -L -U"),
    "stty": Program(READ, "text", most=0, closed=True, flags="-a -g"),
    "nvidia-smi": Program(READ, "text", closed=True, most=0, flags="-L -q", values="--query-gpu --format -i -l -d"),
    "swapon": Program(WRITE, read="-s --show --summary", closed=True),
    "kill": Program(WRITE, parse=files.kill),
    """pkill killall renice umount swapoff sync logger wall ldconfig updatedb modprobe rmmod insmod notify-send
    say""": Program(WRITE, "text"),
    "useradd adduser usermod groupadd addgroup groupmod passwd chpasswd chsh ssh-keygen ssh-add ssh-copy-id": WRITE,
    "userdel deluser groupdel delgroup": Program(DESTRUCTIVE, "text", why="deletes an account"),
    "shutdown reboot halt poweroff killall5": Program(
        DESTRUCTIVE, "text", dry="-c --show", why="stops the machine, with all unsaved work"
    ),
    "init telinit": Program(UNKNOWN, sub={"0 6": DESTRUCTIVE}),
    "crontab": Program(
        WRITE,
        values="-u",
        read="-l",
        destructive="-r",
        unknown="-e",
        why="removes every scheduled job",
        follow=files.prints_crontab,
        check=files.crontab,
    ),
    "systemctl": Program(
        UNKNOWN,
        flags="--user --system --no-pager --all -a --failed -l --full -q --quiet --now --no-legend --plain",
        values="-t --type --state -p --property -n --lines",
        sub={
            "": _TEXT,
            """status show cat is-active is-enabled is-failed is-system-running list-units list-unit-files list-timers
            list-sockets list-dependencies list-jobs get-default""": _TEXT,
            "start stop restart reload enable disable mask unmask daemon-reload kill reset-failed": Program(
                WRITE, "text"
            ),
            "poweroff reboot halt kexec clean": DESTRUCTIVE,
        },
    ),
    "service": Program(UNKNOWN, parse=files.service),
    "journalctl": Program(
        READ,
        "text",
        flags="--cursor --user --system",
        values="-u -p -o -S -U -t -g --unit --since --until --priority --output --grep",
        write="""--rotate --flush --sync --setup-keys --update-catalog --relinquish-var --smart-relinquish-var
        --cursor-file""",
        destructive="--vacuum-size --vacuum-time --vacuum-files",
        why="deletes logs",
    ),
    "hostnamectl timedatectl localectl resolvectl loginctl": Program(
        UNKNOWN, sub={"": _TEXT, "status show list-timezones list-sessions": _TEXT}
    ),
    "launchctl": Program(UNKNOWN, sub={"list print": _TEXT}),
    "defaults": Program(UNKNOWN, sub={"read domains find": _TEXT, "write": WRITE, "delete": DESTRUCTIVE}),
    "iptables ip6tables": Program(
        WRITE,
        "text",
        values="-t",
        read="-L -S --list --list-rules",
        write="-Z --zero",
        unknown="--modprobe -M",
        destructive="-F --flush -X",
        why="drops the firewall's rules",
    ),
    "nft": Program(UNKNOWN, sub={"flush delete destroy": DESTRUCTIVE}),
    "ufw": Program(WRITE, flags="--force", sub={"status show version": _TEXT, "reset": DESTRUCTIVE}),
    "gpg gpg2": Program(
        UNKNOWN, destructive="--delete-secret-keys --delete-secret-and-public-keys --delete-keys", why="deletes keys"
    ),
    "openssl": Program(
        UNKNOWN,
        single_dash=True,
        sub={
            "version": _TEXT,
            "x509 dgst sha256 sha1 md5 rand base64": Program(
                READ,
                closed=True,
                flags="""-text -noout -dates -subject -issuer -enddate -fingerprint -serial -sha256 -sha1 -md5
                -hex -base64 -d -A""",
                inputs="-in",
                outputs="-out",
            ),
        },
    ),
    # Disks.
    """mkfs newfs mke2fs mkswap mkdosfs mkntfs blkdiscard nwipe scrub lvremove vgremove pvremove lvreduce pvcreate
    diskpart cfdisk""": Program(DESTRUCTIVE, why=_WIPES),
    "fdisk sfdisk gdisk": Program(DESTRUCTIVE, read="-l --list -d --dump", destructive="--delete", why=_WIPES),
    "smartctl": Program(READ, flags="-a -x -i -H -A -c -j --all --xall --info --health --scan --json", closed=True),
    "sgdisk": Program(
        DESTRUCTIVE,
        read="-p --print",
        closed=True,
        destructive="-Z -z -o -d --zap --zap-all --clear --delete",
        why=_WIPES,
    ),
    "parted": Program(READ, flags="-s -m --script", values="-a", read="-l --list", check=files.partition),
    "wipefs": Program(READ, destructive="-a --all -o --offset", dry="-n --no-act", why=_WIPES),
    "badblocks": Program(UNKNOWN, destructive="-w", why=_WIPES),
    "hdparm": Program(
        UNKNOWN,
        destructive="--security-erase --security-erase-enhanced --write-sector --trim-sector-ranges",
        why=_WIPES,
    ),
    "mdadm": Program(UNKNOWN, destructive="--zero-superblock --create -C --remove", why=_WIPES),
    "nvme": Program(UNKNOWN, sub={"list smart-log": READ, "format sanitize delete-ns": DESTRUCTIVE}),
    "cryptsetup": Program(
        UNKNOWN,
        flags="-q -y -v",
        sub={"status": READ, "luksFormat luksErase erase luksKillSlot luksRemoveKey": DESTRUCTIVE},
    ),
    "diskutil": Program(
        UNKNOWN,
        sub={
            "list info": READ,
            "eraseDisk eraseVolume zeroDisk randomDisk secureErase partitionDisk reformat": DESTRUCTIVE,
            "apfs": Program(UNKNOWN, sub={"list": READ, "deleteContainer deleteVolume eraseVolume": DESTRUCTIVE}),
        },
    ),
    "btrfs": Program(
        UNKNOWN, sub={"subvolume sub": Program(UNKNOWN, sub={"list show": READ, "delete del": DESTRUCTIVE})}
    ),
    "tmutil": Program(UNKNOWN, sub={"delete deletelocalsnapshots": DESTRUCTIVE}),
    "zfs": Program(UNKNOWN, sub={"list get": _TEXT, "destroy rollback": Program(DESTRUCTIVE, "text", dry="-n")}),
    "zpool": Program(
        UNKNOWN, sub={"list status get": Program(READ, "text", unknown="-c"), "destroy labelclear create": DESTRUCTIVE}
    ),
    "lvs vgs pvs lvdisplay vgdisplay pvdisplay": _TEXT,
    "restic borg": Program(
        UNKNOWN,
        values="-r --repo",
        sub={"forget prune delete": Program(DESTRUCTIVE, dry="-n --dry-run", why="deletes backups")},
    ),
    # Requests.
    "curl": Program(
        UNKNOWN,
        "text",
        values="-X --request -H --header -d --data --data-raw --data-binary --json -F --form -u --user -A -e -m -w -x"
        " --proxy --url --max-time --connect-timeout --retry --user-agent --write-out --data-urlencode --referer",
        inputs="-T --upload-file -K --config -b --cookie --cacert --cert --key",
        outputs="-o --output -D --dump-header -c --cookie-jar --output-dir",
        prints="download",
        check=files.request,
    ),
    "wget": Program(
        UNKNOWN,
        "text",
        values="--method --header --post-data -U -t -T",
        inputs="-i --input-file --post-file",
        outputs="-O --output-document -o -P --directory-prefix",
        prints="download",
        check=files.request,
    ),
    "http https xh fetch aria2c lynx nc ncat netcat socat": Program(UNKNOWN, prints="download", check=files.request),
    # The system's packages. Removing one loses nothing that cannot be installed again; purging takes its data along.
    "apt apt-get aptitude apt-cache": Program(
        UNKNOWN,
        flags=_PACKAGE_FLAGS,
        unknown="-o --option -c --config-file -p --pkg-cache --src-cache",
        sub={
            "list show search policy depends rdepends madison showpkg pkgnames": _TEXT,
            """install update upgrade dist-upgrade full-upgrade reinstall remove autoremove clean autoclean
            download""": Program(
                WRITE, "text", destructive="--purge", why="removes packages with their settings and data"
            ),
            "purge autopurge": Program(
                DESTRUCTIVE, "text", dry="-s --simulate --dry-run", why="removes packages with their settings and data"
            ),
        },
    ),
    "yum dnf zypper apk snap flatpak port choco winget": Program(
        UNKNOWN,
        flags=_PACKAGE_FLAGS,
        sub={
            "list info search provides repolist": Program(
                READ, "text", closed=True, flags="--installed --all --showduplicates"
            ),
            "install add update upgrade remove erase del uninstall clean": Program(
                WRITE, "text", destructive="--purge --delete-data"
            ),
        },
    ),
    "dpkg": Program(
        WRITE,
        read="""-l -L -s -S -p -c -I --list --listfiles --status --search --contents --info --get-selections
        --print-architecture""",
        closed=True,
        destructive="-P --purge",
    ),
    "rpm": Program(WRITE, read="-q --query", closed=True, flags="-a -i -l -f -p -R -c -d --last"),
    "pacman": Program(WRITE, "text", read="-Q --query", closed=True, flags="-i -l -e -s -o -q -d -t -m"),
    "brew": Program(
        UNKNOWN,
        read="--prefix --cellar --repository -v",
        sub={
            "list ls info search outdated deps uses leaves config desc": Program(
                READ, "text", unknown="--github --eval-all"
            ),
            "install upgrade update reinstall uninstall remove rm cleanup link unlink tap untap": Program(
                WRITE, "text", destructive="--zap"
            ),
            "services": Program(WRITE, sub={"list info": _TEXT}),
        },
    ),
}
