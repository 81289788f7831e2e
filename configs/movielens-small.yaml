title: MovieLens-small
data:
  rdataset: [dslabs, movielens]
  credit: Ratings by GroupLens (Harper and Konstan), from the dslabs package.
  columns: user=userId,item=movieId,rating=rating,time=timestamp
  split: random:0.1,0.2
confidence:
  margin: 2  # two half stars match the paper's one star
# From here on, `make results` writes what it found on validation.
tuned: true
models:
  biases:
  svdpp:
    user_factors: {rate: 0.025, penalty: 0.1}
    item_factors: {rate: 0.02, penalty: 0.03}
    implicit_factors: {rate: 0.0625, penalty: 0.02}
    item_bias: {rate: 0.0024, penalty: 0.012}
    user_bias: {rate: 0.005, penalty: 0.02}
  rbm:
    weights: {rate: 0.004, penalty: 0.64}
    visible_bias: {rate: 0.0002, penalty: 0.0}
    hidden_bias: {rate: 0.02, penalty: 0.0}
  multimf:
    user_factors: {rate: 0.04, penalty: 0.03}
    item_factors: {rate: 0.00224, penalty: 0.000313}
    implicit_factors: {rate: 0.02, penalty: 0.8}
    item_bias: {rate: 0.003, penalty: 0.001}
    user_bias: {rate: 0.0028, penalty: 0.08}
  ordrec:
    user_factors: {rate: 0.0438, penalty: 0.2}
    item_factors: {rate: 0.08, penalty: 0.006}
    implicit_factors: {rate: 0.00096, penalty: 0.08}
    item_bias: {rate: 0.05, penalty: 0.192}
    first_threshold: {rate: 0.012, penalty: 0.005}
    gaps: {rate: 0.0075, penalty: 0.012}
  bayes-ordrec: {use: none}
