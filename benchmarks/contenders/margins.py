"""Contenders for marginal means and pricing tables, each timed after its fit."""

from dataclasses import replace

from benchmarks.contenders.ours import after_fit
from benchmarks.contenders.r import r
from benchmarks.job import Answer

means_and_pairs = after_fit(
    lambda fit, case: (fit.means("g"), fit.pairs("g"))[1],
    lambda table: Answer.of(table.index, table["estimate"], table["se"]),
)
emmeans = r(
    "emmeans",
    "emmeans(fitted, 'g'); means <- summary(m); s <- summary(pairs(m), infer = TRUE)",
    "data.frame(s$estimate, s$SE, row.names = s$contrast)",
    setup="fitted <- lm(f, d)",
)

# The yardstick for the pricing tables.
predict = replace(after_fit(lambda fit, case: fit.predict()), name="linkfit's predict")
relativities = after_fit(lambda fit, case: fit.relativities())
by_level = after_fit(lambda fit, case: fit.actual_expected(by="a"))
lift = after_fit(lambda fit, case: fit.actual_expected())
gini = after_fit(lambda fit, case: fit.gini())
