"""Sphinx's settings for `make docs`. The pages are written to be read in the repository too."""

import inspect
import re
from importlib.metadata import version as installed_version
from pathlib import Path

from sphinx.ext.napoleon import NumpyDocstring

import linkfit as lf

DOCS = Path(__file__).parent

project = "linkfit"
release = installed_version("linkfit")
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme = "furo"
html_title = f"linkfit {release}"
html_show_copyright = False
html_copy_source = False
myst_heading_anchors = 3
smartquotes = False  # they would turn a flag's -- into a dash
default_role = "code"  # docstrings mark code with single backticks
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"

# api.md ends with the members that only linkfit's own summaries and files use.
INTERNAL = set(re.findall(r"`(\w+)`", (DOCS / "api.md").read_text("utf-8").partition("## Building on a result")[2]))


def _put_root_page(app, name, source):
    """Make the README the front page, and the changelog a page, with their links adjusted."""
    if file := {"index": "README.md", "changelog": "CHANGELOG.md"}.get(name):
        app.env.note_dependency(DOCS.parent / file)
        text = (DOCS.parent / file).read_text("utf-8")
        for old, new in {"docs/": "", "CHANGELOG.md": "changelog.md", "LICENSE": "../LICENSE"}.items():
            text = text.replace(f"]({old}", f"]({new}")
        source[0] = text + source[0].partition("-->")[2]


def _read_numpy_style(app, what, name, member, options, lines):
    """As the napoleon extension does, except that it would take what precedes a property's colon for its type."""
    lines[:] = NumpyDocstring(lines, what="function").lines()


def _skip_member(app, what, name, member, skip, options):
    """Leave out internal members, and those of a special result that `Fit` or `Posterior` already shows."""
    is_common = any(member is inspect.getattr_static(kind, name, None) for kind in (lf.Fit, lf.Posterior))
    return skip or name in INTERNAL or (is_common and app.env.docname != "reference/results")


def setup(app):
    app.connect("source-read", _put_root_page)
    app.connect("autodoc-process-docstring", _read_numpy_style)
    app.connect("autodoc-skip-member", _skip_member)
