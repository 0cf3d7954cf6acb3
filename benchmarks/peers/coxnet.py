"""scikit-survival's Coxnet in a grid search. It replaces the arrays in FILE by the test risks and the CPU seconds.

It is as near to ridge as it goes, leaves the covariates all but unpenalised, and tries 10 penalties on 5 folds.
"""

import sys
import time
import warnings

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.util import Surv

arrays = dict(np.load(sys.argv[1]))
values, outcome = arrays["train"], Surv.from_arrays(arrays["event"], arrays["time"])
folds = StratifiedKFold(5, shuffle=True, random_state=0).split(values, arrays["event"])
penalty_factor = np.where(arrays["is_covariate"], 1e-3, 1)
# Coxnet's loss is a mean over patients. The grid spans a summed omics effect from negligible to very large.
scale = values[:, ~arrays["is_covariate"]].var(0).sum() / len(values)
grid = {"alphas": [[alpha] for alpha in scale * np.geomspace(100, 0.1, 10)]}
start_time = time.process_time()
with warnings.catch_warnings(action="ignore"):
    model = CoxnetSurvivalAnalysis(l1_ratio=1e-6, penalty_factor=penalty_factor)
    risk = GridSearchCV(model, grid, cv=folds, error_score=0.5).fit(values, outcome).predict(arrays["test"])
np.savez(sys.argv[1], risk=risk, seconds=time.process_time() - start_time)
