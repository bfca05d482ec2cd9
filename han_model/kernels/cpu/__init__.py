"""The operation as fused Numba kernels."""
