"""The default ranker: cheap signals of each candidate, weighed as validation shows."""
