"""The one epoch loop, and the one function that fits."""
