# spam's side of the tapered likelihood, for an exponential covariance. Prints the seconds for the set-up with the
# first value and for a repeat, the peak megabytes and the value.
suppressPackageStartupMessages(library(spam))
arguments <- commandArgs(trailingOnly = TRUE)
data <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), ncol = 3, byrow = TRUE)
given <- as.list(setNames(as.numeric(arguments[-1]), c("variance", "range", "nugget", "support", "mu")))
n <- nrow(data)

covariance <- function() {
  result <- distances
  result@entries <- given$variance * exp(-distances@entries / given$range) * taper
  diag(result) <- given$variance + given$nugget
  result
}
loglik <- function(factor) {
  -(n * log(2 * pi) + 2 * sum(log(diag(factor))) + sum(forwardsolve(factor, data[, 3])^2)) / 2
}

options(spam.nearestdistnnz = c(60 * n, 400), spam.cholsymmetrycheck = FALSE, spam.safemodevalidity = FALSE)
first <- system.time({
  distances <- nearest.dist(data[, 1:2], delta = given$support, upper = NULL)
  r <- pmin(distances@entries / given$support, 1)
  taper <- (1 - r)^(given$mu + 1) * (1 + (given$mu + 1) * r)
  rm(r)
  # Room for the factor, so that spam need not start again with more.
  factor <- chol(covariance(), memory = list(nnzR = 330 * n))
  value <- loglik(factor)
})[["elapsed"]]
again <- min(replicate(2, system.time(loglik(update.spam.chol.NgPeyton(factor, covariance())))[["elapsed"]]))
peak <- as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) * 1024 / 1e6
cat(sprintf("%.15g", c(first, again, peak, value)))
