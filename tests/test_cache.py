"""The disk cache, ours and users', never runs the wrong code."""

import platform
import re
import shutil
import textwrap
from pathlib import Path

import pytest

import mvdist
from mvdist.kernels.compiler.types import LANES

from support import run_script

PACKAGE = Path(mvdist.__file__).parent
DRAW = """
    import mvdist
    x = mvdist.FrankCopula(0).sample(rng=1)[0]
    print(x, mvdist.kernels.compiler.functions.lowered.cache_info().misses > 0)
"""
EXPECTED = mvdist.FrankCopula(0).sample(rng=1)[0]
COMPILED, LOADED = f"{EXPECTED} True", f"{EXPECTED} False"
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 features")


class Install:
    def __init__(self, folder):
        shutil.copytree(PACKAGE, folder / "mvdist", ignore=shutil.ignore_patterns("__pycache__"))
        self.folder, self.kernels = folder, folder / "mvdist/kernels"

    def run(self, script=DRAW, **environment):
        home = self.folder / "home"
        settings = {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": "", **environment}
        return run_script(script, self.folder, **settings)

    def edit(self, name, pattern, replacement):
        text, count = re.subn(pattern, replacement, (self.kernels / name).read_text(), flags=re.M)
        assert count == 1
        (self.kernels / name).write_text(text)

    def stored(self):
        return list((self.kernels / "__pycache__").glob("mvdist_*"))


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_an_edit_to_a_callee_is_never_stale(install):
    assert [install.run(), install.run()] == [COMPILED, LOADED]
    install.edit("variates/bits.py", "0xD2511F53", "0xD2511F55")
    assert float(install.run().split()[0]) != EXPECTED


def test_a_damaged_file_is_compiled_again(install):
    install.run()
    (path,) = install.stored()
    whole, middle = path.read_bytes(), path.stat().st_size // 2
    changed = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for damaged in (b"", whole[:middle], changed):
        path.write_bytes(damaged)
        assert install.run() == COMPILED
    assert install.run() == LOADED


def test_a_cache_that_cannot_be_written(install):
    # Permissions would not stop root.
    read_only = "import os\nos.replace = lambda *_: os.mkdir('/')\n" + textwrap.dedent(DRAW)
    assert [install.run(read_only), install.stored()] == [COMPILED, []]
    install.run()
    assert install.run(read_only) == LOADED


def test_an_install_that_cannot_be_written_uses_the_users_folder(install):
    (install.kernels / "__pycache__").touch()
    assert [install.run(), install.run()] == [COMPILED, LOADED]


@on_x86
def test_each_cpu_has_its_own_files(install):
    assert [install.run(), install.run(NUMBA_CPU_NAME="generic")] == [COMPILED] * 2
    first, second = install.stored()
    contents = first.read_bytes(), second.read_bytes()
    second.write_bytes(contents[0])
    first.write_bytes(contents[1])
    assert install.run() == COMPILED


@on_x86
def test_the_other_vector_width_draws_the_same(install):
    """It runs for the plainest CPU, which has neither AVX nor FMA."""
    script = """
        import hashlib, mvdist as M
        shape = [[2, 1, 0], [1, 2, 1], [0, 1, 2]]
        laws = M.MultivariateT([0] * 3, shape, 0.9), M.DirichletMultinomial(300, [0.3, 2, 5])
        print([hashlib.sha256(law.sample(30_001, rng=1)).hexdigest() for law in laws])
    """
    assert install.run(script, NUMBA_CPU_NAME="generic", MVDIST_LANES=24 - LANES) == run_script(
        script
    )


USER = """
import numba, numpy as np, mvdist

@numba.njit(cache=True)
def plain(rng, v, m):
    return mvdist.jit.multivariate_normal(rng, v, m)

@numba.njit(cache=True)
def canonical(rng, v, m):
    return mvdist.jit.multivariate_normal_canonical(rng, v, m)

@numba.njit(cache=True)
def built(rng, law):
    return mvdist.jit.sample(rng, law)

@numba.njit(cache=True)
def misshapen(rng):
    return mvdist.jit.dirichlet(rng, np.ones((2, 2)))

def check(function):
    make = mvdist.MultivariateNormal
    v, m = np.ones(2), 9 * np.eye(2)
    law = make(v, m) if function is plain else make.from_canonical(v, m)
    right = (function(np.random.default_rng(1), v, m) == law.sample(rng=1)).all()
    print(right, len(function.stats.cache_hits))
"""


def test_users_cached_functions_keep_their_laws_and_follow_an_upgrade(install):
    (install.folder / "study.py").write_text(USER)
    for name in ("plain", "canonical"):
        assert install.run(f"from study import *; check({name})") == "True 0"
    assert install.run("from study import *; check(plain); check(canonical)") == "True 1\nTrue 1"
    install.edit("variates/bits.py", "0xD2511F53", "0xD2511F55")
    assert [install.run("from study import *; check(plain)") for _ in range(2)] == [
        "True 0",
        "True 1",
    ]


def test_a_cached_function_outlives_the_name_of_a_record(install):
    (install.folder / "study.py").write_text(USER)
    script = """
        from study import *
        law = mvdist.FrankCopula(0)
        print((built(np.random.default_rng(1), law) == law.sample(rng=1)).all(), len(built.stats.cache_hits))
    """
    assert [install.run(script), install.run(script)] == ["True 0", "True 1"]
    install.edit("laws/copulas/archimedean.py", "^class Independent", "class Unrelated")
    install.edit("laws/copulas/archimedean.py", "law: Independent", "law: Unrelated")
    install.edit("../laws/copulas/archimedean.py", "draws.Independent if", "draws.Unrelated if")
    assert [install.run(script), install.run(script)] == ["True 0", "True 1"]


def test_a_cached_function_that_calls_no_sampler_raises_again(tmp_path):
    (tmp_path / "study.py").write_text(USER)
    script = """
        from study import *
        try:
            misshapen(np.random.default_rng(1))
        except ValueError as error:
            print("not a batch" in str(error), len(misshapen.stats.cache_hits))
    """
    assert [run_script(script, tmp_path) for _ in range(2)] == ["True 0", "True 1"]


def test_an_upgrade_inside_a_zip_is_never_stale(install):
    def run_zipped():
        archive = shutil.make_archive(
            install.folder / "zipped/lib", "zip", install.folder, "mvdist"
        )
        script = f"import sys; sys.path.insert(0, {archive!r})\n{textwrap.dedent(DRAW)}"
        return install.run(script + "assert '.zip' in mvdist.__file__")

    assert [run_zipped(), run_zipped()] == [COMPILED, LOADED]
    install.edit("variates/bits.py", "0xD2511F53", "0xD2511F55")
    assert float(run_zipped().split()[0]) != EXPECTED
