"""One reader for each kind of table: ratings, side tables, pairs, lists and predictions."""
