title: Jester
data:
  credit: Joke ratings from Jester (Goldberg, Roeder, Gupta and Perkins), rounded to 11 levels.
  needs: a table with the columns user, item and rating, such as CRAN's recommenderlabJester holds.
  step: 2
  split: random:0.1,0.2
confidence:
  margin: 2  # two of eleven levels match the paper's one star
search:
  max_trials: 64
  sample_users: 5000
# From here on, `make results` writes what it found on validation.
tuned: true
models:
  biases:
  svdpp:
    user_factors: {rate: 0.004, penalty: 0.4}
    item_factors: {rate: 0.125, penalty: 0.03}
    implicit_factors: {rate: 0.004, penalty: 0.02}
    item_bias: {rate: 0.006, penalty: 0.003}
    user_bias: {rate: 0.005, penalty: 0.02}
  rbm:
    weights: {rate: 0.0625, penalty: 0.04}
    visible_bias: {rate: 0.0005, penalty: 0.0}
    hidden_bias: {rate: 0.008, penalty: 0.0}
  multimf:
    user_factors: {rate: 0.04, penalty: 0.12}
    item_factors: {rate: 0.035, penalty: 0.02}
    implicit_factors: {rate: 0.779, penalty: 0.05}
    item_bias: {rate: 0.003, penalty: 0.001}
    user_bias: {rate: 0.007, penalty: 0.02}
  ordrec:
    user_factors: {rate: 0.0028, penalty: 0.8}
    item_factors: {rate: 0.5, penalty: 0.006}
    implicit_factors: {rate: 0.006, penalty: 0.08}
    item_bias: {rate: 0.02, penalty: 0.003}
    first_threshold: {rate: 0.012, penalty: 0.005}
    gaps: {rate: 0.003, penalty: 0.003}
  bayes-ordrec: {use: none}
