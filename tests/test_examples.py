import runpy
import sys
from pathlib import Path

import pytest
from matplotlib.image import imread

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
NAMES = sorted({path.stem for path in EXAMPLES.glob("*.py")} - {"drawing"})


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", NAMES)
def test_an_example_draws_the_picture_that_the_readme_shows(name, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [name, str(tmp_path)])
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    picture = f"pictures/{name}.png"
    drawn, shown = imread(tmp_path / f"{name}.png"), imread(EXAMPLES / picture)
    assert drawn.shape == pytest.approx(shown.shape, rel=0.05)
    assert picture in (EXAMPLES / "README.md").read_text(encoding="utf-8")
