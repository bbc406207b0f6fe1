"""`dualfit-svm-predict`"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from dualfit.cli.exit_status import ExitStatus
from dualfit.cli.libsvm.arguments import Arguments
from dualfit.cli.libsvm.scores import laplace_note, squared_correlation, squared_error
from dualfit.core.arrays import Floats
from dualfit.core.workers import Workers
from dualfit.io.files import check_output, replacing
from dualfit.io.libsvm import read_libsvm
from dualfit.io.libsvm.model import LibsvmModel
from dualfit.io.libsvm.model_format import read_model

USAGE = """\
Usage: dualfit-svm-predict [options] DATA MODEL OUTPUT

Writes a prediction for each row of a LIBSVM file, and scores them against its labels.

  -b 0|1  write each class's probability too; needs a model trained with -b 1 (0)
  -q      print nothing
"""


def main(words: Sequence[str]) -> ExitStatus:
    given = Arguments(words, USAGE, {"-b": 1, "-q": 0}, files=range(3, 4))
    path, model_path, output = map(Path, given.files)
    wanted = bool(given.choice("-b", 0, 2))
    check_output(output, path, model_path)
    model = read_model(model_path)
    if wanted and not len(model.prob_a) and len(model.labels) != 1:
        raise ValueError(f"{model_path} has no probabilities: train with -b 1, or leave it out")
    X, y = read_libsvm(path, first_index=0)
    with Workers() as workers, np.errstate(over="ignore", invalid="ignore"):
        values = model.values(X, workers)
    if not (finite := np.isfinite(values).all(axis=1)).all():
        raise ValueError(f"{path}, row {finite.argmin() + 1}: the value of {model_path} overflows")

    if wanted and len(model.labels):
        chances = model.probabilities(values)
        predicted = model.labels[chances.argmax(axis=1)].astype(float)
        lines = [" ".join(["labels", *map(str, model.labels)])]
    else:
        predicted, chances, lines = model.predict(values), np.empty((len(y), 0)), []
    form = "{:.17g}" + " {:g}" * chances.shape[1]
    lines += [form.format(*row) for row in np.column_stack([predicted, chances]).tolist()]
    with replacing(output) as file:
        file.write("".join(f"{line}\n" for line in lines).encode())
    if "-q" not in given:
        print(*_summary(model, wanted, y, predicted), sep="\n")
    return ExitStatus.DONE


def _summary(model: LibsvmModel, wanted: bool, y: Floats, predicted: Floats) -> Iterator[str]:
    if len(model.prob_a) and not wanted:
        yield "Model supports probability estimates, but disabled in prediction."
    if model.kind.endswith("SVR"):
        if wanted:
            yield laplace_note(model.prob_a[0])
        yield f"Mean squared error = {squared_error(y, predicted):g} (regression)"
        correlation = squared_correlation(y, predicted)
        yield f"Squared correlation coefficient = {correlation:g} (regression)"
    else:
        right = np.count_nonzero(predicted == y)
        yield f"Accuracy = {right / len(y) * 100:g}% ({right}/{len(y)}) (classification)"
