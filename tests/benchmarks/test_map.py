from shared_names import CLASSES

from benchmarks.map_cells import MODELS, SHAPES, problems
from benchmarks.map_picture import draw
from benchmarks.suites import map as speed_map
from dualfit.models import SPECS


def test_every_estimator_that_scikit_learn_has_is_on_the_map():
    assert {model.name for model in MODELS} == {s.name for s in SPECS.values()} & set(CLASSES)
    assert sum(len(list(problems(shape, make()))) for shape, make in SHAPES.items()) >= 200


def test_a_cell_is_measured_compared_and_drawn(tmp_path):
    (ours,), (theirs,) = (
        speed_map.measure(each, "100-rows", ["Ridge"]).values() for each in ("dualfit", "sklearn")
    )
    assert ours.status == "optimal"
    known = ours._replace(seconds=(0.006, 2.0, 1.0)), theirs._replace(seconds=(0.002, 1.0, 4.0))
    cell, picture = ("Ridge()", "100-rows"), tmp_path / "map.svg"
    draw({cell: speed_map.ratios(*known)}, {cell: (70, 1)}, speed_map.CALLS, picture)
    assert all(f">{text}<" in picture.read_text() for text in ("1.5", "2", "0.25", "7"))
