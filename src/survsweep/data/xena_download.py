"""Downloads a TCGA cohort from UCSC Xena. A file is renamed to its final name after validation."""

import gzip
import os
import shutil
import time
import zlib
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from filelock import FileLock
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from survsweep.core.atomic import replace_atomically
from survsweep.core.dataset_spec import DatasetSpec
from survsweep.core.errors import InputError

HUBS = {
    "tcga": "https://tcga-xena-hub.s3.us-east-1.amazonaws.com/download",
    "gdc": "https://gdc-hub.s3.us-east-1.amazonaws.com/download",
}
RETRY_DELAYS_SECONDS = (1, 3)
"""The delay before each retry."""
TIMEOUT_SECONDS = 20
_FAILURES = (OSError, HTTPException, EOFError, zlib.error)


def list_cohort_urls(spec: DatasetSpec) -> list[str]:
    """Return the URLs of the clinical tables and the selected blocks of `spec.cohort` on `spec.hub`."""
    tcga, gdc = ((spec.base_url or HUBS[hub]).rstrip("/") for hub in ("tcga", "gdc"))
    sample_map, gdc_cohort = f"{tcga}/TCGA.{spec.cohort}.sampleMap%2F", f"{gdc}/TCGA-{spec.cohort}"
    # The GDC hub's clinical table lacks tumour status, radiotherapy and menopause, which this one has.
    tables = [f"{sample_map}{spec.cohort}_clinicalMatrix"]
    if spec.hub == "tcga":
        tables += [f"{tcga}/survival%2F{spec.cohort}_survival.txt"]
        cnv = "Gistic2_CopyNumber_Gistic2_all_thresholded.by_genes.gz"
        blocks = {"expression": f"{sample_map}HiSeqV2.gz", "cnv": f"{sample_map}{cnv}"}
    else:
        tables += [f"{gdc_cohort}.clinical.tsv.gz", f"{gdc_cohort}.survival.tsv.gz"]
        blocks = {"expression": f"{gdc_cohort}.star_fpkm.tsv.gz", "cnv": f"{gdc_cohort}.gene-level_ascat3.tsv.gz"}
    return tables + [url for name, url in blocks.items() if spec.blocks is None or name in spec.blocks]


def fetch_cohort(spec: DatasetSpec) -> Path:
    """Download the cohort's missing files, and return their directory."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    directory = Path(spec.downloads or user_cache / "survsweep") / f"{spec.hub}_hub" / str(spec.cohort)
    files = {url: directory / url.rpartition("/")[2].replace("%2F", "_") for url in list_cohort_urls(spec)}
    if all(file.exists() for file in files.values()):
        return directory
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with FileLock(directory / ".lock"):
            for url, file in files.items():
                if not file.exists():
                    _download_file(url, file)
    except _FAILURES as error:
        missing_files = "".join(f"\n  {url}\n    as {file.name}" for url, file in files.items() if not file.exists())
        hint = "Check dataset.cohort and dataset.hub" if _is_permanent_error(error) else "Try again"
        raise InputError(
            f"Can't download TCGA {spec.cohort} ({error}). {hint}, or set dataset.path to a local directory, "
            f"or save these files in {directory}:{missing_files}"
        ) from error
    return directory


def _is_permanent_error(error: Exception) -> bool:
    return isinstance(error, HTTPError) and error.code in (403, 404)


def _download_file(url: str, file: Path) -> None:
    for delay in (*RETRY_DELAYS_SECONDS, None):
        try:
            with replace_atomically(file) as temporary_path:
                _transfer_file(url, temporary_path, file.name)
            return
        except _FAILURES as error:
            if delay is None or _is_permanent_error(error):
                raise
            time.sleep(delay)


def _transfer_file(url: str, temporary_path: Path, name: str) -> None:
    columns = ("{task.description}", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    with urlopen(url, timeout=TIMEOUT_SECONDS) as response, temporary_path.open("wb") as output:
        size, is_chunked = response.length, response.chunked
        with Progress(*columns, console=Console(stderr=True)) as progress:
            task = progress.add_task(name, total=size)
            while chunk := response.read(1 << 18):
                progress.advance(task, output.write(chunk))
        if size is not None and output.tell() != size:
            raise EOFError(f"{name} was truncated after {output.tell():,} of {size:,} bytes")
    if name.endswith(".gz"):
        with gzip.open(temporary_path) as compressed, Path(os.devnull).open("wb") as sink:
            shutil.copyfileobj(compressed, sink)  # Reading to the end checks the checksum.
    elif size is None and not is_chunked:
        raise EOFError(f"the server sent no Content-Length for {name}")
    with (gzip.open if name.endswith(".gz") else open)(temporary_path, "rb") as content:
        if b"\t" not in content.readline(1 << 16):
            raise OSError(f"the server sent something other than the table {name}")
