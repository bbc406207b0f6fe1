"""The command line: runs the chosen suites and prints their tables as Markdown."""

import argparse
import pkgutil
from collections.abc import Collection, Iterable, Sequence
from importlib import import_module

from benchmarks import suites
from benchmarks.contestants import LIBRARIES
from benchmarks.options import Options
from benchmarks.report import environment


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split(","))


def main(argv: Sequence[str] | None = None) -> None:
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Time dualfit and its peers on the same machine, cores and data.",
        epilog="DUALFIT_DATA and DUALFIT_FASHION_MNIST name the folders that hold the data.",
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(known)}; by default all")
    add("--sets", type=_names, default=(), metavar="A,B", help="only these data sets")
    add("--only", type=_names, default=(), metavar="A,B", help=f"any of {', '.join(LIBRARIES)}")
    add("--sweep", action="store_true", help="search for the peers' best settings instead")
    args = parser.parse_args(argv)

    def check(kind: str, names: Iterable[str], choices: Collection[str]) -> None:
        for name in names:
            if name not in choices:
                parser.error(f"unknown {kind} {name!r}; choose from {', '.join(choices)}")

    check("suite", args.suites, known)
    chosen = [import_module(f"{suites.__name__}.{name}") for name in args.suites or known]
    check("set", args.sets, {name: None for suite in chosen for name in suite.SETS})
    check("library", args.only, LIBRARIES)

    print(environment(), flush=True)
    for suite in chosen:
        for table in suite.run(Options(args.sets, args.only, args.sweep)):
            if table.rows:
                print(table, flush=True)


if __name__ == "__main__":
    main()
