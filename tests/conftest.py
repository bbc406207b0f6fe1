import os
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets, which are not part of the repository."""
    folder = Path(os.environ.get("DUALFIT_DATA", CHECKOUT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no data sets in {folder}: set DUALFIT_DATA to their folder")
    return folder.resolve()
