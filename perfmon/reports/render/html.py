"""A document as one page that needs no network and runs no script."""

from datetime import date

import jinja2

from perfmon.reports.document import Chart, Document
from perfmon.reports.render import svg
from perfmon.text import plain


def render_html(document: Document) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("perfmon.reports.render", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
    )
    charts = [(block, svg.draw(block)) for block in document.blocks if isinstance(block, Chart)]
    return environment.get_template("page.html").render(
        document=document,
        blocks=[(type(block).__name__, block) for block in document.blocks],
        charts=[(chart, drawing) for chart, drawing in charts if drawing],
        svg=svg,
        today=date.today(),
    )
