"""A real HAProxy in front of some ports of this machine: round robin for each request, with no stickiness."""

import contextlib
import csv
import shutil
import subprocess
import urllib.request

import pytest

from tests.support.client import eventually
from tests.support.ports import reserved_port
from tests.support.processes import watch

_CONFIG = """
global
    maxconn 1000
defaults
    mode http
    timeout connect 5s
    timeout client 60s
    timeout server 60s
    timeout check 5s
listen wardn
    bind 127.0.0.1:{port}
    balance roundrobin
    option httpchk GET /healthz
    default-server check inter 200ms fall 1 rise 1
    stats enable
    stats uri /balancer
"""


def program():
    return shutil.which("haproxy") or shutil.which("haproxy", path="/usr/sbin")


class Balancer:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}/mcp"

    def replicas(self):
        """HAProxy's figures for each, such as `status`, and `lbtot` for the requests that it was given."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(OSError), opener.open(f"http://127.0.0.1:{self.port}/balancer;csv") as page:
            rows = csv.DictReader(page.read().decode().splitlines())
            return [row for row in rows if row["svname"].startswith("replica")]
        return []

    def wait_until_up(self, count):
        eventually(lambda: sum(each["check_status"] == "L7OK" for each in self.replicas()) == count)


@contextlib.contextmanager
def running_balancer(folder, ports, port=0):
    """Skips the test where HAProxy is not installed."""
    if program() is None:
        pytest.skip("needs HAProxy")
    balancer = Balancer(reserved_port(port))
    servers = "".join(f"    server replica{number} 127.0.0.1:{each}\n" for number, each in enumerate(ports))
    (folder / "haproxy.cfg").write_text(_CONFIG.format(port=balancer.port) + servers)
    with (
        open(folder / "haproxy.log", "w+") as log,
        subprocess.Popen([program(), "-f", folder / "haproxy.cfg"], stdout=log, stderr=log) as process,
    ):
        watch(process, log)
        try:
            balancer.wait_until_up(len(ports))
            yield balancer
        finally:
            process.terminate()
