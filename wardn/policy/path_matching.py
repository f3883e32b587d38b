"""Tests on a path, which may be spelled in many ways and start from any of the call's folders.

With `sure`, every reading must pass, and not just one, as `matching` describes.
"""

import posixpath
from collections.abc import Callable
from typing import Any

from wardn.policy import paths
from wardn.policy.patterns import TextTest, compile_glob, is_glob, literal_runs
from wardn.policy.subjects import Part, Subject

Test = Callable[[Subject, Part], bool]
ValueTest = Callable[[Any, Subject], bool]


def any_of(tests: list[ValueTest]) -> ValueTest:
    return lambda text, subject: any(test(text, subject) for test in tests)


def _normal(pattern: str, sure: bool) -> str:
    return paths.normalise(pattern if sure else paths.composed(pattern))


def same_path(path: str) -> ValueTest:
    """Whether any reading of a text leads to this path."""
    return on_readings(path, _normal(path, sure=False).__eq__, sure=False)


def path_prefix(prefix: str, sure: bool) -> ValueTest:
    folder = _normal(prefix, sure)
    start = folder.rstrip("/") + "/"

    def test(path: str) -> bool:
        if start == "./":
            return not (path + "/").startswith(("/", "../", "~/"))
        return not prefix or path.startswith(start) or path == (folder if sure else start[:-1])

    return on_readings(folder, test, sure, from_bases=not sure)


def path_glob(pattern: str, sure: bool, from_bases: bool = False) -> ValueTest:
    pattern = _normal(pattern, sure)
    forms = [pattern]
    if pattern.startswith("**/") or (not sure and pattern.startswith("*/")):
        forms.append(pattern.partition("/")[2])  # no folder at all
    if not sure:
        forms += [form.rstrip("*").rstrip("/") for form in forms if form.endswith(("/*", "/**"))]  # the folder itself
    tests = [compile_glob(form) for form in forms if form]
    if sure:
        return on_readings(pattern, lambda path: any(test(path) for test in tests), sure, from_bases)
    return on_readings(
        pattern, lambda path: any(test(path) or test(path.rstrip("/")) for test in tests), sure, from_bases
    )


def on_readings(pattern: str, test: TextTest, sure: bool, from_bases: bool = False) -> ValueTest:
    """Apply `test` to a path's readings, each put in the same terms as the pattern: absolute, `~` or relative.

    `from_bases`: a pattern that is not absolute may start at, or reach into, any of the call's folders.
    """
    floating = pattern.startswith("*") or paths.is_url(pattern)
    rooted, in_home = pattern.startswith("/"), paths.starts_at_home(pattern)
    anchored = rooted or in_home or paths.is_url(pattern)
    names_only = floating and "/" not in pattern.removeprefix("**/")  # `*secret*` is not about the folders above
    may_span_a_base = from_bases and not (sure or anchored or names_only)

    def readings(path: str, subject: Subject) -> list[str]:
        if floating:
            return [path]
        if ":" in path:
            path = paths.local(path)
        if rooted:
            return [path] if path.startswith("/") else paths.absolute(path, subject.place) or [path]
        if in_home:
            home = subject.place.home
            if not home:
                return [path]
            found = paths.absolute(path, subject.place)
            return [
                paths.normalise(f"~/{rest[0]}") if (rest := paths.beneath([each], [home])) else each for each in found
            ]
        if (from_bases or not sure) and path.startswith(("/", "../", "~")):
            found = paths.beneath(paths.absolute(path, subject.place), subject.place.bases)
            return found if sure and path.startswith("/") else [path, *found]
        return [path]

    def holds(text: str, subject: Subject) -> bool:
        found, written = [], paths.spellings(text, not sure)
        for path in written:
            found += readings(path, subject)
        if sure:
            return bool(found) and all(map(test, found))
        return any(map(matches, found)) or (may_span_a_base and any(spans_a_base(path, subject) for path in written))

    def matches(path: str) -> object:
        return test(path) or (not path.isascii() and test(paths.composed(path)))  # a base may be decomposed

    def spans_a_base(path: str, subject: Subject) -> bool:
        """`gh/hosts.yml` in `~/.config` is `**/.config/gh/**`. Only a match makes the record depend on the place."""
        if path.startswith("/") or paths.is_url(path):
            return False
        place = subject.call.place
        found = paths.absolute(path, place)
        if not any(map(matches, found if floating else paths.beneath(found, place.bases))):
            return False
        subject.used_place = True
        return True

    return holds


def path_test(patterns: list[str], sure: bool) -> Test:
    holds = any_of([path_glob(pattern, sure, from_bases=True) for pattern in patterns])
    holds_for_text = any_of([path_glob(pattern, sure) for pattern in patterns])
    file_names = [posixpath.basename(pattern).strip("*") for pattern in patterns]

    def test(subject: Subject, part: Part) -> bool:
        operands = subject.operands(part.command.paths) if part.command else []
        found = subject.named_paths + operands
        if sure:
            known = bool(found) and not (part.command and part.command.opaque)
            return known and all(holds(path, subject) for path in found)
        globs = subject.globs
        found += globs + [
            guess for each in operands + globs if is_glob(each) for guess in _expansions(each, file_names)
        ]
        return any(holds(path, subject) for path in found) or any(
            holds_for_text(text, subject) for text in subject.possible_paths
        )

    return test


def _expansions(operand: str, file_names: list[str]) -> list[str]:
    """The names in a rule that a shell glob such as `.en*` spells out. A bare `*` says too little to count."""
    folder, name = posixpath.split(operand)
    if sum(map(len, literal_runs(name))) < 2:
        return []
    if name.startswith("*."):  # nor does `*.json` aim at `service-account*.json`
        file_names = [each for each in file_names if not is_glob(each)]
    return [posixpath.join(folder, each) for each in file_names if compile_glob(name)(each)]
