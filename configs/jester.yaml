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
models: {svdpp: , rbm: , multimf: , ordrec: , bayes-ordrec: }
