"""Metrics, confidence classifiers, and the counts that describe a data set."""
