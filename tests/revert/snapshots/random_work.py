"""Random operations on the files of a scratch folder."""

import contextlib
import os
import shutil

NAMES = "abc"


def operate(folder, rng):
    """Few names, so that operations often meet. One that the system refuses does nothing."""
    path, other = (folder.joinpath(*rng.choices(NAMES, k=rng.choice([1, 1, 2, 2, 3]))) for _ in range(2))
    if any(os.path.realpath(each.parent) != str(each.parent) for each in (path, other)):
        return
    data = rng.randbytes(rng.choice([8, 8, 3000]))
    with contextlib.suppress(OSError):
        match rng.choice(
            ["write"] * 4 + ["folder"] * 3 + ["append", "patch", "remove", "move", "move", "link", "mode"]
        ):
            case "write" if not path.is_symlink():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
            case "append" | "patch" as how if not path.is_symlink():
                with path.open("ab" if how == "append" else "r+b") as file:
                    file.write(data[:4])
            case "folder":
                path.mkdir(parents=True)
            case "remove":
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            case "move":
                os.rename(path, other)
            case "link":
                path.symlink_to(f"nowhere-{data[:4].hex()}" if rng.random() < 0.5 else folder)
            case "mode" if not path.is_symlink():
                path.chmod(rng.choice([0o700, 0o750, 0o755]))
