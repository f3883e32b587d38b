"""Tests on a path, which may be spelled in many ways and start from any of the call's folders (its bases).

Each way to understand a path is a reading. With `sure`, every reading must pass and not just one; see `matching`.
"""

import functools
import posixpath
from collections.abc import Callable
from typing import Any, NamedTuple

from wardn.policy import paths
from wardn.policy.calls import Place
from wardn.policy.patterns import TextTest, compile_glob, compile_globs, fold_glob, is_glob, literal_runs
from wardn.policy.subjects import Part, Subject

Test = Callable[[Subject, Part], bool]
ValueTest = Callable[[Any, Subject], bool]


def any_of(tests: list[ValueTest]) -> ValueTest:
    if len(tests) == 1:
        return tests[0]
    return lambda text, subject: any(test(text, subject) for test in tests)


def _normal(pattern: str, sure: bool) -> str:
    return paths.normalise(pattern if sure else paths.composed(pattern))


def same_path(path: str) -> ValueTest:
    """Whether any reading of a text leads to this path."""
    normal = _normal(path, sure=False)
    return on_readings(path, normal.__eq__, sure=False, in_any_case=paths.folded(normal).__eq__)


def path_prefix(prefix: str, sure: bool) -> ValueTest:
    def under(folder: str) -> TextTest:
        start = folder.rstrip("/") + "/"
        if start == "./":
            return lambda path: not (path + "/").startswith(("/", "../", "~/"))
        return lambda path: not prefix or path.startswith(start) or path == (folder if sure else start[:-1])

    folder = _normal(prefix, sure)
    return on_readings(folder, under(folder), sure, from_bases=not sure, in_any_case=under(paths.folded(folder)))


def path_glob(patterns: list[str], sure: bool, from_bases: bool = False, any_case: bool = True) -> ValueTest:
    """Whether a path matches one of the globs. Those that take the same readings of a path are tried together."""
    alike: dict[object, list[str]] = {}
    for pattern in patterns:
        normal = _normal(pattern, sure)
        alike.setdefault(normal if sure else _Form.of(normal), []).append(normal)
    tests = []
    for group in alike.values():
        folded = [fold_glob(pattern, paths.folded) for pattern in group]
        test = _globs(group, sure)
        in_any_case = None
        if any_case and not sure:
            in_any_case = test if folded == group else _globs(folded, sure)
        tests.append(on_readings(group[0], test, sure, from_bases, in_any_case))
    return any_of(tests)


def _globs(patterns: list[str], sure: bool) -> TextTest:
    forms = patterns + [  # no folder at all
        pattern.partition("/")[2] for pattern in patterns if pattern.startswith(("**/",) if sure else ("**/", "*/"))
    ]
    if not sure:
        forms += [form.rstrip("*").rstrip("/") for form in forms if form.endswith(("/*", "/**"))]  # the folder itself
    test = compile_globs(tuple(filter(None, forms)))
    return test if sure else lambda path: test(path) or (path.endswith("/") and test(path.rstrip("/")))


class _Form(NamedTuple):
    """How a pattern writes a path. A call's path is put into the same form before the two are compared."""

    floating: bool  # it may start anywhere
    rooted: bool
    in_home: bool
    may_span_a_base: bool  # it may name the folders above one of the call's own

    @classmethod
    def of(cls, pattern: str) -> "_Form":
        floating = pattern.startswith("*") or paths.is_url(pattern)
        rooted, in_home = pattern.startswith("/"), paths.starts_at_home(pattern)
        names_only = floating and "/" not in pattern.removeprefix("**/")  # `*secret*` is not about the folders above
        return cls(floating, rooted, in_home, not (rooted or in_home or paths.is_url(pattern) or names_only))


def on_readings(
    pattern: str, test: TextTest, sure: bool, from_bases: bool = False, in_any_case: TextTest | None = None
) -> ValueTest:
    """Apply `test` to a path's readings, each put in the same form as the pattern: absolute, `~` or relative.

    `from_bases`: a pattern that is not absolute may start at, or reach into, any of the call's folders.
    `in_any_case` is `test` for a path that is `folded`. Only a refusal uses it.
    """
    readings = _Readings(_Form.of(pattern), test, sure, from_bases, in_any_case)
    return through_links(pattern, readings.all_pass if sure else readings.any_passes, sure)


class _Readings:
    """One test on the readings of a path. It marks the subject whenever the call's folders play a part."""

    def __init__(self, form: _Form, test: TextTest, sure: bool, from_bases: bool, in_any_case: TextTest | None) -> None:
        self._floating, self._rooted, self._in_home, may_span_a_base = form
        self._may_span_a_base = may_span_a_base and from_bases and not sure
        self._may_start_outside = from_bases or not sure
        self._test, self._in_any_case, self._sure = test, in_any_case, sure

    def all_pass(self, text: str, subject: Subject) -> bool:
        found = []
        for path in paths.spellings(text, compose=False):
            found += self._readings(path, subject, subject.call.place)
        return bool(found) and all(map(self._test, found))

    def any_passes(self, text: str, subject: Subject) -> bool:
        written, place = paths.spellings(text), subject.call.place
        if self._one_passes(subject, written, place, self._test):
            return True
        if self._in_any_case is None:
            return False
        folded = [*map(paths.folded, written)], _folded(place), self._in_any_case
        if folded == (written, place, self._test) or not self._one_passes(subject, *folded):
            return False
        subject.needs_revision(2)
        return True

    def _one_passes(self, subject: Subject, written: list[str], place: Place, test: TextTest) -> bool:
        for path in written:
            if _matches(test, self._readings(path, subject, place)):
                return True
        if not self._may_span_a_base:
            return False
        for path in written:
            # `gh/hosts.yml` in `~/.config` is `**/.config/gh/**`. Only a match makes the record depend on the place.
            if not (path.startswith("/") or paths.is_url(path)):
                found = paths.absolute(path, place)
                if _matches(test, found if self._floating else paths.beneath(found, place.bases)):
                    subject.used_place = True
                    return True
        return False

    def _readings(self, path: str, subject: Subject, place: Place) -> list[str]:
        if self._floating:
            return [path]
        if ":" in path:
            path = paths.local(path)
        if self._rooted:
            if path.startswith("/"):
                return [path]
            subject.used_place = True
            return paths.absolute(path, place) or [path]
        if self._in_home:
            subject.used_place = True
            return [_from_home(each, place.home) for each in paths.absolute(path, place)] if place.home else [path]
        if not (self._may_start_outside and path.startswith(("/", "../", "~"))):
            return [path]
        subject.used_place = True
        found = paths.beneath(paths.absolute(path, place), place.bases)
        return found if self._sure and path.startswith("/") else [path, *found]


def _from_home(path: str, home: str) -> str:
    """An absolute path, written with `~` if it is in the home folder."""
    rest = paths.beneath([path], [home])
    return paths.normalise(f"~/{rest[0]}") if rest else path


def _matches(test: TextTest, readings: list[str]) -> bool:
    for path in readings:  # noqa: SIM110  (no generator on the hot path)
        if test(path) or (not path.isascii() and test(paths.composed(path))):  # a base may be decomposed
            return True
    return False


@functools.lru_cache(256)
def _folded(place: Place) -> Place:
    return Place(tuple(map(paths.folded, place.bases)), paths.folded(place.home))


def through_links(pattern: str, test: ValueTest, sure: bool) -> ValueTest:
    """A link's target is one more reading of a path. An allow rule trusts the links that its own pattern spells out."""

    def holds(text: str, subject: Subject) -> bool:
        if subject.call.disk is None:
            return test(text, subject)
        if not sure:
            return test(text, subject) or any(test(link.target, subject) for link in subject.links(text))
        links = [link for link in subject.links(text) if link.via]
        named = paths.absolute(pattern, subject.place) if links else []
        return test(text, subject) and all(
            any(paths.is_within(path, link.via) for path in named) or test(link.target, subject) for link in links
        )

    return holds


def path_test(patterns: list[str], sure: bool, opened: bool = False) -> Test:
    """With `opened`, only the files that the call opens count, and a pattern with a `!` in front makes an exception."""
    exceptions = [pattern[1:] for pattern in patterns if opened and pattern.startswith("!")]
    patterns = [pattern for pattern in patterns if not (opened and pattern.startswith("!"))]
    holds = path_glob(patterns, sure, from_bases=True)
    holds_for_text = path_glob(patterns, sure)
    if opened:
        holds, holds_for_text = (_with_exceptions(each, exceptions, sure) for each in (holds, holds_for_text))
    file_names = [posixpath.basename(pattern).strip("*") for pattern in patterns]

    def test(subject: Subject, part: Part) -> bool:
        operands: list[str] = []
        if part.command:
            operands = _opened(subject, part) if opened else subject.operands(part.command.paths)
        if sure:
            known = bool(operands or subject.named_paths) and not (part.command and part.command.opaque)
            return known and all(holds(path, subject) for path in operands) and subject.once(arguments_hold)
        return any_holds(operands, operands, subject) or subject.once(arguments_hold)

    def arguments_hold(subject: Subject) -> bool:
        """The same for every part of a call."""
        if sure:
            return all(holds(path, subject) for path in subject.named_paths)
        globs = subject.globs
        return any_holds(subject.named_paths + globs, globs, subject) or any(
            holds_for_text(text, subject) for text in subject.possible_paths
        )

    def any_holds(found: list[str], globs: list[str], subject: Subject) -> bool:
        guesses = [guess for each in globs if is_glob(each) for guess in _names_matching(each, file_names)]
        if guesses:
            subject.needs_revision(2)  # since then, a guess ignores case
        return any(holds(path, subject) for path in found + guesses)

    return test


def _opened(subject: Subject, part: Part) -> list[str]:
    assert part.command
    own = subject.call.disk.own_env if subject.call.disk else ()
    return subject.operands(part.command.opens) + [
        each for each in subject.operands(part.command.loads) if each not in own
    ]


def _with_exceptions(holds: ValueTest, exceptions: list[str], sure: bool) -> ValueTest:
    is_excepted = path_glob(exceptions, not sure, from_bases=True)

    def test(path: str, subject: Subject) -> bool:
        disk = subject.call.disk
        return holds(path, subject) and not is_excepted(path, subject) and (sure or not disk or path not in disk.public)

    return test


def _names_matching(operand: str, file_names: list[str]) -> list[str]:
    """The names in a rule that a shell glob such as `.en*` spells out. A bare `*` says too little to count."""
    folder, name = posixpath.split(operand)
    if sum(map(len, literal_runs(name))) < 2:
        return []
    if name.startswith("*."):  # nor does `*.json` aim at `service-account*.json`
        file_names = [each for each in file_names if not is_glob(each)]
    fits, fits_folded = compile_glob(name), compile_glob(fold_glob(name, paths.folded))
    return [posixpath.join(folder, each) for each in file_names if fits(each) or fits_folded(paths.folded(each))]
