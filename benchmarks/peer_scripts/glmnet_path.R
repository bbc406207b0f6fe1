# Times glmnet on the files that benchmarks/path_peers.py wrote to the working directory.
suppressMessages(library(glmnet))
read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- read("y")
alphas <- read("alphas")
settings <- read("settings")
if (file.exists("indptr")) {
  starts <- read("indptr")
  X <- sparseMatrix(i = read("indices"), p = starts, x = read("X"), index1 = FALSE,
                    dims = c(length(y), length(starts) - 1))
} else {
  X <- matrix(read("X"), nrow = length(y))
}
# Its default updates covariances only below 500 columns, but that is faster for any tall matrix.
kind <- if (nrow(X) > ncol(X)) "covariance" else "naive"
solve <- function(X, y, alphas) {
  start <- Sys.time()
  fit <- glmnet(X, y, lambda = alphas, thresh = settings[1], maxit = 1e8, standardize = FALSE,
                intercept = FALSE, type.gaussian = kind,
                family = if (settings[3]) "binomial" else "gaussian")
  list(seconds = as.numeric(Sys.time() - start, units = "secs"), beta = fit$beta)
}
invisible(solve(X[1:50, ], 1:50 %% 2, alphas[1:2]))
result <- solve(X, y, alphas)
if (settings[2] && result$seconds < 2) {
  result$seconds <- min(result$seconds, replicate(2, solve(X, y, alphas)$seconds))
}
writeBin(c(result$seconds, as.vector(as.matrix(result$beta))), "answer")
