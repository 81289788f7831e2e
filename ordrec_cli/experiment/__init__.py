"""Experiments: from a config to stored results."""
