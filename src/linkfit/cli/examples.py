"""The worked examples. Each model is fitted by its shell command; the tests hold its Python to the same numbers."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

import linkfit as lf


class ExampleModel(NamedTuple):
    """One model of an example, as a Python call and as a command."""

    name: str
    python: str
    shell: str


class Closing(NamedTuple):
    """A last table, made from the models in their order."""

    python: str
    table: Callable[..., pd.DataFrame]


class Example(NamedTuple):
    """A worked analysis of one bundled data set."""

    topic: str
    models: list[ExampleModel]
    closing: Closing
    notice: str
    figures: tuple[str, ...] = ()  # the kinds of plot of the last model that it points to


_CASES = '"cbind(incidence, size - incidence) ~ C(period){}"'
_CALLS = '"calls ~ food + parent + (1 | nest)"'
_ARMS = 'control=("control_deaths", "control_total"), treated=("treated_deaths", "treated_total")'
_META = "linkfit meta betablockers.csv --control control_deaths,control_total --treated treated_deaths,treated_total"
_BCG = 'control=("control_cases", "controls"), treated=("vaccinated_cases", "vaccinated"), study="trial", measure="RR"'
_BCG_SHELL = (
    "linkfit meta bcg.csv --control control_cases,controls --treated vaccinated_cases,vaccinated --study trial "
    "--measure RR --method reml"
)
_POOLED = ["mean_effect", "sd_effect", "new_effect"]

EXAMPLES = {
    "vadeaths": Example(
        "death rates, by Poisson regression",
        [
            ExampleModel(
                "fit",
                'lf.fit("Deaths ~ Age + Region + Sex", data, family="poisson", exposure="Population")',
                'linkfit fit "Deaths ~ Age + Region + Sex" vadeaths.csv --family poisson --exposure Population',
            )
        ],
        Closing("fit.tidy(exponentiate=True)", lambda fit: fit.tidy(exponentiate=True)),
        "The exposure turns counts into rates, so each exponentiated coefficient is a rate ratio. Men died at 1.44 "
        "times the rate of women of the same age and region, and the rate climbs with every band of age. The "
        "note on underdispersion says that these intervals are, if anything, too wide.",
    ),
    "cbpp": Example(
        "overdispersed proportions, and a herd effect",
        [
            ExampleModel(
                name,
                f'lf.fit({_CASES.format(term)}, data, family="binomial")',
                f"linkfit fit {_CASES.format(term)} cbpp.csv --family binomial",
            )
            for name, term in (("pooled", ""), ("herds", " + (1 | herd)"))
        ],
        Closing("lf.compare(pooled=pooled, herds=herds)", lambda pooled, herds: lf.compare(pooled=pooled, herds=herds)),
        "The first fit treats every animal as independent, and its summary warns that the counts vary more than "
        "that allows. Some herds are sicker than others. With an effect for each herd the AIC falls, and the "
        "intercept's standard error grows to an honest size.",
    ),
    "owls": Example(
        "counts with extra zeros, and a formula for their spread",
        [
            ExampleModel(
                name,
                f'lf.fit({_CALLS}, data, family="{family}", exposure="brood"{option})',
                f"linkfit fit {_CALLS} owls.csv --family {family} --exposure brood{flag}",
            )
            for name, family, option, flag in (
                ("usual", "zero_inflated_negbin", "", ""),
                ("spread", "zero_inflated_negbin1", ', dispersion="food"', " --dispersion food"),
            )
        ],
        Closing("lf.compare(usual=usual, spread=spread)", lambda usual, spread: lf.compare(usual=usual, spread=spread)),
        "The second model lets the variance grow in proportion to the mean, by a factor that depends on feeding. Its "
        "AIC is 75 lower, and it changes the answer: nestlings that were fed call at 0.58 times the rate of hungry "
        "ones, not 0.73. The first model took many of their silences for structural zeros.",
    ),
    "wells": Example(
        "a yes or no outcome: logit against probit",
        [
            ExampleModel(
                link,
                f'lf.fit("switch ~ I(dist / 100)", data, family="binomial", link="{link}")',
                f'linkfit fit "switch ~ I(dist / 100)" wells.csv --family binomial --link {link}',
            )
            for link in ("logit", "probit")
        ],
        Closing(
            'pd.concat({"logit": logit.marginal_effects(), "probit": probit.marginal_effects()})',
            lambda logit, probit: pd.concat({"logit": logit.marginal_effects(), "probit": probit.marginal_effects()}),
        ),
        "The logit's coefficients are about 1.6 times the probit's, which is only a change of scale. As "
        "probabilities the two agree: each 100 metres to a safe well takes about 15 points off the chance of "
        "switching.",
    ),
    "infert": Example(
        "a matched case-control study, by conditional logistic regression",
        [
            ExampleModel(
                name,
                f'lf.fit("case ~ spontaneous + induced{term}", data, family="binomial")',
                f'linkfit fit "case ~ spontaneous + induced{term}" infert.csv --family binomial',
            )
            for name, term in (("unmatched", ""), ("matched", " + strata(set)"))
        ],
        Closing("matched.tidy(exponentiate=True)", lambda _, matched: matched.tidy(exponentiate=True)),
        "Each case is compared only with her own controls, who share her age, education and number of children. An "
        "earlier spontaneous abortion multiplies the odds of infertility by 7.3, and an induced one by 4.1. The "
        "first fit ignores the matching, and finds only 3.3 and 1.5.",
    ),
    "gradschool": Example(
        "ordered categories, and a test of proportional odds",
        [
            ExampleModel(
                "fit",
                'lf.fit("apply ~ pared + public + gpa", data, '
                'lf.Ordinal(order=["unlikely", "somewhat likely", "very likely"]))',
                'linkfit fit "apply ~ pared + public + gpa" gradschool.csv --family ordinal '
                '--order unlikely "somewhat likely" "very likely"',
            )
        ],
        Closing("fit.proportional_odds()", lambda fit: fit.proportional_odds()),
        "A parent with a graduate degree (pared) multiplies the odds of a higher answer by exp(1.05), nearly 3. "
        "The model gives a term one slope for both cutpoints. The last table frees each slope in turn, and the "
        "overall test finds no need to.",
    ),
    "hsb": Example(
        "unordered categories, directly and in their Poisson form",
        [
            ExampleModel(
                name,
                f'lf.fit("prog ~ ses + write", data, lf.Multinomial(reference="academic"), method="{method}")',
                f'linkfit fit "prog ~ ses + write" hsb.csv --family multinomial --reference academic --method {method}',
            )
            for name, method in (("direct", "ml"), ("poisson", "poisson"))
        ],
        Closing("poisson.poisson_table().head(6)", lambda _, poisson: poisson.poisson_table().head(6)),
        "Better writers are less often in the general or the vocational programme than in the academic one. The "
        "Poisson form has a count for each student and programme, as in the last table, and a parameter for each "
        "student. Its estimates and standard errors are those of the direct fit.",
    ),
    "birthwt": Example(
        "choosing predictors with the lasso",
        [
            ExampleModel(
                "fit",
                'lf.fit("bwt ~ . - low", data, penalty=lf.ElasticNet(free="smoke"))',
                'linkfit fit "bwt ~ . - low" birthwt.csv --penalty lasso --free smoke',
            )
        ],
        Closing("fit.path[:40:4]", lambda fit: fit.path[:40:4]),
        "As the penalty weakens, more coefficients leave 0, and the deviance of rows that were held out falls and "
        "then levels off. The mother's age and her visits to a doctor are left out. Smoking is not penalized, so it "
        "keeps its reference level and is not shrunk.",
    ),
    "nhanes": Example(
        "a survey with weights, strata and clusters",
        [
            ExampleModel(
                "fit",
                'lf.fit("high ~ age + sex", data, "binomial", sampling_weights="weight", strata="stratum", '
                'cluster="psu")',
                'linkfit fit "high ~ age + sex" nhanes.csv --family binomial --sampling-weights weight '
                "--strata stratum --cluster psu",
            )
        ],
        Closing("fit.anova()", lambda fit: fit.anova()),
        "High cholesterol depends strongly on age, and not detectably on sex. The errors come from how the sampling "
        "units differ within their strata, so the tests have few degrees of freedom although the people are many.",
    ),
    "mcycle": Example(
        "a curve whose shape the data choose, with a spread that varies too",
        [
            ExampleModel(
                "even", 'lf.fit("accel ~ s(times, k=20)", data)', 'linkfit fit "accel ~ s(times, k=20)" mcycle.csv'
            ),
            ExampleModel(
                "uneven",
                'lf.fit("accel ~ s(times, k=20)", data, dispersion="s(times)")',
                'linkfit fit "accel ~ s(times, k=20)" mcycle.csv --dispersion "s(times)"',
            ),
        ],
        Closing("lf.compare(even, uneven)", lf.compare),
        "An edf of 1 would be a straight line, and this curve takes over 10. The readings are almost exact before the "
        "impact and scatter widely after it, so a second smooth, of sigma, lowers the AIC by over 100. "
        "plot('smooths') draws both.",
    ),
    "cake": Example(
        "a split-plot experiment, and its pairs of means",
        [
            ExampleModel(
                "fit",
                'lf.fit("angle ~ recipe + C(temperature) + (1 | batch)", data)',
                'linkfit fit "angle ~ recipe + C(temperature) + (1 | batch)" cake.csv',
            )
        ],
        Closing('fit.pairs("temperature", versus=175)', lambda fit: fit.pairs("temperature", versus=175)),
        "Recipes are compared between batches, on 42 degrees of freedom, and temperatures within them, on 220. A "
        "hotter oven lets a cake bend up to 8 degrees further. The p-values allow for there being five comparisons.",
    ),
    "insurance": Example(
        "a motor tariff, as a base rate and relativities",
        [
            ExampleModel(
                "fit",
                'lf.fit("Claims ~ C(District) + Group + Age", data, family="poisson", exposure="Holders")',
                'linkfit fit "Claims ~ C(District) + Group + Age" insurance.csv --family poisson --exposure Holders',
            )
        ],
        Closing("fit.relativities()", lambda fit: fit.relativities()),
        "A policy's claim frequency is the base rate times the relativities of its levels. Young drivers and large "
        "engines claim most. The levels with the least exposure have the widest intervals.",
    ),
    "betablockers": Example(
        "a meta-analysis: the exact model beside the normal approximation",
        [
            ExampleModel(
                "textbook",
                f'lf.meta_analysis(data, {_ARMS}, priors="flat", sampler="metropolis", chains=10, warmup=20000, '
                "draws=20000, seed=1)",
                f"{_META} --priors flat --sampler metropolis --chains 10 --warmup 20000 --draws 20000 --seed 1",
            )
        ]
        + [
            ExampleModel(
                model,
                f'lf.meta_analysis(data, {_ARMS}, model="{model}", seed=1)',
                f"{_META} --model {model} --seed 1",
            )
            for model in ("normal", "bivariate")
        ],
        Closing(
            'pd.concat({"normal": normal.tidy(), "bivariate": bivariate.tidy(), "textbook": textbook.tidy()})'
            f".swaplevel().loc[{_POOLED}]",
            lambda textbook, normal, bivariate: (
                pd.concat({"normal": normal.tidy(), "bivariate": bivariate.tidy(), "textbook": textbook.tidy()})
                .swaplevel()
                .loc[_POOLED]
            ),
        ),
        "Both models find that beta-blockers cut the odds of death by about a fifth. The bivariate one takes the "
        "counts as they are, and lets a trial's effect go with its level of risk. The interval for new_effect, the "
        "effect in a trial yet to be run, is much wider than that for the mean. The first run is the textbook's: flat "
        "priors, and ten Metropolis chains of 40,000 steps whose second halves are kept. It meets the book's "
        "check, an R-hat below 1.1, and warns because it falls short of today's stricter ones.",
    ),
    "bcg": Example(
        "a systematic review: subgroups, a moderator, and its figures",
        [
            ExampleModel(
                name,
                f'lf.meta_analysis(data, {_BCG}, method="reml", {option}="{column}")',
                f"{_BCG_SHELL} --{option} {column}",
            )
            for name, option, column in (
                ("review", "subgroup", "allocation"),
                ("by_latitude", "moderators", "latitude"),
            )
        ],
        Closing("review.leave_one_out()", lambda review, _: review.leave_one_out()),
        "On average the vaccine halves the risk of tuberculosis, and no one trial decides that. But the trials "
        "differ so much that the prediction interval includes harm. How they allocated the vaccine does not "
        "explain it. Latitude explains much: the vaccine did more good far from the equator.",
        ("forest", "funnel", "bubble"),
    ),
    "smoking": Example(
        "a network of four ways to stop smoking",
        [
            ExampleModel(
                "network",
                'lf.network_meta(data, "study", "treatment", ("quit", "n"), reference="no_contact", seed=1)',
                "linkfit network smoking.csv --study study --treatment treatment --arm quit,n --reference no_contact "
                "--seed 1",
            )
        ],
        Closing('network.ranking(better="higher")', lambda network: network.ranking(better="higher")),
        "Both kinds of counselling more than double the odds of quitting. Group counselling ranks first, but few "
        "trials tried it, and its interval overlaps that of individual counselling.",
        ("network", "forest"),
    ),
    "ultrasound": Example(
        "the accuracy of a diagnostic test",
        [
            ExampleModel(
                "test",
                'lf.diagnostic_meta(data, study="study", seed=1)',
                "linkfit accuracy ultrasound.csv --study study --seed 1",
            )
        ],
        Closing("test.studies().head()", lambda test: test.studies().head()),
        "In a typical study, ultrasound finds about three clots in four, and seldom finds one that is not there. Its "
        "sensitivity differs widely between the studies, as sd_sensitivity shows.",
        ("sroc", "forest"),
    ),
    "football": Example(
        "a league with draws and a home advantage",
        [
            ExampleModel(
                "fit",
                'lf.paired(data, first="home", second="away", result="result")',
                "linkfit paired football.csv --first home --second away --result result",
            )
        ],
        Closing('fit.ranking(scale="elo").head()', lambda fit: fit.ranking(scale="elo").head()),
        "Between equal sides, a home win is nearly twice as likely as an away win: exp(advantage). Teams that "
        "spent fewer seasons in the league have wider intervals.",
    ),
    "platforms": Example(
        "ballots that rank six choices",
        [
            ExampleModel(
                "fit",
                'lf.rankings(data, contest="person", player="platform", rank="rank")',
                "linkfit rankings platforms.csv --contest person --player platform --rank rank",
            )
        ],
        Closing("fit.ranking().head(3)", lambda fit: fit.ranking().head(3)),
        "The intervals of the three leaders overlap, so these ballots do not say which of them is liked best.",
    ),
}
