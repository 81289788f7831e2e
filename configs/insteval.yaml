title: InstEval
data:
  rdataset: [lme4, InstEval]
  credit: ETH Zurich students' ratings of their lecturers, from the lme4 package.
  columns: user=s,item=d,rating=y
  split: random:0.1,0.2
# From here on, `make results` writes what it found on validation.
models: {svdpp: , rbm: , multimf: , ordrec: , bayes-ordrec: }
