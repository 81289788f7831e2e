# Two data sets in five folds, with another tool's model as a row. `make study` runs it all.
title: Five-fold cross-validation
datasets: [movielens-small, insteval]  # their data is that of the shipped configs of these names
folds: 5
factors: [50]
by: [user-support, item-support]
# The rates are the defaults. Those of the two configs were tuned on ratings that these folds test.
models:
  biases:
  svdpp:
  ordrec:
  bayes-ordrec: {use: none}  # from the ratings alone, like the others
outside:
  surprise-svd:
    title: Surprise's SVD
    predictions: "{out}/parts/{data}/{fold}/surprise-svd.csv"
    hint: >-
      Here DIR is the folder `parts` in the output folder, and
      `python -m ordrec_cli.configs.surprise_svd DIR` then makes the predictions.
