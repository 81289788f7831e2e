"""A finished figure."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Drawing:
    key: str  # what its label and its file are named after
    title: str
    caption: str
    svg: str
    pdf: bytes
    share_of_line: float  # its width, such that the text of all figures comes out alike in size
    number: int | None = None  # in the paper

    @property
    def full_title(self) -> str:
        return self.title if self.number is None else f"Figure {self.number}. {self.title}"
