"""Keeps tests and benchmarks apart: plain `pytest` runs one, and `--benchmark-only` the other."""

from pathlib import Path

BENCHMARKS = Path(__file__).parent / "benchmarks"


def pytest_addoption(parser):
    parser.addoption(
        "--grid",
        action="store_true",
        help="with --benchmark-only: time every law over its sizes, and print the worst ratio first",
    )


def pytest_ignore_collect(collection_path, config):
    is_benchmark = collection_path.parent == BENCHMARKS
    return (
        collection_path.is_file() and is_benchmark != config.getoption("benchmark_only")
    ) or None
