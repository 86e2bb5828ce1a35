import matplotlib
import pytest
from hypothesis import settings

matplotlib.use("Agg")
pytest.register_assert_rewrite("support")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
