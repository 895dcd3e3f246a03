# Rscript spatialreg_side.R FOLDER FAMILY: prints the seconds, the dependence and the log-likelihood.
# The neighbour list is built before the clock starts.
suppressMessages({library(spdep); library(spatialreg)})
arguments <- commandArgs(trailingOnly = TRUE)
areas <- read.csv(file.path(arguments[1], "areas.csv"))
pairs <- read.csv(file.path(arguments[1], "pairs.csv")) + 1L
neighbours <- unname(lapply(split(c(pairs$to, pairs$from), c(pairs$from, pairs$to)), sort))
neighbours <- structure(neighbours, class = "nb", region.id = as.character(seq_len(nrow(areas))), sym = TRUE)
weights <- nb2listw(neighbours, style = if (arguments[2] == "CAR") "B" else "W")
# Its default interval is that of rows which sum to 1, so CAR is given the right one for nothing.
interval <- if (arguments[2] == "CAR") as.numeric(arguments[3:4])
# With weights of 0 or 1, "Matrix" gives a wrong likelihood in spatialreg 1.4; "Matrix_J" agrees with "eigen".
method <- if (arguments[2] == "CAR") "Matrix_J" else "Matrix"
seconds <- system.time(
  fit <- spautolm(y ~ x, areas, weights, family = arguments[2], method = method, interval = interval)
)[["elapsed"]]
cat(sprintf("%.3f %.8f %.6f\n", seconds, fit$lambda, fit$LL))
