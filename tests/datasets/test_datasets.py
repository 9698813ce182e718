"""The bundled data sets."""

import pytest

import linkfit as lf


def test_the_catalogue_lists_every_bundled_file_with_its_credit():
    catalogue = lf.datasets.catalogue()
    bundled = {path.stem for path in lf.datasets.path("bcg").parent.glob("*.csv")}
    assert set(catalogue.index) == bundled
    assert catalogue["credit"].str.len().min() > 0


def test_a_loaded_frame_is_the_callers_own():
    lf.datasets.load("bcg").drop(index=0, inplace=True)
    assert len(lf.datasets.load("bcg")) == 13


def test_a_misspelled_name_gets_the_nearest():
    with pytest.raises(lf.OptionError, match="birthwt"):
        lf.datasets.load("birthweight")
