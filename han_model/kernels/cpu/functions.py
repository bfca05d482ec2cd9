"""The network's non-linear functions, on tiles and columns."""

from typing import Any

from han_model.kernels.cpu.tiles import split_power
from han_model.runtime.compiling import inlined


@inlined
def _ratio(x: Any, stretch: float, factor: float) -> Any:
    """factor * tanh(x / stretch), by a minimax rational fit: within 2e-5, and never past 1.

    The constants fold into the coefficients when this is compiled.
    """
    x, s = max(min(x, 6.5 * stretch), -6.5 * stretch), stretch * stretch
    square, f = x * x, factor * stretch
    above = (27.9131386 * f * square + 2210.00448 * f * s) * square + 19479.7832 * f * s * s
    below = (
        (square + 333.27868 * s) * square + 8700.77197 * s * s
    ) * square + 19480.7083 * s * s * s
    return x * above / below


@inlined
def tanh(x: Any) -> Any:
    return _ratio(x, 1.0, 1.0)


@inlined
def sigmoid(x: Any) -> Any:
    return 0.5 + _ratio(x, 2.0, 0.5)


@inlined
def exp(x: Any) -> Any:
    """For x up to 0, within 3e-6 of its value. It never falls under 2 ** -100."""
    power, rest = split_power(max(x * 1.44269504, -100.0))
    high = (1.33335581e-3 * rest + 9.61812911e-3) * rest + 5.55041087e-2
    return power * (((high * rest + 0.240226507) * rest + 0.693147181) * rest + 1.0)
