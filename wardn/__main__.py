"""The `wardn` command."""

import sys

_HOSTS = ("claude", "codex", "gemini")


def main() -> None:
    words = sys.argv[1:]
    if len(words) > 1 and words[0] == "hook" and words[1] in _HOSTS and not {"-h", "--help"} & set(words):
        from wardn.hooks import client  # runs before each of an agent's tools, so it cannot wait for cyclopts

        sys.exit(client.main(words[1], words[2:]))

    from wardn.cli.app import run

    run()


if __name__ == "__main__":
    main()
