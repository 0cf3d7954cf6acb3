import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
from model_helpers import NEW, TRAINING, build_frames, get_shared_job, run_final_job

from survsweep import export, load_model


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return export("fitted", tmp_path_factory.mktemp("export"), root=get_shared_job("ensemble").sweep.root).model


@pytest.fixture
def server(exported, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", exported, "--env-manager", "local"]
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    process = subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", str(port)], cwd=tmp_path, env=os.environ | path, process_group=0
    )
    session = requests.Session()
    session.trust_env = False  # no proxy
    try:
        for _ in range(600):
            assert process.poll() is None
            try:
                session.get(f"http://127.0.0.1:{port}/ping", timeout=60)
                break
            except requests.ConnectionError:
                time.sleep(0.25)
        yield lambda body, content_type: session.post(
            f"http://127.0.0.1:{port}/invocations", body, headers={"Content-Type": content_type}, timeout=60
        )
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def flatten_frames(frames):
    blocks = [frames[name].add_prefix(f"{name}:") for name in ("cnv", "expression")]
    return pd.concat([frames["clinical"], *blocks], axis=1).reset_index()


def test_the_server_gives_the_risks_of_predict(exported, server):
    frames = build_frames(NEW.take(np.arange(12)))
    frames["clinical"]["stage"] = frames["clinical"]["stage"].map("Stage {:.0f}".format)
    frames["expression"].iloc[3, 3] = frames["clinical"].iloc[4, 0] = frames["clinical"].iloc[5, 1] = np.nan
    order = [7, 3, 3, 4, 5, 11, 0]
    expected, table = load_model(exported).predict(frames).iloc[order], flatten_frames(frames).iloc[order]

    def convert_to_json(rows):
        return f'{{"dataframe_split": {rows.to_json(orient="split", index=False)}}}', "application/json"

    for row_count, request in (
        (7, convert_to_json(table)),
        (7, (table.to_csv(index=False), "text/csv")),
        (1, convert_to_json(table[:1])),
    ):
        response = server(*request)
        assert response.ok, response.text
        actual = pd.DataFrame(response.json()["predictions"])
        expected_rows = expected[:row_count][list(actual)].reset_index(drop=True)
        pd.testing.assert_frame_equal(actual.fillna(-1), expected_rows.fillna(-1), check_dtype=False, atol=1e-5)
    rejection = server(*convert_to_json(table.iloc[:, :60]))
    assert rejection.status_code == 400
    assert "features that the model depends on are missing" in rejection.text


def test_no_requirement_names_survsweep_alone(exported):
    requirements = (exported / "requirements.txt").read_text().splitlines()
    assert all("==" in line or " @ " in line for line in requirements)
    assert not any(line.startswith("survsweep==") for line in requirements)


def test_a_generative_model_gives_a_patient_for_each_row(tmp_path):
    from mlflow.pyfunc import load_model as load_pyfunc

    job = run_final_job(tmp_path, "cvae", TRAINING, "model.generator.epochs=3")
    directory = export("fitted", tmp_path / "export", root=job.sweep.root).model
    actual = load_pyfunc(str(directory)).predict(pd.DataFrame({"time": [900.0, 100.0, 900.0]}), {"seed": 4})
    np.testing.assert_allclose(actual.iloc[[0, 2]], load_model(directory).generate(900, 2, seed=4).iloc[:, 1:])
    integer_times = pd.DataFrame({"time": [900, 100, 900]})
    pd.testing.assert_frame_equal(load_pyfunc(str(directory)).predict(integer_times, {"seed": 4}), actual)


def test_ids_stay_text_and_integer_features_equal_floats(exported):
    from mlflow.pyfunc import load_model as load_pyfunc
    from mlflow.pyfunc import scoring_server

    model, ids = load_pyfunc(str(exported)), ["0042", "042", "1e3"]
    table = flatten_frames(build_frames(NEW.take(np.arange(3)))).assign(sample=ids)
    expected = model.predict(table)
    integer_table = table.astype({name: "int64" for name in table if name.startswith("cnv:")})
    pd.testing.assert_frame_equal(model.predict(integer_table), expected)
    response = scoring_server.invocations(
        integer_table.to_csv(index=False), "text/csv", model, model.metadata.get_input_schema()
    )
    actual = pd.DataFrame(json.loads(response.response)["predictions"])
    assert actual["sample"].tolist() == ids
    np.testing.assert_allclose(actual["risk"], expected["risk"], atol=1e-5)
