"""The `wardn` command."""


def main() -> None:
    from wardn.cli.app import run

    run()


if __name__ == "__main__":
    main()
