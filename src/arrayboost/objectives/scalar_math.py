"""The logarithm and exponential of a scalar. Unlike `math`, they agree on every platform."""

from decimal import Context, Decimal

_CONTEXT = Context(prec=25, traps=[])


def log(x: float) -> float:
    return float(_CONTEXT.ln(Decimal.from_float(x)))


def exp(x: float) -> float:
    return float(_CONTEXT.exp(Decimal.from_float(x)))
