"""What the public classes share."""


class TidyDir:
    """Lists only public names in `dir()`, and so in a notebook's completions."""

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if not name.startswith("_")]
