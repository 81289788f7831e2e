"""Which setting to blame when training diverges."""

import numpy as np

from ordrec_cli.errors import setting
from ordrec_cli.models import Settings, resolve_settings


def likely_cause(settings: Settings) -> str:
    """A runaway reaches every parameter within an epoch, so blame what is furthest over default."""
    usual = resolve_settings({"model": settings.model})
    suspects = []
    for name, step in settings.rates.items():
        suspects.append((step.rate / usual.rates[name].rate, f"{name}.rate", step.rate))
        if step.rate * step.penalty > 0.1 and step.rate <= usual.rates[name].rate:
            suspects.append((np.inf, f"{name}.penalty", step.penalty))
    if stdev := getattr(settings, "initial_stdev", 0):
        suspects.append((stdev / 0.1, "initial_stdev", stdev))
    if not suspects:
        return "Try fewer factors."
    _, key, value = max(suspects)
    return f"Lower {key}, now {value:g}: for instance {setting(key, float(f'{value / 10:g}'))}."
