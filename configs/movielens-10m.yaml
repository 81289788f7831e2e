title: MovieLens 10M
data:
  credit: Ratings by GroupLens (Harper and Konstan), whose licence is in the archive.
  download:
    url: https://files.grouplens.org/datasets/movielens/ml-10m.zip
    hash: md5:ce571fd55effeba0271552578f2648bd
  member: ratings.dat
confidence:
  margin: 2  # two half stars match the paper's one star
