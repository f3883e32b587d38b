"""The NAME=VALUE pairs of `--var`."""

from collections.abc import Sequence

from wardn.base.errors import WardnError


def parse_vars(pairs: Sequence[str]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise WardnError(f"--var {pair}: write it as NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)
