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
models: {svdpp: , rbm: , multimf: , ordrec: , bayes-ordrec: }
