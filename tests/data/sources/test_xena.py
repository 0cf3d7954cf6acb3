"""Downloads, against a server on loopback that has Xena's layout."""

import gzip
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from survsweep.core.dataset_spec import DatasetSpec
from survsweep.core.errors import InputError
from survsweep.data import xena_download
from survsweep.data.load import load_dataset

SURVIVAL = "sample|OS|OS.time\nTCGA-AA-0001-01|1|400\nTCGA-AA-0002-01|0|900\n"
SAMPLES = "TCGA-AA-0001-01A|TCGA-AA-0002-01A"
TABLES = {
    "TCGA.LGG.sampleMap%2FLGG_clinicalMatrix": "sampleID|OS|OS.time|gender\nTCGA-AA-0001-01|0|7|MALE\n",
    "survival%2FLGG_survival.txt": SURVIVAL,
    "TCGA.LGG.sampleMap%2FHiSeqV2.gz": f"sample|{SAMPLES}\nTP53|9.5|3\n",
    "TCGA.LGG.sampleMap%2FGistic2_CopyNumber_Gistic2_all_thresholded.by_genes.gz": f"Gene Symbol|{SAMPLES}\nMYC|1|2\n",
    "TCGA-LGG.survival.tsv.gz": SURVIVAL,
    "TCGA-LGG.clinical.tsv.gz": "sample|age_at_index.demographic\nTCGA-AA-0001-01A|61\n",
    "TCGA-LGG.star_fpkm.tsv.gz": f"Ensembl_ID|{SAMPLES}\nENSG01.5|9.5|3\nENSG01.5_PAR_Y|0|0\n",
    "TCGA-LGG.gene-level_ascat3.tsv.gz": f"Ensembl_ID|{SAMPLES}\nENSG01.5|1|4\n"
    + "".join(f"ENSG1{number}.1|2|4\n" for number in range(4)),
}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.removeprefix("/download/")
        self.server.requests.append(name)
        if name not in TABLES:
            return self.send_error(404)
        body = TABLES[name].replace("|", "\t").encode()
        body = gzip.compress(body) if name.endswith(".gz") else body
        fault = self.server.faults.pop() if self.server.faults and name.endswith(self.server.faulty) else None
        body = {"truncated source": body[:-9], "login page": b"<html>Please sign in</html>"}.get(fault, body)
        self.send_response(200)
        if fault != "no length":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:-9] if fault in ("truncated response", "no length") else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setattr(xena_download, "RETRY_DELAYS_SECONDS", (0, 0))
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.faults, server.faulty = [], [], ""
        settings = {"base_url": f"http://127.0.0.1:{server.server_port}/download", "downloads": str(tmp_path)}
        server.load = lambda **overrides: load_dataset(
            DatasetSpec(**{"source": "tcga", "cohort": "LGG"} | settings | overrides)
        )
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("name", "cnv"), [("tcga", [1, 2]), ("gdc", [-1, 0])])
def test_a_cohort_is_downloaded_once(hub, name, cnv, capsys):
    cohort = hub.load(hub=name).cohort
    assert cohort.outcome.time.tolist() == [400, 900]
    assert [block.values[:, 0].tolist() for block in cohort.blocks.values()] == [[9.5, 3], cnv]
    assert capsys.readouterr().out == ""
    hub.requests.clear()
    assert (hub.load(hub=name).account.patients, hub.requests) == (2, [])


@pytest.mark.parametrize(
    ("faulty", "fault"),
    [
        *(("HiSeqV2.gz", fault) for fault in ("truncated response", "truncated source", "login page", "no length")),
        *(("survival.txt", fault) for fault in ("truncated response", "login page", "no length")),
    ],
)
def test_a_broken_download_is_retried_and_never_kept(hub, tmp_path, faulty, fault):
    hub.faulty, hub.faults = faulty, [fault] * 5
    with pytest.raises(InputError, match="Can't download TCGA LGG"):
        hub.load()
    assert not list(tmp_path.rglob(f"*{faulty}*"))
    assert hub.load().cohort.outcome.time.tolist() == [400, 900]


def test_offline_error_lists_urls_and_file_names(hub, tmp_path):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(InputError) as error:
        hub.load()
    first, *rest = str(error.value).splitlines()
    directory = tmp_path / "tcga_hub" / "LGG"
    assert str(directory) in first
    for url, name in zip(rest[::2], rest[1::2], strict=True):
        (directory / name.split()[-1]).write_text(TABLES[url.rpartition("/")[2]].replace("|", "\t"))
    assert hub.load().account.blocks == {"expression": 1, "cnv": 1}


def test_an_unknown_cohort_is_not_retried_and_a_path_downloads_nothing(hub, frames, save):
    assert (hub.load(path=str(save(frames))).account.patients, hub.requests) == (12, [])
    with pytest.raises(InputError, match=r"Check dataset\.cohort"):
        hub.load(cohort="XYZ")
    assert len(hub.requests) == 1
