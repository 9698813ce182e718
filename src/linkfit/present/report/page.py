"""One HTML page that holds its own styles and pictures. Every piece of text is escaped."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import jinja2

from linkfit.model.parameter_table import spelled
from linkfit.present.canvas import Panel, as_svg
from linkfit.present.printable import printable
from linkfit.present.summary import Section


class Check(NamedTuple):
    """One check of a model in a report: its verdict, what it found, and what to do about it."""

    name: str
    verdict: Literal["passed", "failed", "note"]
    finding: str
    advice: str = ""
    along: str = ""  # the predictor whose binned residuals show the failure


class Picture(NamedTuple):
    """A figure in a report, with its caption."""

    name: str
    panels: Sequence[Panel]
    caption: str

    @property
    def source(self) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(as_svg(self.panels)).decode()}"


class Story(NamedTuple):
    """A model and its estimates in words and symbols, for the top of a report."""

    title: str
    formula: str
    words: Sequence[str]
    symbols: Sequence[str]
    preamble: str  # how to read the sentences
    sentences: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Page:
    """Everything that a report's template shows."""

    story: Story
    estimate_pictures: Sequence[Picture]
    rates: Sequence[Section]
    rate_pictures: Sequence[Picture]
    checks: Sequence[Check]
    check_pictures: Sequence[Picture]
    summary: Sequence[Section]
    left_out: str
    is_posterior: bool

    def html(self) -> str:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("linkfit.present.report", "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            finalize=lambda value: value if hasattr(value, "__html__") else printable(spelled(value)),
            trim_blocks=True,
        )
        return environment.get_template("page.html").render(vars(self) | self.story._asdict())
