# OrdRec's five threshold schemes, each tuned on the same budget.
title: MovieLens-small
data:
  rdataset: [dslabs, movielens]
  credit: Ratings by GroupLens (Harper and Konstan), from the dslabs package.
  columns: user=userId,item=movieId,rating=rating,time=timestamp
  split: random:0.1,0.2
factors: [50]
baseline: false
confidence: {models: []}
search: {max_trials: 64}
models:
  global: {model: ordrec, thresholds: global, title: Global}
  user: {model: ordrec, thresholds: user, title: Per user}
  item: {model: ordrec, thresholds: item, title: Per item}
  product: {model: ordrec, thresholds: product, title: Product (eq. 14)}
  sum: {model: ordrec, thresholds: sum, title: Sum (eq. 15)}
