"""The `wardn` command."""

import gc
import os
import sys

from wardn.hooks.hosts import HOOK_HOSTS


def main() -> None:
    _fill_closed_streams()
    gc.set_threshold(20_000)  # imports and batches make many objects, and next to no cycles
    sys.setswitchinterval(0.0005)  # a thread that screens a large text must not keep the event loop waiting
    words = sys.argv[1:]
    if len(words) > 1 and words[0] == "hook" and words[1] in HOOK_HOSTS and not {"-h", "--help"} & set(words):
        from wardn.hooks import client  # runs before each of an agent's tools, so it cannot wait for cyclopts

        sys.exit(client.main(words[1], words[2:]))
    if words == ["--version"]:  # cyclopts would load rich to print it
        from wardn.base.version import __version__

        print(f"wardn {__version__}")
        return

    from wardn.cli.app import run

    run()


def _fill_closed_streams() -> None:
    """Or the next file to be opened, such as a ledger, would take a closed stream's number and get its output."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


if __name__ == "__main__":
    main()
