title: Y!Music-I
paper: ymusic1
tables: {accuracy: 3, confidence: 7}
data:
  format: ymusic
  credit: Yahoo! Music ratings, rounded to 11 levels.
  halve_when: ymusic2
  needs: >-
    a folder with trainIdx1.txt, validationIdx1.txt and testIdx1.txt. We know of no public release
    of Y!Music-I. Given Y!Music-II (KDD Cup 2011 track 1, Yahoo Webscope C15), a seeded half of its
    users stands in.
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
