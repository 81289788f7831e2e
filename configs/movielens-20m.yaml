title: MovieLens 20M
data:
  credit: Ratings by GroupLens (Harper and Konstan), whose licence is in the archive.
  download:
    url: https://files.grouplens.org/datasets/movielens/ml-20m.zip
    hash: md5:cd245b17a1ae2cc31bb14903e1204af3
  member: ratings.csv
confidence:
  margin: 2  # two half stars match the paper's one star
