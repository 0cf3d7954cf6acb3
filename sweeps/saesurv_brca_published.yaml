# SAEsurv-net on BRCA with the paper's hyperparameters (Tables IV to VII) and covariates (Appendix A).
# One of those, tumour status, is known only after diagnosis, so the results are marked as using follow-up.
name: saesurv_brca_published
dataset:
  base: tcga_brca
  clinical: [age, history_of_neoadjuvant_treatment, menopause_status, pathologic_M, pathologic_N, pathologic_T,
    ethnicity, race, person_neoplasm_cancer_status]
search: none
evaluation: {splits: 20}
model:
  base: saesurv
  encoder:
    for_block:
      expression:
        dropout: 0.1694
        units: 460
        optimiser: nadam
        activation: tanh
        l2: 0.00001
        learning_rate: 0.0001
        epochs: 100
        batch_size: 60
      cnv:
        dropout: 0.0385
        units: 270
        optimiser: adam
        activation: tanh
        l2: 0.0
        learning_rate: 0.0001
        epochs: 100
        batch_size: 80
  fusion:
    dropout: 0.0647
    units: 590
    optimiser: rmsprop
    activation: tanh
    l2: 0.0
    learning_rate: 0.001
    epochs: 80
    batch_size: 120
  risk:
    dropout_1: 0.1294
    dropout_2: 0.2553
    units_1: 315
    units_2: 435
    optimiser: nadam
    activation: sigmoid
    l1: 0.0001
    l2: 0.0
    learning_rate: 0.0001
    epochs: 90
    batch_size: 500
