"""Reports and tables are passed on to others, and making them leaves the process as it was."""

import base64
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pandas as pd
import pytest

import linkfit as lf
from linkfit.present.canvas import as_svg

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"x": RNG.normal(size=48), "g": [f"PATIENT{i // 6}" for i in range(48)]}, [f"ROWID{i}" for i in range(48)]
)
DATA["y"] = DATA["x"] + np.repeat(2 * RNG.normal(size=8), 6) + RNG.normal(size=48)


def all_text(path):
    html = path.read_text("utf-8")
    return html + "".join(base64.b64decode(picture).decode() for picture in re.findall(r"base64,([\w+/=]+)", html))


@pytest.mark.parametrize(("formula", "name"), [("y ~ x", "ROWID"), ("y ~ (1 | g)", "PATIENT")])
def test_a_report_names_rows_and_groups_only_when_asked(tmp_path, formula, name):
    fit = lf.fit(formula, DATA)
    assert [name in all_text(fit.report(tmp_path / "a.html", **asked)) for asked in ({}, {"labels": True})] == [
        False,
        True,
    ]


def test_pictures_drawn_at_once_leave_matplotlibs_settings_alone():
    panels, before = lf.fit("y ~ x", DATA).presenter().panels("coefficients"), matplotlib.rcParams["svg.fonttype"]
    with ThreadPoolExecutor(4) as pool:
        pictures = list(pool.map(as_svg, [panels] * 6))
    assert (len(set(pictures)), matplotlib.rcParams["svg.fonttype"]) == (1, before)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
def test_a_table_with_greek_letters_and_symbols_compiles(tmp_path):
    levels = ["a", "≥ 65", "β-blocker", "λ ≤ 2 µg/m³", "ΑΔΩ ± 5 °C", "cafe\u0301 & 5% ≠ x₂", "−1–3 × ∞"]
    table = lf.table(lf.fit("y ~ f", DATA.assign(f=(levels * 7)[:48]))).to_latex()
    (tmp_path / "a.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{table}\end{{document}}", "utf-8"
    )
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "-draftmode", "a.tex"],
        cwd=tmp_path,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    assert run.returncode == 0, run.stdout[-500:]
