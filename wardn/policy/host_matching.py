"""Whether the hosts in a call, or in one argument, are those that a rule names."""

import re
from collections.abc import Callable
from typing import Any

from wardn.base.jsontext import strings
from wardn.guards.urls import (
    ANY_HOST,
    NO_HOST,
    has_item_without_host,
    host_glob,
    hosts_in_text,
    hosts_of_address,
    mail_hosts,
)
from wardn.policy.path_matching import Test, ValueTest
from wardn.policy.patterns import compile_globs, is_glob
from wardn.policy.subjects import Part, Subject, embedded_json

_ADDRESS_NAME = re.compile(
    r"(?:(?:^|[_-])(?i:{0})|(?<=[a-z])(?=[A-Z])(?i:{0}))s?$".format("ur[li]|href|host|hostname|domain")
)
_REMOTE = re.compile(r"(?:[\w.-]++@[\w.-]++|[\w-]++(?>\.[\w-]++)++):(?!//)")  # git@host:path, as git and scp take it
_TAKES_REMOTES = ("git ", "scp ", "rsync ", "sftp ")


def host_test(globs: list[str], sure: bool) -> Test:
    holds = _on_hosts(globs, sure)

    def test(subject: Subject, part: Part) -> bool:
        if subject.hosts is None:
            args = subject.call.args.items()
            subject.hosts = _in_arguments([(name, value) for name, value in args if value != subject.command])
        if part.command is None:
            return holds(subject.hosts)
        command = part.command
        hosts = set(subject.hosts).union(*map(hosts_of_address, command.addresses))
        for text in (command.text, *command.aliases):
            hosts |= hosts_in_text(text)
            if text.startswith(_TAKES_REMOTES):
                hosts = hosts.union(*(hosts_of_address(word) for word in text.split() if _REMOTE.match(word)))
        return holds(hosts) and not (sure and command.opaque)

    return test


def host_operator(globs: list[str], sure: bool, name: str) -> ValueTest:
    holds = _on_hosts(globs, sure)
    is_url = bool(_ADDRESS_NAME.search(name))

    def hosts(text: str) -> set[str]:
        if is_url:
            return hosts_in_text(text) | hosts_of_address(text)
        found = hosts_in_text(text) | mail_hosts(text)
        if len(text.split()) == 1 and ("@" not in text or "/" in text):  # it may be a URL without its scheme
            found |= hosts_of_address(text)
        is_mail = "@" in text and (" " in text or "/" not in text or text.lower().startswith("mailto:"))
        return found | {NO_HOST} if is_mail and has_item_without_host(text) else found

    def test(value: Any, _subject: Subject) -> bool:
        value = embedded_json(value) or value
        found = set[str]().union(*map(hosts, strings(value)))
        items = value if isinstance(value, list) else ()
        if any(isinstance(item, str) and item.strip() and not hosts(item) for item in items):
            found.add(NO_HOST)
        return holds(found)

    return test


def _on_hosts(globs: list[str], sure: bool) -> Callable[[set[str]], bool]:
    patterns = {host_glob(glob) for glob in globs}
    # A list of blocked hosts has thousands of these two kinds, which need no regex.
    names = {each for each in patterns if not is_glob(each)}
    domains = {each for each in patterns if each.startswith("*.") and not is_glob(each[2:])}
    endings, others = tuple(each[1:] for each in domains), compile_globs(tuple(patterns - names - domains))

    def is_named(host: str) -> bool:
        return host not in (NO_HOST, ANY_HOST) and (host in names or host.endswith(endings) or bool(others(host)))

    if sure:
        return lambda hosts: bool(hosts) and all(map(is_named, hosts))
    return lambda hosts: ANY_HOST in hosts or any(map(is_named, hosts))


def _in_arguments(stack: list[tuple[str, Any]]) -> set[str]:
    """The hosts of the URLs in any text, and of what stands in an argument that is named like an address."""
    hosts: set[str] = set()
    while stack:
        name, value = stack.pop()
        if isinstance(value, dict):
            stack += [*value.items(), *(("", key) for key in value)]
        elif isinstance(value, list):
            stack += [(name, item) for item in value]
        elif inner := embedded_json(value):
            stack.append((name, inner))
            hosts |= hosts_in_text(value) - {NO_HOST}
        elif isinstance(value, str):
            hosts |= hosts_in_text(value)
            if _ADDRESS_NAME.search(name):
                hosts |= hosts_of_address(value)
    return hosts
