title: MovieLens-small
data:
  rdataset: [dslabs, movielens]
  credit: Ratings by GroupLens (Harper and Konstan), from the dslabs package.
  columns: user=userId,item=movieId,rating=rating,time=timestamp
  split: random:0.1,0.2
confidence:
  margin: 2  # two half stars match the paper's one star
# From here on, `make results` writes what it found on validation.
models: {svdpp: , rbm: , multimf: , ordrec: , bayes-ordrec: }
