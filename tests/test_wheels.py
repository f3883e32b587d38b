"""Installing wardn on a Mac needs no compiler."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging.markers import Marker

PACKAGES = tomllib.loads((Path(__file__).parents[1] / "uv.lock").read_text())["package"]


def needed(wanted, machine, found):
    """The locked packages that a list of dependencies brings onto this machine."""
    for each in wanted:
        if "marker" not in each or Marker(each["marker"]).evaluate(machine):
            [package] = [
                p for p in PACKAGES if p["name"] == each["name"] and each.get("version") in (None, p.get("version"))
            ]
            extras = [
                dependency for extra in each.get("extra", ()) for dependency in package["optional-dependencies"][extra]
            ]
            found[package["name"]] = package
            needed([*package.get("dependencies", ()), *extras], machine, found)
    return found


@pytest.mark.parametrize("processor", ["x86_64", "arm64"])
@pytest.mark.parametrize("minor", [11, 12, 13, 14])
def test_each_dependency_has_a_wheel_for_macos_13(processor, minor):
    machine = {"sys_platform": "darwin", "platform_machine": processor, "python_full_version": f"3.{minor}.0"}
    fits = re.compile(rf"-none-any|(cp3{minor}|abi3)-.*macosx_1[0-3]_\d+_({processor}|universal2)")
    packages = needed([{"name": "wardn"}], machine, {})
    lacking = [name for name, p in packages.items() if not any(fits.search(w["url"]) for w in p.get("wheels", ()))]
    assert lacking == ["wardn"] and "cryptography" in packages
