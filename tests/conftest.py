import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")


@pytest.fixture(scope="session")
def data_folder():
    """The public tables listed in docs/benchmarks.md, which are not part of the project."""
    folder = Path(os.environ.get("MSRL_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public tables are absent: set MSRL_DATA to their folder")
    return folder


@pytest.fixture(scope="module")
def shared_model():
    from tests.support.small_models import small  # Late, as it loads TensorFlow.

    return small()


@pytest.fixture
def model(shared_model):
    """Untrained, for tables of four columns, and already traced."""
    shared_model.restart(0)
    return shared_model
