"""Run `check_numba.py` under each minor Numba that pyproject.toml allows, in environments under a folder."""

import os
import platform
import subprocess
import sys
import tomllib
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
HAS_TBB = sys.platform == "linux" and platform.machine() == "x86_64"  # Intel has no wheel for Arm


def environments() -> dict[str, list[str]]:
    """The oldest Numba comes with the oldest NumPy and SciPy, and each other is its newest patch."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = {each.name: each for each in map(Requirement, project["dependencies"])}
    allowed, found = needs.pop("numba").specifier, {}
    for minor in (minor for minor in range(100) if f"0.{minor}.99" in allowed):
        others = [
            str(each) if found else f"{each}.*".replace(">=", "==") for each in needs.values()
        ]
        found[f"0.{minor}"] = [f"numba{allowed},==0.{minor}.*", *others, *["tbb"] * HAS_TBB]
    return found


def check(folder: Path, requirements: list[str]) -> bool:
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    install = [sys.executable, "-m", "pip", "--python", python, "install", "-qq", "--no-compile"]
    settings = {
        "PYTHONPATH": os.pathsep.join(map(str, (ROOT, ROOT / "tests"))),
        "LD_LIBRARY_PATH": str(folder / "lib"),  # where TBB's wheel puts its library
        "NUMBA_CACHE_DIR": str(folder / "cache"),
        "NUMBA_THREADING_LAYER": "tbb" if HAS_TBB else "default",
    }
    subprocess.run([*install, *requirements], check=True)
    script = ROOT / "tools/check_numba.py"
    return not subprocess.run([python, script], env=os.environ | settings, check=False).returncode


if __name__ == "__main__":
    home, wanted = Path(sys.argv[1]).absolute(), environments()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(check, (home / f"numba-{name}" for name in wanted), wanted.values()))
    if failed := [name for name, ok in zip(wanted, passed, strict=True) if not ok]:
        sys.exit(f"Failed under Numba {', '.join(failed)}")
