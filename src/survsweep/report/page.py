"""Assembles the report: one self-contained HTML page, and its figure files."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version

from jinja2 import ChoiceLoader, Environment, FileSystemLoader, PackageLoader, StrictUndefined

from survsweep.report import sections
from survsweep.report.figures.style import apply_report_style
from survsweep.report.formatting import format_count, format_list
from survsweep.report.groups import build_groups
from survsweep.report.results import Results
from survsweep.report.section import SectionContext, get_sections
from survsweep.report.sections.cautions import list_report_cautions
from survsweep.report.sections.verdict import build_verdict


@dataclass(frozen=True)
class Report:
    """A rendered report, with the verdicts and cautions that the terminal prints."""

    html: str
    figures: dict[str, bytes]
    """By file name."""
    verdicts: list[str]
    cautions: list[str]

    def __repr__(self) -> str:
        return f"<Report: {' '.join(self.verdicts)}>"


def build_report(sweeps: Sequence[Results]) -> Report:
    """Render every registered section for `sweeps`, and assemble the page and its navigation. Writes no file."""
    groups, registry = build_groups(sweeps), get_sections()
    environment = Environment(
        loader=ChoiceLoader([PackageLoader("survsweep.report"), FileSystemLoader(list(sections.__path__))]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"macros": environment.get_template("macros.html").module, "format_count": format_count}

    def render_sections(scope: str, context: SectionContext, anchor_prefix: str = "") -> list[dict[str, object]]:
        return [
            {
                "anchor": anchor_prefix + name,
                "title": variables.get("title", section.title),
                "html": environment.get_template(f"{name}.html").render(variables),
            }
            for name, section in registry.items()
            if section.scope == scope
            and (scope != "group" or section.shows_controls or not context.group.is_control)
            and (variables := section.build_variables(context)) is not None
        ]

    page = SectionContext(sweeps, groups)
    contexts = [SectionContext(sweeps, [group], f"{number}_{group.title}") for number, group in enumerate(groups, 1)]
    with apply_report_style():
        html = environment.get_template("report.html").render(
            title=format_list([results.sweep.name for results in sweeps]),
            version=version("survsweep"),
            opening=render_sections("opening", page),
            groups=[
                (context.group.title, render_sections("group", context, f"group-{number}-"))
                for number, context in enumerate(contexts, 1)
            ],
            closing=render_sections("closing", page),
        )
    return Report(
        html,
        {name: content for context in (page, *contexts) for name, content in context.files.items()},
        [f"{group.title}: {build_verdict(group).headline}." for group in groups],
        list_report_cautions(sweeps),
    )
