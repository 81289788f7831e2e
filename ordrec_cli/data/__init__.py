"""The nouns that the rest of the code shares. Nothing here reads a file."""
