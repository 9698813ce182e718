import inspect
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import linkfit as lf

BCG = "meta bcg.csv --control control_cases,controls --treated vaccinated_cases,vaccinated --study trial"
SMOKING = "network smoking.csv --study study --treatment treatment --arm quit,n --method reml"


def test_json_has_what_the_summary_shows_and_the_tables_asked_for(shell):
    found = shell.json(f"{BCG} --measure RR --method dl --test z --subgroup allocation --tables leave-one-out,egger")
    arms = ("control_cases", "controls"), ("vaccinated_cases", "vaccinated")
    fit = lf.meta_analysis("bcg.csv", *arms, "trial", measure="RR", method="dl", test="z", subgroup="allocation")
    assert found["heterogeneity"] == fit.heterogeneity().to_dict()
    assert found["egger"] == fit.egger().to_dict()
    assert [row["allocation"] for row in found["subgroups"]] == fit.subgroups().index.tolist()
    assert found["leave_one_out"] == fit.leave_one_out().reset_index().to_dict("records")


def test_tables_are_printed_after_the_summary(shell):
    printed = shell.output(f"{BCG} --method mh --tables studies egger trim-and-fill")
    assert printed.index("Mantel") < printed.index("Aronson 1948") < printed.index("Egger:") < printed.index("filled")
    assert "Did you mean 'studies'" in shell.error(f"{BCG} --tables study")


def test_a_network_gives_its_league_and_ranks_either_way(shell):
    found = shell.json(f"{SMOKING} --reference no_contact --tables league ranking --better higher --exponentiate")
    assert found["ranking"][0]["treatment"] == "grp_counseling"
    ratios = {(row["treatment"], row["versus"]): row["estimate"] for row in found["league"]}
    assert ratios["ind_counseling", "no_contact"] == pytest.approx(2.032, abs=1e-3)


def test_accuracy_takes_the_four_cells(shell):
    found = shell.json("accuracy ultrasound.csv --method ml --tp tn --tn tp --fp fn --fn fp")
    assert_allclose([row["estimate"] for row in found["accuracy"][:2]], [0.9706, 0.7738], atol=1e-3)


def test_figures_are_written_in_the_format_of_their_names_and_over_no_other_kind_of_file(shell):
    shell.output(f"{SMOKING} --plot network=a.png forest=b.pdf c.svg")
    assert [Path(name).read_bytes()[1:4] for name in ("a.png", "b.pdf", "c.svg")] == [b"PNG", b"PDF", b"?xm"]
    shell.output(f"{SMOKING} --plot forest=c.svg")
    Path("notes.pdf").write_text("my notes")
    assert "is no figure" in shell.error(f"{SMOKING} --plot notes.pdf")
    assert ".png, .svg or .pdf" in shell.error(f"{SMOKING} --plot forest")


@pytest.mark.parametrize(("command", "verb"), [("network", lf.network_meta), ("accuracy", lf.diagnostic_meta)])
def test_every_option_has_a_flag(shell, capsys, command, verb):
    with pytest.raises(SystemExit):
        shell(f"{command} --help")
    words = capsys.readouterr().out.split()
    assert [name for name in inspect.signature(verb).parameters if f"--{name.replace('_', '-')}" not in words] == [
        "data"
    ]
