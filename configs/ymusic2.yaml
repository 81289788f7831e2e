title: Y!Music-II
paper: ymusic2
tables: {accuracy: 4, timing: 5}
data:
  format: ymusic
  credit: Yahoo! Music ratings (KDD Cup 2011, track 1), rounded to 11 levels.
  needs: >-
    the KDD Cup 2011 track 1 data, which may not be shipped: a folder with trainIdx1.txt,
    validationIdx1.txt and testIdx1.txt. Yahoo published it as Webscope data set C15.
fit_on: train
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
