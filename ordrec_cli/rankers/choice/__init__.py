"""The choice model: a low-rank EASE, times a power of the probability of liking."""
