"""`wardn demo`."""

import tempfile
from pathlib import Path

from wardn.base.errors import WardnError

PATIENCE_S = 120


def demo(*, keep: Path | None = None) -> None:
    """See a wrecked project come back, and on two embedded servers: allow, refuse, hold, replay, revert and diff.

    Example: `wardn demo --keep tour`

    Parameters
    ----------
    keep
        Work in this new folder and leave it, to look at the policy and ledgers. Default: a temporary one.
    """
    import trio

    from wardn.demo.story import Story

    async def tell(folder: Path) -> None:
        with trio.move_on_after(PATIENCE_S):
            await Story(folder.resolve()).tell()
            return
        raise WardnError(f"the demo did not finish within {PATIENCE_S} s")

    if keep and keep.exists() and any(keep.iterdir()):
        raise WardnError(f"--keep {keep}: that folder is not empty")
    with tempfile.TemporaryDirectory(prefix="wardn-demo-") as scratch:
        try:
            trio.run(tell, keep or Path(scratch))
        except* SystemExit:  # whoever read the output has left, as `head` does
            raise SystemExit(1) from None
