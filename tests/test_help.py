from tests.support.command import wardn
from wardn.cli.app import COMMANDS


def test_help_says_what_each_command_does():
    rows = [line.strip("│ ").split() for line in wardn("--help").stdout.splitlines()]
    assert {row[0] for row in rows if len(row) > 3} >= COMMANDS.keys()
