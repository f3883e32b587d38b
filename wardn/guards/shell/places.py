"""What a path is, judging by its name: scratch, a device, part of the system."""

import posixpath
import re

from wardn.guards.shell.words import RuntimeWord, name_set, runtime_word

_TEMP_FOLDERS = ("/tmp/", "/var/tmp/", "/private/tmp/", "/private/var/tmp/", "/dev/shm/", "/var/folders/")
_CACHE_FOLDERS = ("~/.cache/", "~/Library/Caches/", "~/.npm/_cacache", "/var/cache/", "/var/lib/apt/lists/")
_GENERATED = name_set(
    """node_modules bower_components __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox .eggs
    .venv .next .nuxt .svelte-kit .turbo .parcel-cache .vite .angular .docusaurus .astro .output .expo .sass-cache
    .nyc_output .eslintcache .ipynb_checkpoints .coverage htmlcov .DS_Store Thumbs.db CMakeFiles CMakeCache.txt
    DerivedData .terraform .dart_tool .stack-work dist-newstyle .zig-cache zig-out storybook-static
    playwright-report a.out nohup.out Pods .serverless .aws-sam cdk.out .nx .swc bazel-out bazel-bin bazel-testlogs
    .cxx .bloop .jekyll-cache .phpunit.cache .phpunit.result.cache .stylelintcache .pytype .pyre .benchmarks
    .vscode-test autom4te.cache elm-stuff lcov.info npm-debug.log yarn-error.log yarn-debug.log pnpm-debug.log"""
)
# Names that mean build output inside a project, and may mean anything near the root or among sources.
_OUTPUT_FOLDERS = name_set(
    """build _build .build dist target coverage coverage.xml coverage.out .cache .gradle .tmp venv _site
    cmake-build-debug cmake-build-release test-results"""
)
_TOP_OUTPUT_FOLDERS = ("out", "obj", "tmp", "temp")
_GENERATED_SUFFIXES = tuple(
    name_set(
        """.pyc .pyo .py[co] .o .class .tmp .egg-info .tsbuildinfo .gcda .gcno .profraw .dSYM .swp .swo .aux .toc
        .synctex.gz .fdb_latexmk"""
    )
)
_SYSTEM_FOLDERS = name_set(
    "bin boot dev etc lib lib32 lib64 opt proc sbin srv sys usr var mnt media Volumes System Library Applications"
)
_SINKS = frozenset(("/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/fd/1", "/dev/fd/2"))
_DISK = (
    r"/dev/(?:[shv]d[a-z*?\[$]|xvd|nvme|mmcblk|r?disk|md[\d/]|dm-|mapper/|loop|nbd|ada?\d|da\d|mtd|k?mem$|root$|vg|zvol)"
    r"|/proc/sysrq-trigger"
)
_VITAL = r"/etc/(?:passwd|shadow|group|sudoers|fstab|hosts)$|/boot/|(?:.*/)?\.ssh/(?:id_\w++|authorized_keys)$"


def within(folder: str, path: str) -> str:
    """`path` as seen from where the command line starts, given the folder that it has moved to."""
    if not folder or path.startswith(("/", "~")) or (isinstance(path, RuntimeWord) and path.startswith(("$", "`"))):
        return path
    full = f"{folder.removesuffix('/')}/{path}"
    return runtime_word(full) if isinstance(folder, RuntimeWord) or isinstance(path, RuntimeWord) else full


def is_sink(path: str) -> bool:
    """Whether writing there stores nothing."""
    return path in _SINKS and not isinstance(path, RuntimeWord)


def is_disk(path: str) -> bool:
    return ("dev" in path or "proc" in path) and re.match(_DISK, _normal(path)) is not None


def is_vital(path: str) -> bool:
    """Whether replacing the file locks people out or stops the machine from starting."""
    return ("etc" in path or "boot" in path or ".ssh" in path) and re.match(_VITAL, _normal(path)) is not None


def is_system_root(path: str) -> bool:
    """Whether the path is the root, a home folder or a folder of the system, or everything in one."""
    names = _normal(path).removesuffix("*").strip("/").split("/")
    if path.startswith("~"):
        return len(names) == 1
    return path.startswith("/") and len(names) == 1 and names[0] in _SYSTEM_FOLDERS | {"", "home", "root", "Users"}


def is_scratch(path: str) -> bool:
    """Whether the path lies under a temp folder or is build output, so that removing it loses nothing."""
    path = _normal(path)
    names = path.split("/")
    if re.search(r"(?<![^/])\.[*?\[][^/]*+/", path):  # `.*/` may be `../`
        return False
    if ".git" in names and not path.startswith(_TEMP_FOLDERS):
        return path.endswith(".lock")
    if path.startswith(_TEMP_FOLDERS + _CACHE_FOLDERS) or re.match(
        r"(?i)[a-z]:\\(?:windows\\)?temp\\\w(?!.*\.\.)", path
    ):
        return True
    if not names[0] and names[1] in _SYSTEM_FOLDERS and not path.startswith(("/usr/src/", "/var/www/")):
        return False
    if not _GENERATED.isdisjoint(names) or path.endswith(_GENERATED_SUFFIXES) or names[-1].startswith(".coverage."):
        return True
    if names[0] in _TOP_OUTPUT_FOLDERS or re.search(r"(?<![^/])(?:bin|obj)/(?:Debug|Release)(?![^/])", path):
        return True
    depth = 0  # above this, a name such as `build` is not inside a project
    if names[0] in ("", "~"):
        depth = 4 if path.startswith(("/home/", "/Users/")) else 2
    for index, name in enumerate(names):
        if name in _OUTPUT_FOLDERS:
            return index >= depth and not {"src", "**"} & set(names[max(index - 1, 0) : index])
    return False


def is_plain(path: str) -> bool:
    """Whether a path or pattern surely means on this disk what it says. `host:dir` and `~user` do not."""
    return not (isinstance(path, RuntimeWord) or re.search(r"[:\\]|\[\^|^~[^/]|^\$", path) or is_system_root(path))


def may_overlap(path: str, other: str) -> bool:
    """Whether one of two paths or patterns may lie in the other."""
    first, second = (re.split(r"[*?\[$`]", _normal(each) + "/")[0] for each in (path, other))
    if any(each.startswith(("./", "../")) for each in (first, second)) or (first[:1] in "/~") != (second[:1] in "/~"):
        return True
    return first.startswith(second) or second.startswith(first)


def _normal(path: str) -> str:
    path = posixpath.normpath(path)
    return path[1:] if path.startswith("//") else path
