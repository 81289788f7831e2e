title: MovieLens 100K
data:
  credit: Ratings by GroupLens (Harper and Konstan), whose licence is in the archive.
  download:
    url: https://files.grouplens.org/datasets/movielens/ml-100k.zip
    hash: md5:0e33842e24a9c977be4e0107933c0723
  member: u.data
models: {svdpp: {}, rbm: {}, multimf: {}, ordrec: {}, bayes-ordrec: {use: none}}
