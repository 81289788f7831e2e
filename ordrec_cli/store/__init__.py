"""HDF5 data and model files. docs/files.md describes both layouts."""
