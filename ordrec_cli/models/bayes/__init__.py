"""Bayesian OrdRec, which learns by Gibbs sampling."""
