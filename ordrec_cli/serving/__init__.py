"""Putting a trained model to work: predictions, lists, fold-in and calibration."""
