"""Flexynesis's DirectPred with 10 trials, on DIR/train and DIR/test. It writes DIR/risks.csv.

The settings are its command's defaults. The command itself is slower: it traces every allocation, and finds markers.
"""

import sys
from pathlib import Path

import lightning
import pandas as pd
import torch
from flexynesis.data import DataImporter
from flexynesis.main import HyperparameterTuning
from flexynesis.models import DirectPred

directory = Path(sys.argv[1])
torch.set_num_threads(1)
lightning.seed_everything(0)
covariates = list(pd.read_csv(directory / "train" / "clin.csv", index_col=0).columns.drop(["event", "time"]))
selection = {"variance_threshold": 0.01, "correlation_threshold": 0.8, "min_features": 500, "top_percentile": 20}
train, test = DataImporter(str(directory), ["expression", "cnv"], covariates=covariates, **selection).import_data()
outcome = {"target_variables": [], "surv_event_var": "event", "surv_time_var": "time"}
search = {"n_iter": 10, "early_stop_patience": 10, "device_type": "cpu", "num_workers": 0}
model, _ = HyperparameterTuning(train, DirectPred, "DirectPred", **outcome, **search).perform_tuning(hpo_patience=20)
pd.Series(model.predict(test)["event"].ravel(), test.samples, name="risk").to_csv(directory / "risks.csv")
