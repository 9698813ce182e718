"""The examples in the README and under docs/ run, and print what their pages say.

A page's blocks run in order, in one namespace and one empty folder.

- A `python` block is run. So is each `linkfit` line of an `sh` block; other lines, such as `pip`, are not.
- An `output` block must be what the block before it printed.
- A block that cannot run here, as for want of a cluster, opens with `python skip` or `sh skip`.
"""

import inspect
import pkgutil
import re
import shlex
import tomllib
from pathlib import Path

import pytest
from matplotlib import pyplot

import linkfit as lf
from linkfit.cli import main
from linkfit.formula.functions import ELEMENTWISE
from linkfit.formula.transforms import TRANSFORMS
from linkfit.meta.fitted import MetaFit, MetaPosterior

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
RESULTS = [lf.Fit, lf.Posterior, MetaFit, MetaPosterior, lf.PairedFit, lf.PairedPosterior]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def run_shell(script, capsys):
    for line in script.replace("\\\n", " ").splitlines():
        if not line.startswith("linkfit "):
            continue
        words = shlex.split(line, comments=True)[1:]
        words, target = (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, None)
        capsys.readouterr()
        try:
            status = main(words)
        except SystemExit as leaving:  # --help
            status = leaving.code
        assert status == 0, f"{line}\n{capsys.readouterr().err}"
        if target:
            Path(target).write_text(capsys.readouterr().out, "utf-8")


def trimmed(text):
    return [line.rstrip() for line in text.rstrip().splitlines()]


@each_page
def test_the_examples_run_and_print_what_the_page_says(page, tmp_path, monkeypatch, capsys, request):
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(lambda: pyplot.close("all"))
    text, namespace, printed = page.read_text("utf-8"), {"__name__": "example"}, ""
    for block in BLOCK.finditer(text):
        kind, body = block.groups()
        if kind == "output":
            assert trimmed(printed) == trimmed(body)
        elif kind == "python":
            padding = "\n" * text.count("\n", 0, block.start(2))  # so that a traceback has the page's line numbers
            exec(compile(padding + body, page, "exec"), namespace)
        elif kind in ("sh", "bash", "shell"):
            run_shell(body, capsys)
        printed = capsys.readouterr().out


def prose_of(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings]


@each_page
def test_relative_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not (anchor and target.suffix == ".md") or anchor in anchors_of(target), link


def test_the_readme_leads_to_every_page():
    only_on_the_site = {"README.md", "docs/index.md", "docs/changelog.md"}
    linked = set(re.findall(r"\]\(([^)#]+)", prose_of(ROOT / "README.md")))
    assert {page.relative_to(ROOT).as_posix() for page in PAGES} - only_on_the_site - linked == set()


def test_the_sites_reference_has_every_public_name():
    directives = "".join(page.read_text("utf-8") for page in (ROOT / "docs" / "reference").glob("*.rst"))
    assert set(lf.__all__) - set(re.findall(r"\w+", " ".join(re.findall(r":: (.*)", directives)))) == set()


@pytest.mark.parametrize("name", ["architecture.md", "adding-a-family.md", "adding-a-term.md"])
def test_the_contributors_pages_name_only_what_exists(name):
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    classes = set(re.findall(r"^class (\w+)", source, re.MULTILINE))
    packages = {path.name for path in (ROOT / "src" / "linkfit").iterdir()}
    for code in re.findall(r"`([\w./]+)`", prose_of(ROOT / "docs" / name)):
        if "/" in code:
            assert (ROOT / code).exists() or (ROOT / "src" / "linkfit" / code).exists(), code
        elif code.partition(".")[0] in packages:
            assert pkgutil.resolve_name(f"linkfit.{code}")
        elif re.fullmatch(r"([A-Z][a-z]+)+", code):
            assert code in classes


def test_the_architecture_page_lists_the_layers_that_are_enforced():
    contract = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]["contracts"][0]
    table = prose_of(ROOT / "docs" / "architecture.md").partition("## Packages")[2].partition("\n## ")[0]
    listed = [set(re.findall(r"\w+", row)) for row in re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)]
    assert listed == [set(layer.split(" | ")) for layer in contract["layers"] if layer != "__main__"]


def members_of(kind):
    return [name for name in dir(kind) if not name.startswith("_")]


def words_in_code(name):
    return set(re.findall(r"as\.\w+|\w+", " ".join(re.findall(r"`([^`\n]+)`", prose_of(ROOT / "docs" / name)))))


def test_the_api_page_has_every_public_name_and_every_option_of_the_verbs():
    verbs = (lf.fit, lf.sample, lf.meta_analysis, lf.paired)
    options = {name for verb in verbs for name in inspect.signature(verb).parameters}
    members = {name for kind in RESULTS for name in members_of(kind)}
    assert {*lf.__all__, *members, *options} - words_in_code("api.md") == set()


def test_the_formulas_page_has_every_function():
    assert {*ELEMENTWISE, *TRANSFORMS} - words_in_code("formulas.md") == set()


def test_every_public_name_has_a_docstring():
    public = {name: getattr(lf, name) for name in lf.__all__}
    public |= {f"{kind.__name__}.{name}": getattr(kind, name) for kind in RESULTS for name in members_of(kind)}
    # A dataclass without one is given its signature.
    assert [name for name, each in public.items() if (each.__doc__ or f"{name}(").startswith(f"{name}(")] == []
