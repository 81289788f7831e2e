"""Tables and figures from stored results. Nothing here trains or measures."""
