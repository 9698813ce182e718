"""Textbook data to try things on.

>>> lf.datasets.catalogue()
>>> deaths = lf.datasets.load("vadeaths")
"""

from pathlib import Path

import pandas as pd

from linkfit.errors import OptionError, suggestion

# What each holds, and where it comes from.
_DATASETS = {
    "vadeaths": (
        "Deaths in Virginia in 1940, by age, region and sex.",
        "The rates are those of Molyneaux, Gilliam and Florant (1947), from R's VADeaths. "
        "The populations and counts are simulated.",
    ),
    "cbpp": (
        "New cases of pleuropneumonia in 15 herds of cattle, over four periods.",
        "Lesnoff and others (2004), from the R package lme4.",
    ),
    "owls": (
        "Begging calls of barn owl nestlings at 599 visits by a parent, in 27 nests.",
        "Roulin and Bersier (2007), from the R package glmmTMB.",
    ),
    "wells": (
        "Whether 3,020 households in Bangladesh left a well that held arsenic.",
        "Gelman and Hill (2007), from the R package carData.",
    ),
    "infert": (
        "Earlier abortions of 83 women with secondary infertility, and of their 165 matched controls.",
        "Trichopoulos and others (1976), from R's infert.",
    ),
    "mcycle": (
        "The acceleration of a head, in the milliseconds after a simulated motorcycle crash.",
        "Silverman (1985), from the R package MASS.",
    ),
    "gradschool": (
        "How likely 400 invented students are to apply to graduate school.",
        "Made by the UCLA Statistical Consulting Group, and taken from statsmodels.",
    ),
    "hsb": (
        "The school programme and test scores of 200 American students.",
        "The High School and Beyond survey of the US National Center for Education Statistics, "
        "as sampled by the UCLA Statistical Consulting Group, from the R package openintro.",
    ),
    "birthwt": (
        "The weights in grams of 189 babies, and what was known of their mothers.",
        "Hosmer and Lemeshow (1989), from the R package MASS.",
    ),
    "nhanes": (
        "Whether 4,136 people in a clustered, stratified survey of the United States had high cholesterol.",
        "Strata 82 to 89 of NHANES 2009-10, by the US National Center for Health Statistics, from the R package "
        "survey. The weights are rounded.",
    ),
    "cake": (
        "The angles at which 270 chocolate cakes broke, by recipe, batch of batter and oven temperature.",
        "Cook (1938), in Cochran and Cox (1957), from the R package lme4.",
    ),
    "insurance": (
        "The claims of 23,359 car policyholders in one quarter of 1973, by district, engine size and age.",
        "Baxter, Coutts and Ross (1980), from the R package MASS.",
    ),
    "betablockers": (
        "Deaths in 22 trials of beta-blockers after a heart attack.",
        "Yusuf, Peto, Lewis, Collins and Sleight (1985), from the R package metadat. "
        "These are the trials in Bayesian Data Analysis, by Gelman and others.",
    ),
    "bcg": (
        "Cases of tuberculosis in 13 trials of the BCG vaccine.",
        "Colditz and others (1994), from the R package metadat.",
    ),
    "smoking": (
        "How many quit smoking, in the 50 arms of 24 trials of counselling.",
        "Hasselblad (1998), from the R package metadat.",
    ),
    "ultrasound": (
        "Ultrasound against venography in 30 studies of deep vein thrombosis.",
        "Kearon and others (1998), from the R package metadat. These are the studies that have all four cells.",
    ),
    "platforms": (
        "How 91 Dutch students ranked six platforms for computer games.",
        "Fok, Paap and van Dijk (2012), from the R package mlogit.",
    ),
    "football": (
        "The home side's result in 1,900 matches of England's Premier League.",
        "The seasons 2008-09 to 2012-13, from the R package BradleyTerry2.",
    ),
}


def catalogue() -> pd.DataFrame:
    """The bundled data sets by name, each with its `description` and `credit`."""
    return pd.DataFrame(list(_DATASETS.values()), pd.Index(list(_DATASETS), name="name"), ["description", "credit"])


def path(name: str) -> Path:
    """The CSV file that holds a bundled data set."""
    if name not in _DATASETS:
        raise OptionError(f"There is no data set {name!r}. {suggestion(name, _DATASETS)}")
    return Path(__file__).with_name(f"{name}.csv")


def load(name: str) -> pd.DataFrame:
    """A fresh copy of a data set that `catalogue` lists."""
    return pd.read_csv(path(name))
