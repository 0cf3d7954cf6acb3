# The SurvODE paper's extrapolation experiment, with its settings: generate the 20% longest-lived deaths from the other patients.
# It downloads the eight cohorts. If you have them, add dataset.path=DIR, where DIR has a subdirectory for each.
name: survode_extrapolation
dataset:
  - {base: tcga_blca, blocks: [expression]}
  - {base: tcga_brca, blocks: [expression]}
  - {base: tcga_gbmlgg, blocks: [expression]}
  - {base: tcga_hnsc, blocks: [expression]}
  - {base: tcga_kirc, blocks: [expression]}
  - {base: tcga_lgg, blocks: [expression]}
  - {base: tcga_luad, blocks: [expression]}
  - {base: tcga_ov, blocks: [expression]}
model: [survode, survode_calibrated, cvae_cox, cvae_ode, cvae, vae, resample, opt]
search: none
evaluation:
  design: extrapolation
  splits: 3 # there is one possible split, so repeats differ by seed only
  final: false
