"""Ordinal collaborative filtering: OrdRec (Koren and Sill, RecSys 2011) and its baselines."""

__version__ = "0.1.0"
