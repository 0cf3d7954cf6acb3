"""Replaces a report's page and figures, and no other files."""

import re
from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from survsweep.api.overwrite_checks import Manifest
from survsweep.core.atomic import TEMPORARY_PATTERN
from survsweep.report.files import get_figures_directory, write_report_files

if TYPE_CHECKING:
    from survsweep.report.page import Report

_FIGURE_NAME = re.compile(r"\d+_.+\.(svg|pdf|png)")


def check_report(page: Path, force: bool) -> tuple[Manifest, list[Path]]:
    """The manifest of the report at `page`, and its figure files, which must all be unmodified."""
    manifest = Manifest.open_beside(page, "report")
    manifest.check_replaceable(page, force)
    files = sorted(get_figures_directory(page).glob("[!.]*"))
    if manifest.is_stored:
        figures = [file for file in files if manifest.is_listed(file)]
    else:
        figures = [file for file in files if _FIGURE_NAME.fullmatch(file.name)]
        manifest.adopt_files(_find_embedded_figures(page, figures))
    manifest.check_unmodified(figures)
    return manifest, figures


def replace_report(report: Report, page: Path, force: bool) -> None:
    """Writes `report`, and removes the figures that only the previous report had."""
    manifest, previous_figures = check_report(page, force)
    contents = {get_figures_directory(page) / name: content for name, content in report.figures.items()}
    manifest.check_unmodified(file for file in contents if file.exists(follow_symlinks=False))
    digests = {file: sha256(content).hexdigest() for file, content in (contents | {page: report.html.encode()}).items()}
    with manifest.record_replacement(digests):
        for file in [*previous_figures, *get_figures_directory(page).glob(TEMPORARY_PATTERN)]:
            if file not in contents:
                file.unlink(missing_ok=True)
        write_report_files(report, page)


def _find_embedded_figures(page: Path, files: list[Path]) -> list[Path]:
    """For a report without a manifest: the images that `page` embeds, and their PDFs if no editor saved them."""
    if not (files and page.is_file()):
        return []
    embedded = set(re.findall(rb'base64,(.*?)"', page.read_bytes()))
    contents = {file: file.read_bytes() for file in files if file.is_file()}
    images = [file for file, content in contents.items() if b64encode(content) in embedded]
    pdfs = {file: contents.get(file, b"") for file in (image.with_suffix(".pdf") for image in images)}
    return images + [
        file for file, pdf in pdfs.items() if b"Matplotlib pdf backend" in pdf and pdf.count(b"%%EOF") == 1
    ]
