"""Stores sweeps and exports of a simulated cohort, for later releases to open. Run it when a format is released:

python tests/released/write_archive.py EMPTY_DIRECTORY tests/released/format-N

The records hold the directory's path, so choose one that says nothing of you. MLflow's packaging is left out, since it
says where survsweep was installed from.
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np

import survsweep
from survsweep.data.simulate import simulate

sys.path.append(str(Path(__file__).parents[1]))
from sweep_helpers import QUICK_SAESURV, run_sweep_in_process, write_tables

SMALL = ["dataset.patients=90", "dataset.genes=12", "dataset.cnvs=6", "evaluation.splits=1", "search.trials=2"]
RISK = ["ensemble", "saesurv", "saesurv_plus", "boosted_cox", "clinical_cox"]
GENERATIVE = ["survode_calibrated", "cvae", "resample"]

archive = Path(sys.argv[2]).absolute()
os.chdir(sys.argv[1])
write_tables(simulate(90, 12, 6).cohort.take(np.arange(8)), Path("new"))
quick = ["model.generator.epochs=5", "model.cox.penalty=0.03", "model.generator.units=8"]
for name, models, settings in (("risk", RISK, QUICK_SAESURV), ("generative", GENERATIVE, quick)):
    results = run_sweep_in_process("mlruns", *SMALL, *settings, f"name={name}", f"model={','.join(models)}")
    results.scores().to_csv(f"{name}_scores.csv", index=False)
    for model in models:
        loaded = survsweep.load_model(survsweep.export(name, f"exports/{model}", model=model).model)
        expected = loaded.predict("new") if name == "risk" else loaded.generate(400, 5)
        expected.to_csv(f"exports/{model}/expected.csv", index=False)
for figures in list(Path().rglob("figures")):
    shutil.rmtree(figures)
for packaging in ("MLmodel", "conda.yaml", "requirements.txt"):
    for file in list(Path().rglob(packaging)):
        file.unlink()
shutil.make_archive(str(archive), "xztar", owner="root", group="root")
