"""HTML in which every plain string is escaped, and figures are part of the file."""

import base64
import io
import warnings
from html import escape
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

# Text in a figure stays text, so that the browser's fonts cover every script.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "keras-msrl"}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { margin: 0 auto; max-width: 62rem; padding: 2rem 1rem 4rem; color: #1c2128;
  background: #fff; font: 16px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { font-size: 1.7rem; margin: 0 0 1rem; }
h2 { font-size: 1.25rem; margin: 2.4rem 0 .4rem; padding-top: 1rem; border-top: 1px solid #dde; }
h3 { font-size: 1rem; margin: 1.4rem 0 .3rem; }
p { margin: .5rem 0; max-width: 50rem; }
.verdict { padding: .6rem 1.1rem; background: #eef4fb; border-left: 5px solid #2563a8; }
.verdict.alarm { background: #fdf1e7; border-color: #c2410c; }
.scroll, pre { overflow: auto; max-height: 32rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal; }
th, td { padding: .3rem 1.6rem .3rem .4rem; text-align: left; border-bottom: 1px solid #dde; }
.scores tbody tr:first-child { font-weight: 600; background: #eef4fb; }
.scores :is(th, td) + * { text-align: right; }
img { display: block; max-width: 100%; height: auto; margin: .8rem 0; }
pre { padding: 1rem; background: #f5f6f8; font-size: .85rem; }
"""


class Html(str):
    """Markup that is already safe."""


def tag(name: str, *children: str, css: str = "") -> Html:
    inner = "".join(child if isinstance(child, Html) else escape(child) for child in children)
    attribute = f' class="{css}"' if css else ""
    return Html(f"<{name}{attribute}>{inner}</{name}>")


def table(frame: pd.DataFrame, css: str = "") -> Html:
    head = tag("thead", tag("tr", *(tag("th", name) for name in frame.columns)))
    rows = (tag("tr", *(tag("td", cell) for cell in row)) for row in frame.to_numpy())
    return tag("div", tag("table", head, tag("tbody", *rows), css=css), css="scroll")


def picture(figure: Figure, description: str) -> Html:
    svg = io.BytesIO()
    with matplotlib.rc_context(_SVG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    data = base64.b64encode(svg.getvalue()).decode()
    return Html(f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{data}">')


def document(title: str, *body: str) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"{tag('title', title)}<style>{_STYLE}</style></head>"
        f"{tag('body', tag('h1', title), *body)}</html>\n"
    )
