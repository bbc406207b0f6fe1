"""Times adelie on the files that benchmarks/path_peers.py wrote to the working directory."""

import os
import time
from pathlib import Path

import adelie
import numpy as np
from scipy import sparse

y, alphas, X = np.fromfile("y"), np.fromfile("alphas"), np.fromfile("X")
tol, repeat, binomial = np.fromfile("settings")
groups = np.fromfile("groups").astype(int) if Path("groups").exists() else None
if Path("indptr").exists():
    indices, starts = (np.fromfile(name).astype(np.int32) for name in ("indices", "indptr"))
    X, wrap = sparse.csc_matrix((X, indices, starts), (len(y), len(starts) - 1)), "sparse"
else:
    X, wrap = X.reshape(-1, len(y)).T, "dense"


def solve(alphas, threads):
    start = time.perf_counter()
    state = adelie.grpnet(
        getattr(adelie.matrix, wrap)(X, n_threads=threads),
        (adelie.glm.binomial if binomial else adelie.glm.gaussian)(y),
        groups=groups,
        lmda_path=alphas,
        tol=tol,
        irls_tol=tol,
        max_iters=10**8,
        intercept=False,
        early_exit=False,
        progress_bar=False,
        n_threads=threads,
    )
    return time.perf_counter() - start, state.betas


cores = os.cpu_count()
solve(alphas[:2], cores)
seconds, betas = solve(alphas, cores)
if repeat and seconds < 2:  # On small data, one thread may be faster.
    seconds = min(seconds, *(solve(alphas, threads)[0] for threads in (cores, 1, cores, 1)))
np.append(seconds, betas.toarray()).tofile("answer")
