# Each target sets up what it needs in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Peers for the benchmarks. A row is skipped where its peer does not install.
PEERS := mkl_random
# These variables would hold OpenBLAS below its best.
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/pytest --benchmark-only

.PHONY: test bench grid lint bounds

test: $(VENV)/.installed
	$(BIN)/pytest

bench: $(VENV)/.peers
	$(BENCH)

grid: $(VENV)/.peers
	$(BENCH) --grid --benchmark-quiet

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bounds: $(VENV)/.installed
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[test,lint]"
	touch $@

$(VENV)/.peers: $(VENV)/.installed
	for peer in $(PEERS); do $(BIN)/pip install --quiet $$peer || echo "No $$peer here."; done
	touch $@
