# Each target sets up what it needs in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Peers for the benchmarks. A row is skipped where its peer does not install.
PEERS := mkl_random randompack statsmodels pyvinecopulib "scikit-sparse<0.5"
# The two variables would hold OpenBLAS below its best. CHOLMOD starts OpenMP threads of its own.
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE OMP_THREAD_LIMIT=1 $(BIN)/pytest --benchmark-only

DISTRIBUTIONS := $(patsubst %,tests/test_%.py,laws univariate counts elliptical truncated copulas tails)
# It compiles every sampler a second time, and so runs in `memory`, which does that anyway.
BOTH_WIDTHS := tests/test_widths.py::test_the_other_width_draws_the_same

.PHONY: test bench studies grid lint bounds memory versions wheel

test: $(VENV)/.installed
	$(BIN)/pytest --numprocesses=2 --dist=loadfile --deselect=$(BOTH_WIDTHS)

bench: $(VENV)/.peers
	$(BENCH)

studies: $(VENV)/.installed
	$(BENCH) --studies --benchmark-quiet

grid: $(VENV)/.peers
	$(BENCH) --grid --benchmark-quiet

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bounds: $(VENV)/.installed
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest

# The distributions' tests at 16 lanes, whatever the CPU has, with bounds checks, and against 8 lanes.
# Then several kernels run to their exit under an allocator that overwrites what is freed.
memory: $(VENV)/.installed
	MVDIST_LANES=16 NUMBA_BOUNDSCHECK=1 $(BIN)/pytest --numprocesses=2 --dist=loadfile \
		$(DISTRIBUTIONS) $(BOTH_WIDTHS)
	PYTHONMALLOC=malloc MALLOC_PERTURB_=2 $(BIN)/python tools/draw_every_law.py --checkout

versions: $(VENV)/.installed
	$(BIN)/python tools/versions.py build/versions

# Build the wheel from the sdist, and draw from it away from the checkout.
wheel: $(VENV)/.installed
	rm -rf build/wheel
	$(BIN)/python -m build --quiet --outdir build/wheel
	$(BIN)/pip install --quiet --no-deps --target build/wheel/site build/wheel/*.whl
	cd build/wheel/site && PYTHONPATH=. $(abspath $(BIN))/python $(abspath tools/draw_every_law.py)

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

$(VENV)/.peers: $(VENV)/.installed
	for peer in $(PEERS); do CPATH=/usr/include/suitesparse $(BIN)/pip install --quiet "$$peer" \
		>/dev/null 2>&1 || echo "Skipping $$peer, which does not install here."; done
	touch $@
