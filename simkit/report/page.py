"""A self-contained HTML page, which needs no other file and no network."""

import base64
import io
from dataclasses import dataclass, field
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from simkit.report import style
from simkit.report.scene import Scene
from simkit.storage.outputs import HTML_PAGE, write_output


@dataclass
class Section:
    """One section of a page. `figures` are matplotlib figures, and all text is HTML-escaped."""

    title: str
    text: str = ""
    figures: list[Any] = field(default_factory=list)
    table: pd.DataFrame | None = None
    listing: str = ""


@dataclass
class Page:
    """The content of a report."""

    title: str
    units: style.Units
    facts: dict[str, str] = field(default_factory=dict)
    scenes: list[Scene] = field(default_factory=list)
    #: A note on what the 3-D view omits, or on why it is absent.
    scene_note: str = ""
    sections: list[Section] = field(default_factory=list)

    def write_html(self, path: str | Path) -> None:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("simkit.report"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
        )
        environment.filters |= {"image": _encode_figure, "cell": _format_cell}
        html = environment.get_template("report.html").render(
            page=self,
            scenes=[scene for scene in self.scenes if scene.packed_count],
            sections=[
                section
                for section in self.sections
                if section.figures or section.table is not None or section.text
            ],
            style=style,
            plotly=resources.files("plotly") / "package_data" / "plotly.min.js",
            version=metadata.version("simkit-rings"),
        )
        with write_output(path, HTML_PAGE) as temporary_path:
            temporary_path.write_text(html, "utf-8", errors="replace")


def _encode_figure(figure: Any) -> dict[str, Any]:
    """Encode `figure` as an SVG data URL, which cannot run scripts or restyle the page."""
    figure.savefig(file := io.BytesIO(), format="svg", dpi=160, metadata={"Date": None})
    axes = figure.axes[0]
    alt_text = f"{axes.get_ylabel()} against {axes.get_xlabel()}" if axes.axison else "network"
    return {
        "source": f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}",
        "alt_text": alt_text.replace("$", ""),
        "wide": figure.get_figwidth() > 6,
    }


def _format_cell(value: Any) -> str:
    return "" if pd.isna(value) else f"{value:.4g}" if isinstance(value, float) else str(value)
