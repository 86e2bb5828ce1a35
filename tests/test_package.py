"""The layers, the disk cache, and other CPUs."""

import ast
import platform
import re
import shutil
from pathlib import Path

import pytest

import mvdist
from mvdist.kernels.simd import LANES

from support import run_script

PACKAGE = Path(mvdist.__file__).parent
ADAPTERS = {"functions", "generator", "stats", "jit", "plot"}
DRAW = "import mvdist; print(mvdist.__file__, mvdist.Dirichlet([1, 2]).sample(rng=1)[0])"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, node.module or alias.name) for alias in node.names)


def layer(module):
    name = module.split(".")[0]
    return 0 if name == "kernels" else 1 if name.startswith("_") else 3 if name in ADAPTERS else 2


def test_imports_run_one_way():
    for path in (PACKAGE / "kernels").glob("*.py"):
        assert all(
            level < 2 and not name.startswith(("mvdist", "scipy")) for level, name in imports(path)
        ), path
    for path in set(PACKAGE.glob("*.py")) - {PACKAGE / "__init__.py"}:
        assert all(layer(name) <= layer(path.stem) for level, name in imports(path) if level), path


def test_a_draw_loads_one_law_from_the_cache_and_no_scipy_stats():
    mvdist.Dirichlet([1, 2]).sample()
    script = """
        import sys, mvdist
        from mvdist.kernels import counts, dirichlet
        mvdist.Dirichlet([1, 2]).sample()
        hits = sum(dirichlet.draw_dirichlet.stats.cache_hits.values())
        print(hits, counts.draw_multinomial.signatures, "scipy.stats" in sys.modules)
    """
    assert run_script(script) == "1 [] False"


@pytest.fixture
def installed(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "mvdist", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path / "mvdist"


def test_an_edit_to_a_callee_is_never_stale(installed):
    before = run_script(DRAW, installed.parent)
    assert before.startswith(str(installed))
    source = installed / "kernels" / "bits.py"
    source.write_text(source.read_text().replace("0xD2511F53", "0xD2511F55"))
    assert run_script(DRAW, installed.parent) != before


def test_an_install_with_nowhere_to_write(installed):
    # A file in place of each directory stops root too, which permissions would not.
    blocked = installed / "kernels" / "__pycache__"
    blocked.touch()
    found = run_script(
        DRAW, installed.parent, HOME=blocked, XDG_CACHE_HOME=blocked, NUMBA_CACHE_DIR=blocked
    )
    assert float(found.split()[-1]) == mvdist.Dirichlet([1, 2]).sample(rng=1)[0]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 features")
def test_the_other_vector_width_draws_the_same(installed):
    """With the other number of lanes, and for the plainest CPU, which has neither AVX nor FMA."""
    source = installed / "kernels" / "simd.py"
    edited, count = re.subn(
        "^LANES = .*", f"LANES = {24 - LANES}", source.read_text(), flags=re.MULTILINE
    )
    assert count == 1
    source.write_text(edited)
    script = """
        import hashlib, mvdist as M
        shape = [[2, 1, 0], [1, 2, 1], [0, 1, 2]]
        laws = M.MultivariateT([0] * 3, shape, 0.9), M.DirichletMultinomial(300, [0.3, 2, 5])
        print([hashlib.sha256(law.sample(30_001, rng=1)).hexdigest() for law in laws])
    """
    assert run_script(script, installed.parent, NUMBA_CPU_NAME="generic") == run_script(script)
