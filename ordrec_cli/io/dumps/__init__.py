"""The Netflix Prize and Yahoo! Music files, which are not tables."""
