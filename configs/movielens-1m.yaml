title: MovieLens 1M
data:
  credit: Ratings by GroupLens (Harper and Konstan), whose licence is in the archive.
  download:
    url: https://files.grouplens.org/datasets/movielens/ml-1m.zip
    hash: md5:c4d9eecfca2ab87c1945afe126590906
  member: ratings.dat
models: {svdpp: {}, rbm: {}, multimf: {}, ordrec: {}, bayes-ordrec: {use: none}}
