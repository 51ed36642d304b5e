# Writes what tests/formulas/test_design.c expects: two small tables, and R's design matrices of
# many formulas on both, with the knots, centres and levels of the first.
#
#     LC_COLLATE=C Rscript tools/make_design_tables.R tests/formulas
library(splines)
folder <- commandArgs(trailingOnly = TRUE)[1]
set.seed(1)
plots <- function(n, reach) data.frame(
  soil = sample(rep_len(c("sand", "clay", "loam"), n)), kind = sample(rep_len(c("rye", "oat"), n)),
  wet = sample(rep_len(c("no", "yes"), n)), shade = sample(rep_len(c(TRUE, FALSE), n)),
  block = sample(rep_len(c(10, 2, 1), n)), dose = round(runif(n, 2 - reach, 9 + 3 * reach), 1),
  sown = round(rnorm(n, 100, 20)), `plot size` = round(runif(n), 2), check.names = FALSE)
old <- plots(12, 0)
new <- plots(3, 1)
new$dose[1:2] <- c(0.5, 11) # outside the knots
new$soil[new$soil == "clay"] <- "sand" # without the reference level
new$soil <- factor(new$soil)
write.csv(old, file.path(folder, "plots.csv"), row.names = FALSE, quote = FALSE)
write.csv(new, file.path(folder, "new_plots.csv"), row.names = FALSE, quote = FALSE)
old <- read.csv(file.path(folder, "plots.csv"), stringsAsFactors = TRUE, check.names = FALSE)

formulas <- c(
  "1", "dose", "soil", "0 + soil", "soil + dose - 1", "-1 + dose + kind + soil",
  "1 + soil * dose + sown", "dose * soil", "soil:dose", "dose + soil:dose", "soil:kind",
  "0 + soil:kind", "soil * kind", "0 + soil * kind", "kind + soil:kind", "soil/dose", "soil/kind",
  "(soil + kind)/dose", "dose + kind %in% soil", "(soil + kind + dose)^2", "soil * kind * dose",
  "soil * kind * wet - soil:kind:wet", "soil * kind - soil", "dose:sown + sown",
  "0 + dose + dose:soil + dose:kind", "0 + dose:soil + sown + sown:kind", "dose:soil + soil:kind",
  "(dose + sown):(kind + wet)", "dose - 1 + 1", "wet + shade", "factor(block) * dose",
  "relevel(factor(soil),ref='sand') * kind", "log(dose) + I(dose^2) + I((sown-100)/1e5)",
  "sqrt( dose*2.50 ):soil + exp(-dose)", "I(dose>5) * sown", "0 + I(dose > 5)", "`plot size` * kind",
  "scale(sown) * kind", "bs(dose)", "bs(dose, df=6)", "bs(dose, 4, degree = 1) + soil",
  "bs(dose, knots = c(5, 7), degree = 2)", "kind * bs(dose, df = 4)",
  "bs(dose, 3):bs(sown, 2, degree = 2)", "sown:bs(dose, df = 4):kind",
  "bs(block, knots = c(20, 5, 0), degree = 2)", "as.factor(block)",
  "bs(dose, df = 5, Boundary.knots = c(0, 8))", "factor(soil, levels = c('sand', 'loam', 'clay'))")

lines <- unlist(lapply(formulas, function(text) {
  frame <- model.frame(as.formula(paste("~", text)), old)
  kept <- terms(frame)
  later <- suppressWarnings(model.frame(kept, new, xlev = .getXlevels(kept, frame)))
  both <- rbind(model.matrix(kept, frame), model.matrix(kept, later))
  c(paste0("~", text),
    paste(colnames(both), apply(signif(both, 10), 2, paste, collapse = " "), sep = "\t"))
}))
writeLines(lines, file.path(folder, "design_matrices.txt"))
