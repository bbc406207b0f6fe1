"""`make sweep-users`, or `make sweep-users ARGS=1234` to replay one seed."""

import argparse
import sys

import pandas as pd
from threadpoolctl import threadpool_limits

from user_sweep.problems import TURNS, problem
from user_sweep.verdicts import FAULTS, SOUND, attempt


def main():
    parser = argparse.ArgumentParser(prog="user_sweep", description=__doc__)
    parser.add_argument("seeds", nargs="?", default=f"0:{len(TURNS)}", help="SEED, or START:STOP")
    parser.add_argument("--only", nargs="*", default=TURNS, metavar="ESTIMATOR")
    parser.add_argument("--show", nargs="*", default=[], choices=SOUND, help="list these too")
    options = parser.parse_args()
    bounds = [int(part) for part in options.seeds.split(":")]
    replay, results = len(bounds) == 1, []
    for seed in bounds if replay else range(*bounds):
        if TURNS[seed % len(TURNS)] not in options.only:
            continue
        name, ours, peer, data = case = problem(seed)
        if replay:
            print(ours, peer, f"{data.rows} rows, {data.traits}", sep="\n")
        outcome, detail = attempt(case)
        results.append((name, outcome))
        if replay or outcome in (*FAULTS, *options.show):
            print(
                f"seed {seed}, {name} in {data.traits['inside']}, {outcome}: {detail}", flush=True
            )
    if not replay:
        counts = pd.crosstab(*map(pd.Series, zip(*results, strict=True)), margins=True)
        counts = counts.reindex(columns=[*SOUND, *FAULTS], fill_value=0)
        print(counts.rename_axis(index=None, columns=None).to_string())
    return any(outcome in FAULTS for _, outcome in results)


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(int(main()))
