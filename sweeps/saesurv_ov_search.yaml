# The OV rows of the SAEsurv-net paper's Table II, searched afresh in every split, with its covariates (Appendix A).
# One of those, tumour status, is known only after diagnosis, so the results are marked as using follow-up.
name: saesurv_ov_search
dataset:
  base: tcga_ov
  clinical: [age, stage, grade, race, person_neoplasm_cancer_status]
model: [saesurv, ae_gene, ae_cnv, deepsurv, clinical_cox]
search: {trials: 100}
evaluation: {splits: 20}
