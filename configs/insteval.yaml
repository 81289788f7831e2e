title: InstEval
data:
  rdataset: [lme4, InstEval]
  credit: ETH Zurich students' ratings of their lecturers, from the lme4 package.
  columns: user=s,item=d,rating=y
  split: random:0.1,0.2
# From here on, `make results` writes what it found on validation.
tuned: true
models:
  biases:
  svdpp:
    user_factors: {rate: 0.01, penalty: 0.1}
    item_factors: {rate: 0.05, penalty: 0.03}
    implicit_factors: {rate: 0.01, penalty: 0.02}
    item_bias: {rate: 0.015, penalty: 0.048}
    user_bias: {rate: 0.005, penalty: 0.02}
  rbm:
    weights: {rate: 0.01, penalty: 0.01}
    visible_bias: {rate: 0.0002, penalty: 0.0}
    hidden_bias: {rate: 0.02, penalty: 0.0}
  multimf:
    user_factors: {rate: 0.00256, penalty: 7.68}
    item_factors: {rate: 0.219, penalty: 0.005}
    implicit_factors: {rate: 0.008, penalty: 0.0125}
    item_bias: {rate: 0.003, penalty: 0.001}
    user_bias: {rate: 0.007, penalty: 0.02}
  ordrec:
    user_factors: {rate: 0.007, penalty: 0.2}
    item_factors: {rate: 0.2, penalty: 0.006}
    implicit_factors: {rate: 0.006, penalty: 0.02}
    item_bias: {rate: 0.05, penalty: 0.012}
    first_threshold: {rate: 0.03, penalty: 0.08}
    gaps: {rate: 0.0012, penalty: 0.012}
  bayes-ordrec: {use: none}
