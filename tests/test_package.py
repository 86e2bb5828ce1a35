"""The layers, the disk cache, and other CPUs."""

import ast
import graphlib
from pathlib import Path

import mvdist

from support import run_script

PACKAGE = Path(mvdist.__file__).parent
SOURCES = {*PACKAGE.rglob("*.py"), *(PACKAGE / "kernels").rglob("*.py")}
LAYERS = [
    "kernels.compiler", "kernels.inputs", "kernels.maths", "kernels.blocks", "kernels.variates",
    "kernels.run", "kernels.factors", "kernels.laws", "kernels.boxes", "kernels", "_core",
    "_factors", "_boxes", "graphs", "laws",
]  # fmt: skip


def imports(path):
    """The absolute names that a module imports."""
    package = ("mvdist", *path.relative_to(PACKAGE).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            yield from (".".join(filter(None, (*base, node.module, a.name))) for a in node.names)


def module_name(path):
    parts = path.relative_to(PACKAGE).with_suffix("").parts
    return ".".join(("mvdist", *parts)).removesuffix(".__init__")


def layer(module):
    within = (i for i, name in enumerate(LAYERS) if f"{module}.".startswith(f"mvdist.{name}."))
    return next(within, len(LAYERS))


def test_imports_run_one_way():
    assert len(SOURCES) > 70
    for path in SOURCES:
        own = layer(module_name(path))
        for name in imports(path):
            assert not name.startswith("mvdist") or layer(name) <= own, (path, name)
            assert not (name.startswith("scipy") and "kernels" in path.parts), path


def test_no_imports_run_in_a_circle():
    """Those inside functions, and those for type checkers, count too."""
    modules = {module_name(path): path for path in SOURCES}
    needs = {
        module: {name if name in modules else name.rpartition(".")[0] for name in imports(path)}
        - {module}
        for module, path in modules.items()
    }
    assert "mvdist.laws.copulas.conditional" in needs["mvdist.laws.joint"]
    graphlib.TopologicalSorter(needs).prepare()  # it raises with the modules of a circle


def test_a_draw_compiles_nothing_from_a_warm_cache_and_loads_no_scipy():
    mvdist.Dirichlet([1, 2]).sample()
    script = """
        import sys, mvdist
        mvdist.Dirichlet([1, 2]).sample()
        print(mvdist.kernels.compiler.functions.lowered.cache_info().misses, "scipy.stats" in sys.modules)
    """
    assert run_script(script) == "0 False"


def test_only_the_compiler_uses_numbas_internals():
    for path in SOURCES:
        public = ("numba", "numba.extending.overload")
        used = [name for name in imports(path) if name.startswith(("numba", "llvmlite"))]
        assert path.parent.name == "compiler" or set(used) <= set(public), path
