from contextlib import nullcontext
from unittest.mock import Mock

from model_helpers import get_shared_job

from survsweep.api.mlflow_ui import serve_ui


def test_the_ui_says_how_to_stop_it(monkeypatch):
    monkeypatch.setattr("survsweep.tracking.background.sync_to_mlflow", Mock(return_value=False))
    monkeypatch.setattr("survsweep.tracking.ui.prepare_runs_path", lambda *_: "/runs")
    monkeypatch.setattr("survsweep.tracking.ui.run_ui_server", lambda *_: nullcontext(("address", Mock())))
    lines = []
    serve_ui(lines.append, root=get_shared_job("clinical_cox").sweep.root, on_message=lines.append)
    assert lines[::2] == ["address/runs", "The UI is running. Press Ctrl-C to stop it."]
    assert '"Model training"' in lines[1]
