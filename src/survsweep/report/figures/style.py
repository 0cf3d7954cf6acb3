"""The style of the report's figures, and their rendering to files."""

import warnings
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from mimetypes import guess_type
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, GREY, BLACK = "#0072b2", "#d55e00", "#00805c", "#777777", "#222222"
PALETTE = (BLUE, ORANGE, GREEN, "#cc79a7", "#e69f00", "#56b4e9", "#7b52ab", "#999933", "#882255")
"""Okabe and Ito's colours and three more, which readers with colour blindness can tell apart."""

_STYLE: dict[str, Any] = {
    "text.parse_math": False,
    "font.size": 8,
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.2,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    # Text stays text, which journals ask for, and the same figure gives the same bytes.
    "svg.fonttype": "none",
    "svg.hashsalt": "survsweep",
    "pdf.fonttype": 42,
}
_METADATA_BY_FORMAT: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_PIXELS_PER_INCH = 128


@dataclass(frozen=True)
class RenderedFigure:
    """A figure's files, and its caption or alternative text."""

    description: str
    files: dict[str, bytes]
    """By file name. The page shows the first."""
    width: int | None = None
    """In pixels, so that the font size is equal in all figures."""

    @property
    def data_uri(self) -> str:
        name, content = next(iter(self.files.items()))
        return f"data:{guess_type(name)[0]};base64,{b64encode(content).decode()}"


@contextmanager
def apply_report_style() -> Iterator[None]:
    """Apply the style, and suppress missing-glyph warnings. Draw and save figures inside this context."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings(action="ignore", category=UserWarning):
        yield


def render_figure(figure: Figure, name: str, description: str) -> RenderedFigure:
    """Render `figure` as `<name>.svg` and `<name>.pdf`, without timestamps."""
    files = {}
    for suffix, metadata in _METADATA_BY_FORMAT.items():
        figure.savefig(content := BytesIO(), format=suffix, metadata=metadata)
        figure.set_layout_engine("none")  # the first save has laid it out
        files[f"{name}.{suffix}"] = content.getvalue()
    return RenderedFigure(description, files, round(figure.get_figwidth() * _PIXELS_PER_INCH))
