"""The machine: cores, memory, safe writing, and settings files."""
