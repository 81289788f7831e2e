"""The errors that a user can put right. The command line prints them without a traceback."""


class OrdrecError(Exception):
    """A mistake in a file, flag or setting. The message names the cause and the remedy."""


class DivergedError(OrdrecError):
    """Training ran away. The message names the setting to lower."""
