"""The choice model's settings, named as in the equation of `model.py`."""

from pydantic import Field

from ordrec_cli.system.settings import Checked


class ChoiceSettings(Checked):
    penalty: float = Field(default=300, gt=0, le=1e9)  # λ
    half_life: float | None = Field(default=None, gt=0)  # h, in ratings; None ignores their order
    trend: float = Field(default=0, ge=0, le=10)  # τ
    popularity: float = Field(default=0.01, gt=0, le=1e3)  # κ
    affinity: float = Field(default=3, ge=0, le=1e3)  # α
    liking: float = Field(default=1, ge=0, le=100)  # γ, the power of P(liked) in a list's score
    liked: int | None = Field(default=None, ge=0)  # the lowest liked level; `fit` fills it in
