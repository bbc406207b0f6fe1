"""`python -m dualfit.accel [-v] script.py ...`, and `-m module ...`"""

import argparse
import runpy
import sys
from pathlib import Path

from dualfit.accel import patch_sklearn


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m dualfit.accel",
        description="Run a program with dualfit's solvers behind scikit-learn's classes.",
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="say where each fit went")
    parser.add_argument("-m", dest="module", action="store_true", help="PROGRAM is a module")
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="PROGRAM [ARGUMENT ...]")
    options = parser.parse_args()
    if not options.words:
        parser.error("name a script, or a module after -m")
    program = options.words[0]
    if not (options.module or Path(program).exists()):
        parser.error(f"there is no file {program!r}")
    patch_sklearn(options.verbose)
    sys.argv = options.words
    if options.module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:  # As for `python script.py`, its own folder comes first.
        sys.path[0] = str(Path(program).resolve().parent)
    runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    main()
