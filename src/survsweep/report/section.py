"""The interface of a report section, and its registry.

A section is the `SECTION` of one module in `report/sections/`. Its Jinja template is the `.html` file of the same name.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from survsweep.core.discovery import discover_extensions
from survsweep.report.groups import GroupRow, ModelGroup
from survsweep.report.results import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from survsweep.report.figures.style import RenderedFigure

type Variables = dict[str, object]


@dataclass
class SectionContext:
    """The input of a section, which also collects its figure files.

    Attributes:
        sweeps: The report's sweeps.
        groups: All groups of comparable models or, for a section of scope `group`, the current one.
        prefix: The start of each figure's file name.
        files: The content of the figures added so far, by file name.
    """

    sweeps: Sequence[Results]
    groups: Sequence[ModelGroup]
    prefix: str = "0"
    files: dict[str, bytes] = field(default_factory=dict)
    _name_counts: Counter[str] = field(default_factory=Counter)

    @property
    def group(self) -> ModelGroup:
        """The current group, in a section of scope `group`."""
        (group,) = self.groups
        return group

    def make_file_name(self, name: str, row: GroupRow | None) -> str:
        """Return a unique file stem. Labels that differ only in punctuation or case get a numeric suffix."""
        stem = "-".join(re.sub(r"[^\w.]+", "_", text)[:90] for text in (self.prefix, name, row and row.label) if text)
        self._name_counts[key := stem.casefold()] += 1
        return stem if self._name_counts[key] == 1 else f"{stem}-{self._name_counts[key]}"

    def add_figure(self, name: str, figure: Figure, description: str, row: GroupRow | None = None) -> RenderedFigure:
        """Add `figure` to `files` as SVG and PDF, and return it for the template. `row` is the model that it shows."""
        from survsweep.report.figures.style import render_figure

        rendered = render_figure(figure, self.make_file_name(name, row), description)
        self.files |= rendered.files
        return rendered


@dataclass(frozen=True)
class Section:
    """A part of the page, with a heading and a navigation link.

    Attributes:
        title: The heading, unless `build_variables` returns another as `title`.
        scope: `opening` and `closing` sections appear once. Between them, `group` sections appear for each group.
        order: The sort key within the scope.
        build_variables: Returns the template's variables, or None to omit the section.
        shows_controls: Whether a `group` section also appears for a shuffled-outcome control.
    """

    title: str
    scope: Literal["opening", "group", "closing"]
    order: int
    build_variables: Callable[[SectionContext], Variables | None]
    shows_controls: bool = False


def get_sections() -> dict[str, Section]:
    """Return the sections by module name, sorted by `order`."""
    return discover_extensions("survsweep.report.sections", "SECTION")
