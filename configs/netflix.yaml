title: Netflix
paper: netflix
tables: {accuracy: 2, confidence: 6}
data:
  format: netflix
  credit: Netflix Prize ratings. The probe set validates, and the qualifying set is the test.
  needs: >-
    the Netflix Prize data, which may not be shipped: a folder with nf_prize_dataset.tar.gz and
    grand_prize.tar.gz (packed or not), or Kaggle's copy, netflix-inc/netflix-prize-data, which
    lacks the test ratings. The original archives were published through the UCI Machine Learning
    Repository.
fit_on: train+validation
models:
  # Koren and Bell's published Netflix settings. MultiMF and OrdRec use our defaults.
  svdpp:
    scale_to_data: false
    decay: 0.9
    user_bias: {rate: 0.007, penalty: 0.005}
    item_bias: {rate: 0.007, penalty: 0.005}
    user_factors: {rate: 0.007, penalty: 0.015}
    item_factors: {rate: 0.007, penalty: 0.015}
    implicit_factors: {rate: 0.007, penalty: 0.015}
  # The RBM as the paper has it, with no user biases, and the rates that suit it.
  rbm:
    shrunk_biases: false
    initial_stdev: 0.01
    weights: {rate: 0.003, penalty: 0.003}
  multimf:
  ordrec:
  # bayes-ordrec:  # beyond the paper, and slow at this size
