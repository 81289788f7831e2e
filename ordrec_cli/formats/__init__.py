"""Readers of users' files. Each reader of ratings gives a `rows.RatingRows`."""
