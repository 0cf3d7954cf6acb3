# The GBM rows of the SAEsurv-net paper's Table II, searched afresh in every split, with its covariates (Appendix A).
# One of those, radiotherapy, is known only after diagnosis, so the results are marked as using follow-up.
name: saesurv_gbm_search
dataset:
  base: tcga_gbm
  clinical: [age, gender, radiation_therapy]
model:
  - base: saesurv
    risk: &published {direct_path: false, standardise_covariates: false, covariate_p_value: 0.05, stopping_share: 0.15}
  - {base: ae_gene, risk: {stopping_share: 0.15}}
  - {base: ae_cnv, risk: {stopping_share: 0.15}}
  - {base: deepsurv, risk: *published}
  - clinical_cox
search: {trials: 100, ensemble_size: 1}
evaluation: {splits: 20}
