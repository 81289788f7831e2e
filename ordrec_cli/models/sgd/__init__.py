"""The paper's four models, which learn by stochastic gradient steps."""
