"""R's packages. R waits on a pipe for each line, so that one clock serves both languages."""

import os
import shutil
import subprocess
from collections.abc import Mapping

from benchmarks.clock import Clock
from benchmarks.contenders.scripts import answer_in, output_of
from benchmarks.job import Answer, Case, Contender

SERVER = """
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) { eval(parse(text = line)); cat("<done>", fill = TRUE); flush(stdout()) }
"""


def rscript() -> str:
    if path := shutil.which(os.environ.get("LINKFIT_BENCH_RSCRIPT", "Rscript")):
        return path
    raise ModuleNotFoundError(name="R")


def require(package: str) -> None:
    if output_of(rscript(), "-e", f"cat(nzchar(system.file(package = '{package}')))") != "TRUE":
        raise ModuleNotFoundError(name=f"R's {package}")


def r(package: str, call: str | Mapping[str, str], table: str = "coef(summary(m))", setup: str = "") -> Contender:
    """Time `m <- call` (or the family's call), which sees the data `d` and the formula `f`; `table` is the answer.

    `{formula}`, `{numbers}` and `{factors}` in the code stand for the model's.
    """

    def run(case: Case, clock: Clock) -> Answer:
        require(package)
        require("data.table")
        model = case.model
        parts = {"formula": model.formula, "numbers": "+".join(model.numeric), "factors": "+".join(model.factors)}
        timed = f"m <- {call if isinstance(call, str) else call[model.family]}; found <- {table}".format(**parts)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([rscript(), "-e", SERVER.strip()], **pipes) as server:

            def evaluate(code: str) -> str:
                print(code, file=server.stdin, flush=True)
                printed = ""
                for line in server.stdout:
                    if line == "<done>\n":
                        return printed
                    printed += line
                raise RuntimeError(f"R stopped at: {code}")

            evaluate(f"d <- data.table::fread('{case.file('csv')}', stringsAsFactors = TRUE, data.table = FALSE)")
            evaluate(f"library({package}); f <- {model.formula}; {setup}")
            clock(lambda: evaluate(timed), elsewhere=True)
            return answer_in(evaluate("write.csv(found)"))

    return Contender(f"R's {package}", run, ("csv",))


ORDERED = "d$y <- ordered(d$y)"
clm = r("ordinal", "clm(f, data = d)", setup=ORDERED)
clmm = r("ordinal", "clmm(f, data = d)", setup=ORDERED)

# pscl's hurdle models the chance of a count above zero, and ours the chance of a zero.
pscl = r(
    "pscl",
    {"zero_inflated": "zeroinfl({formula} | 1, d)", "hurdle": "hurdle({formula} | 1, d)"},
    "cbind(coef(m) * ifelse(is(m, 'hurdle') & grepl('^zero', names(coef(m))), -1, 1), sqrt(diag(vcov(m))))",
)

glmmtmb = r(
    "glmmTMB",
    {
        "betabinomial": "glmmTMB(f, d, betabinomial)",
        "student_t": "glmmTMB(f, d, t_family)",
        "zero_inflated": "glmmTMB(f, d, poisson, ziformula = ~1)",
        "hurdle": "glmmTMB(f, d, truncated_poisson, ziformula = ~1)",
    },
    "with(coef(summary(m)), if (is.null(zi)) cond else `rownames<-`(rbind(cond, zi), "
    "c(paste('count', rownames(cond)), paste('zero', rownames(zi)))))",
)

fixest = r(
    "fixest",
    "fepois(y ~ {numbers} | {factors}, d, vcov = 'iid', ssc = ssc(adj = FALSE))",
    "coeftable(m)",
    setup="setFixest_nthreads(0)",
)

LOGIT = "fit <- glm(f, binomial, d)"
profile = r("MASS", "confint(fit)", "cbind(setNames(c(m), outer(rownames(m), c('lower', 'upper'), paste)))", LOGIT)
drop1 = r("stats", "drop1(fit, test = 'LRT')", "m[-1, 'LRT', drop = FALSE]", LOGIT)


def glmer_in_new_process(case: Case, clock: Clock) -> Answer:
    require("lme4")
    fit = f"lme4::glmer({case.model.formula}, read.csv('{case.file('csv')}'), {case.model.family})"
    return answer_in(clock(lambda: output_of(rscript(), "-e", f"write.csv(coef(summary({fit})))"), elsewhere=True))


lme4_script = Contender("R's lme4", glmer_in_new_process, ("csv",))
