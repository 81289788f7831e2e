"""Files and frames as Arrow columns. Nothing here knows what a column means."""
