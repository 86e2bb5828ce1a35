"""Collects the benchmarks' results, and prints them last."""

from collections import defaultdict

import pytest

RESULTS = defaultdict(list)


@pytest.fixture
def report():
    """Call it with a function that turns all of its results into lines, and with one result."""
    return lambda summarise, result: RESULTS[summarise].append(result)


def pytest_collection_modifyitems(config, items):
    if config.getoption("benchmark_only") and not config.getoption("grid"):
        items[:] = [item for item in items if item.path.name != "test_grid.py"]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter):
    yield
    for summarise, results in RESULTS.items():
        terminalreporter.write_line("\n" + "\n".join(summarise(results)))
