"""Results and parts of data sets, as files or on a terminal."""
