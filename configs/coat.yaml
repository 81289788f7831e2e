# Train on the ratings of chosen items, and test on those of random ones. Copy it for another set.
title: Coat
data:
  credit: Ratings from Coat (Schnabel, Swaminathan, Singh, Chandak and Joachims, 2016), for research.
  needs: a folder with coat.csv and coat-random.csv, or with its authors' train.ascii and test.ascii.
  member: [coat.csv, coat.csv.gz, train.ascii]
  test_member: [coat-random.csv, coat-random.csv.gz, test.ascii]
sample: 0.05
seeds: 5
metrics: [mse, mae]
factors: [50]
confidence: {models: []}
search: {max_trials: 64}
models:
  biases:
  mf-ips:
  ordrec:
  ordrec-corrected: {model: ordrec, corrected: true}
  # Over five seeds, the squared error on validation is 1.076 after 1,200 sweeps, and 1.100 after 300.
  bayes-ordrec: {use: none, epochs: 1200}
  bayes-ordrec-corrected: {model: bayes-ordrec, use: none, epochs: 1200, corrected: true}
