"""How a training says where it has got to."""

from collections.abc import Callable

# Gets the share of the current phase that is done, and a caption. A share of 1 is a result.
Report = Callable[[float, str], None]
