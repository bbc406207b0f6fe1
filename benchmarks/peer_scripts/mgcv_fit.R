# Times mgcv on the tables that benchmarks/suites/additive.py wrote to the working directory.
suppressMessages(library(mgcv))
given <- commandArgs(TRUE)
read <- function(name) {
  columns <- strsplit(readLines("columns"), ",")[[1]]
  values <- readBin(name, "double", file.size(name) / 8)
  table <- as.data.frame(matrix(values, ncol = length(columns), dimnames = list(NULL, columns)))
  for (name in grep("^factor", columns, value = TRUE)) table[[name]] <- factor(table[[name]])
  table
}
train <- read("train")
terms <- sub("^(smooth.*)", "s(\\1, bs = 'cr')", setdiff(names(train), c("y", "shift")))
formula <- reformulate(c(terms, "offset(shift)"), "y")
family <- if (given[1] == "gamma") Gamma("log") else given[1]
threads <- as.integer(given[3])
solve <- function(rows) {
  start <- Sys.time()
  fit <- if (given[2] == "bam") {
    bam(formula, family, rows, discrete = TRUE, nthreads = threads)
  } else {
    gam(formula, family, rows, method = "REML")
  }
  list(seconds = as.numeric(Sys.time() - start, units = "secs"), fit = fit)
}
invisible(solve(train[1:1000, ]))
result <- solve(train)
if (result$seconds < 2) {
  result$seconds <- min(result$seconds, replicate(2, solve(train)$seconds))
}
status <- if (file.exists("/proc/self/status")) readLines("/proc/self/status") else "VmHWM: 0"
peak <- 1024 * as.numeric(gsub("\\D", "", grep("VmHWM", status, value = TRUE)))
means <- predict(result$fit, read("test"), type = "response")
writeBin(c(result$seconds, peak, sum(result$fit$edf), as.vector(means)), "answer")
