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
    user_factors: {rate: 0.025, penalty: 1.6}
    item_factors: {rate: 0.02, penalty: 0.03}
    implicit_factors: {rate: 0.01, penalty: 0.02}
    item_bias: {rate: 0.006, penalty: 0.003}
    user_bias: {rate: 0.0125, penalty: 0.08}
  rbm:
    weights: {rate: 0.003, penalty: 0.00075}
    visible_bias: {rate: 0.0005, penalty: 0.001}
    hidden_bias: {rate: 0.02, penalty: 0.0}
  multimf:
    user_factors: {rate: 0.1, penalty: 0.12}
    item_factors: {rate: 0.00224, penalty: 0.02}
    implicit_factors: {rate: 0.008, penalty: 0.05}
    item_bias: {rate: 0.0187, penalty: 6.25e-05}
    user_bias: {rate: 0.007, penalty: 0.02}
  ordrec:
    user_factors: {rate: 0.007, penalty: 0.2}
    item_factors: {rate: 0.2, penalty: 0.006}
    implicit_factors: {rate: 0.0375, penalty: 0.08}
    item_bias: {rate: 0.125, penalty: 0.000188}
    first_threshold: {rate: 0.012, penalty: 0.005}
    gaps: {rate: 0.003, penalty: 0.003}
  bayes-ordrec: {use: none}
