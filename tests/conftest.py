import os

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

import glassgrad as gg

os.environ.setdefault("MPLBACKEND", "Agg")  # Plots open no windows.

# Seeded, and quicker still outside CI. `pytest --hypothesis-profile=thorough` searches further.
common = {"deadline": None, "database": None, "suppress_health_check": [HealthCheck.too_slow]}
examples = 15 if os.environ.get("GLASSGRAD_FULL_TESTS") else 10
settings.register_profile("quick", max_examples=examples, derandomize=True, **common)
settings.register_profile("thorough", max_examples=1000, **common)
settings.load_profile("quick")
# Hypothesis also draws the constants in whatever source is loaded, so that a seed's examples would
# depend on the tests that ran before.
providers.is_local_module_file = lambda path: False


def pytest_collection_modifyitems(config, items):
    """The slow tests run in CI, and whenever a path or `-k` chooses the tests."""
    chosen = config.option.file_or_dir or config.option.keyword
    if not (chosen or os.environ.get("GLASSGRAD_FULL_TESTS")):
        for item in items:
            if item.get_closest_marker("slow"):
                item.add_marker(pytest.mark.skip(reason="slow: run `pytest tests`"))


@pytest.fixture(autouse=True)
def _seeded():
    gg.manual_seed(0)


@pytest.fixture(scope="session")
def torch():
    """PyTorch, as an oracle. Tests that ask for it are skipped where it is not installed."""
    torch = pytest.importorskip("torch")
    torch.set_num_threads(1)
    return torch


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything that tests can use, so there a skip means a test was lost."""
    report = yield
    if report.skipped and os.environ.get("GLASSGRAD_FULL_TESTS"):
        report.outcome, report.longrepr = "failed", f"Skipped in a full run: {report.longrepr}"
    return report
