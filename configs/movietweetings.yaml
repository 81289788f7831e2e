title: MovieTweetings
data:
  credit: Ratings from MovieTweetings (Dooms, De Pessemier and Martens; MIT licence).
  needs: a ratings.dat file of the MovieTweetings project (user::item::rating::time).
  split: random:0.1,0.2
confidence:
  margin: 2  # two of eleven levels match the paper's one star
search:
  max_trials: 64
# From here on, `make results` writes what it found on validation.
tuned: true
models:
  biases:
  svdpp:
    user_factors: {rate: 0.01, penalty: 0.4}
    item_factors: {rate: 0.05, penalty: 0.03}
    implicit_factors: {rate: 0.025, penalty: 0.02}
    item_bias: {rate: 0.006, penalty: 0.003}
    user_bias: {rate: 0.005, penalty: 0.02}
  rbm:
    weights: {rate: 0.004, penalty: 0.0025}
    visible_bias: {rate: 0.0005, penalty: 0.0}
    hidden_bias: {rate: 0.02, penalty: 0.0}
  multimf:
    user_factors: {rate: 0.04, penalty: 0.03}
    item_factors: {rate: 0.0056, penalty: 0.02}
    implicit_factors: {rate: 0.008, penalty: 0.05}
    item_bias: {rate: 0.003, penalty: 0.001}
    user_bias: {rate: 0.0175, penalty: 0.02}
  ordrec:
    user_factors: {rate: 0.0175, penalty: 0.05}
    item_factors: {rate: 0.5, penalty: 0.006}
    implicit_factors: {rate: 0.0375, penalty: 0.08}
    item_bias: {rate: 0.05, penalty: 0.00075}
    first_threshold: {rate: 0.0048, penalty: 0.02}
    gaps: {rate: 0.003, penalty: 0.003}
  bayes-ordrec: {use: none}
