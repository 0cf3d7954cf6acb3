"""The figures that each final job drew of its model."""

from survsweep.report.figures.style import RenderedFigure
from survsweep.report.section import Section, SectionContext, Variables

_IMAGE_SUFFIXES = (".png", ".svg")


def _build_variables(context: SectionContext) -> Variables | None:
    figures = []
    for row in (row for row in context.group.rows if None in row.entry.results):
        files = sorted(row.entry.get_job(None).figures_directory.glob("*.*"))
        for stem in dict.fromkeys(file.stem for file in files if file.suffix in _IMAGE_SUFFIXES):
            formats = [file for file in files if file.stem == stem]
            formats.sort(key=lambda file: file.suffix not in _IMAGE_SUFFIXES)
            name = context.make_file_name(stem, row)
            contents = {name + file.suffix: file.read_bytes() for file in formats}
            context.files |= contents
            figures.append(RenderedFigure(f"{row.label}: {stem.replace('_', ' ')}", contents))
    return {"figures": figures} if figures else None


SECTION = Section("What the models generate", "group", 70, _build_variables)
