"""Money as whole numbers of 10^-18, so that sums are exact in any order."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

PLACES = 18
UNIT: int = 10**PLACES
MAX_COST = 10**18

_EXACT = Context(prec=400)


def units(amount: int | float, *, limit: bool = False) -> int:
    """The number as it was written (0.1 is one tenth). Finer than a unit, a cost rounds up and a limit down."""
    if isinstance(amount, int):
        return amount * UNIT
    scaled = Decimal(repr(amount)).scaleb(PLACES, _EXACT)
    return int(scaled.to_integral_value(ROUND_FLOOR if limit else ROUND_CEILING))


def amount(count: int) -> float:
    return count / UNIT
