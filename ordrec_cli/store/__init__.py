"""Data, model and calibration files in HDF5. docs/files.md describes their layouts."""
