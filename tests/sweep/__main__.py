"""`make sweep`, or `make sweep ARGS="1234"` to replay one seed."""

import argparse
import faulthandler
import sys
from collections import Counter
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from sweep.problems import NAMES, TURNS, enlarged, in_shards, problem
from sweep.verdicts import FAULTS, SOUND, attempt

# A fit that overruns its own time limit cannot be stopped from Python, so the process ends.
_WATCHDOG_SECONDS = 180


def main():
    parser = argparse.ArgumentParser(prog="sweep", description=sys.modules["sweep"].__doc__)
    parser.add_argument("seeds", nargs="?", default=f"0:{len(TURNS)}", help="SEED, or START:STOP")
    parser.add_argument("--only", nargs="*", default=NAMES, choices=NAMES, metavar="ESTIMATOR")
    parser.add_argument("--show", nargs="*", default=[], choices=SOUND, help="list these too")
    variant = partial(parser.add_argument, dest="variant", action="store_const")
    variant("--shards", const=in_shards, help="the linear models, on Dask arrays")
    variant("--large", const=enlarged, help="each problem on thousands of rows")
    options = parser.parse_args()
    if ":" not in options.seeds:
        return replay(chosen(int(options.seeds), options.variant))
    counts = Counter()
    for seed in range(*map(int, options.seeds.split(":"))):
        name = TURNS[seed % len(TURNS)]
        if name not in options.only or (case := chosen(seed, options.variant)) is None:
            continue
        if sys.stderr.isatty():
            print(f"seed {seed}", end="\r", file=sys.stderr)
        faulthandler.dump_traceback_later(_WATCHDOG_SECONDS, exit=True)
        verdict = attempt(case)
        counts.update([(name, verdict.outcome), ("All", verdict.outcome)])
        if verdict.outcome in (*FAULTS, *options.show):
            print(f"seed {seed}, {name}, {verdict.outcome}: {verdict.detail}", flush=True)
    outcomes = (*SOUND, *FAULTS)
    print("| Estimator |", " | ".join(outcomes), "|\n|---|" + "--:|" * len(outcomes))
    for name in filter({name for name, _ in counts}.__contains__, (*NAMES, "All")):
        print(f"| {name} |", " | ".join(f"{counts[name, outcome]:,}" for outcome in outcomes), "|")
    return any(counts["All", fault] for fault in FAULTS)


def chosen(seed, variant):
    return variant(problem(seed), seed) if variant else problem(seed)


def replay(case):
    with np.printoptions(precision=4, linewidth=140):
        print(*(f"{name}:\n{value}" for name, value in vars(case).items()), sep="\n")
    verdict = attempt(case)
    print(f"{verdict.outcome}: {verdict.detail}")
    return verdict.outcome in FAULTS


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(int(main()))
