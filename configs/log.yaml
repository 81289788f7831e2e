# Our lists beside the usual baselines, on any log: ordrec reproduce log --data events.csv --tune
title: Your log
data:
  needs: a table of events, with a user and an item in each row.
search:
  max_trials: 20  # for each baseline
models:
  blend:
  own:
  knn:
  ease:
  ials:
  popularity:
