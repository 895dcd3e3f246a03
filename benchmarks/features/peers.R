# The peers in R: Rscript peers.R FUNCTION FOLDER. Each reads its tables, and returns the work.
arguments <- commandArgs(trailingOnly = TRUE)
read <- function(name) data.table::fread(file.path(arguments[2], paste0(name, ".csv")), data.table = FALSE)
table <- read("table")
trend <- reformulate(grep("^w", names(table), value = TRUE), "z")

# gstat gets residuals and simple kriging, since 30 neighbours cannot estimate 30 slopes.
for_gstat <- function(call) {
  loadNamespace("gstat")
  given <- read("parameters")
  model <- gstat::vgm(given$variance, "Mat", given$range, given$nugget, kappa = given$smoothness)
  located <- function(rows) sp::`coordinates<-`(rows, ~ x + y)
  residuals <- located(data.frame(x = table$x, y = table$y, z = lm(trend, table)$residuals))
  new <- located(read("new")[c("x", "y")])
  function() call(residuals, new, model)
}

peers <- list(
  variogram = \() for_gstat(\(data, new, model) gstat::variogram(z ~ 1, data)),
  leave_one_out = \() for_gstat(\(data, new, model) gstat::krige.cv(z ~ 1, data, model, beta = 0, nmax = 30, verbose = FALSE)),
  simulate = \() for_gstat(\(data, new, model) gstat::krige(z ~ 1, data, new, model, beta = 0, nmax = 30, nsim = 20, debug.level = 0)),
  loess = \() \() loess(w1 ~ x + y, table, span = 0.1, degree = 1, family = "symmetric", normalize = FALSE, statistics = "none"),
  sar = function() {
    loadNamespace("spatialreg")
    pairs <- read("pairs") + 1L
    neighbours <- unname(lapply(split(c(pairs$to, pairs$from), c(pairs$from, pairs$to)), sort))
    weights <- spdep::nb2listw(structure(neighbours, class = "nb", region.id = rownames(table), sym = TRUE))
    \() spatialreg::spautolm(trend, table, weights, method = "Matrix")
  }
)

work <- peers[[arguments[1]]]()
cat("ready\n")
flush(stdout())
spent <- system.time(work())
cat(spent[["elapsed"]], spent[["user.self"]] + spent[["sys.self"]], "\n")
