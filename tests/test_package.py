"""The layers, the disk cache, and other CPUs."""

import ast
import platform
import re
import shutil
from pathlib import Path

import pytest

import mvdist
from mvdist.kernels.compiler.vectors import LANES

from support import run_script

PACKAGE = Path(mvdist.__file__).parent
SOURCES = {*PACKAGE.rglob("*.py"), *(PACKAGE / "kernels").rglob("*.py")}
LAYERS = [
    "kernels.compiler", "kernels.maths", "kernels.blocks", "kernels.variates", "kernels.run",
    "kernels.factors", "kernels.laws", "kernels", "_core", "_factors", "graphs", "laws",
]  # fmt: skip
DRAW = "import mvdist; print(mvdist.__file__, mvdist.Dirichlet([1, 2]).sample(rng=1)[0])"


def imports(path):
    """The absolute names that a module imports."""
    package = ("mvdist", *path.relative_to(PACKAGE).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            yield from (".".join(filter(None, (*base, node.module, a.name))) for a in node.names)


def layer(module):
    within = (i for i, name in enumerate(LAYERS) if f"{module}.".startswith(f"mvdist.{name}."))
    return next(within, len(LAYERS))


def test_imports_run_one_way():
    assert len(SOURCES) > 70
    for path in SOURCES:
        own = layer(".".join(("mvdist", *path.relative_to(PACKAGE).with_suffix("").parts)))
        for name in imports(path):
            assert not name.startswith("mvdist") or layer(name) <= own, (path, name)
            assert not (name.startswith("scipy") and "kernels" in path.parts), path


def test_a_draw_loads_one_law_from_the_cache_and_no_scipy_stats():
    mvdist.Dirichlet([1, 2]).sample()
    script = """
        import sys, mvdist
        from mvdist.kernels.laws import counts, dirichlet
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
    source = installed / "kernels/variates/bits.py"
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
    source = installed / "kernels/compiler/vectors.py"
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
