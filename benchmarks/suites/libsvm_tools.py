"""LIBSVM's tools against ours, as whole processes: start-up, parsing and writing included."""

import lzma
import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.contestants import OURS
from benchmarks.datasets import MissingError, data_file
from benchmarks.options import Options
from benchmarks.report import Table, progress, speed_table
from benchmarks.timing import best_time

PEER = "libsvm"
PREFIXES = {OURS: f"{sysconfig.get_path('scripts')}/dualfit-svm-", PEER: "svm-"}
# LIBSVM's default of 100 MB is too small for a9a, so it is timed with room for every column too.
LARGE_CACHE = "-m 4000"


def _texts(*names: str) -> list[bytes]:
    paths = [data_file(f"libsvm/{name}") for name in names]
    return [lzma.decompress(p.read_bytes()) if p.suffix == ".xz" else p.read_bytes() for p in paths]


SETS = {
    "heart_scale": partial(_texts, "heart_scale", "heart_scale"),
    "svmguide1": partial(_texts, "svmguide1", "svmguide1.t.xz"),
    "a9a": partial(_texts, "a9a.xz", "a9a.t.xz"),
}
COMMANDS = [
    "train train model",
    "predict test model out",
    "scale train",
    f"train {LARGE_CACHE} train model",
]


def _require(contestant: str) -> None:
    if shutil.which(f"{PREFIXES[contestant]}train") is None:
        raise MissingError("not installed; Debian has LIBSVM's tools in libsvm-tools")


def _process(contestant: str, command: str, folder: str) -> str:
    tool, *words = command.split()
    line = [PREFIXES[contestant] + tool, *words]
    return subprocess.run(line, cwd=folder, capture_output=True, text=True, check=True).stdout


def run(options: Options) -> Iterator[Table]:
    if options.sweep:
        return
    contestants = options.contestants(PREFIXES, _require)
    seconds: dict[str, dict[str, float]] = {}
    answers = []
    with tempfile.TemporaryDirectory() as folder:
        for name, (train, test) in options.load(SETS):
            Path(folder, "train").write_bytes(train)
            Path(folder, "test").write_bytes(test)
            for contestant in contestants:
                if contestant == OURS:  # Compile, if this is the first run on the machine.
                    _process(OURS, COMMANDS[0], folder)
                printed = ""
                for command in COMMANDS:
                    taken, output = best_time(partial(_process, contestant, command, folder))
                    label = f"{name}: {command.split(' train')[0].split(' test')[0]}"
                    seconds.setdefault(label, {})[contestant] = taken
                    progress(f"{label}, {contestant}: {taken:.2f} s")
                    printed += output
                figures = (rf"{word} = ([-.\d%]+)" for word in ("obj", "Total nSV", "Accuracy"))
                answers.append([name, contestant, *(re.findall(f, printed)[0] for f in figures)])
    yield speed_table("Whole processes, with LIBSVM's defaults", seconds)
    header = ["Set", "Tools", "Objective", "Support vectors", "Test accuracy"]
    yield Table("What they print", header, answers)
