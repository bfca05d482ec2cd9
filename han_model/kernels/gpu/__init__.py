"""The operation as Triton kernels, and the thread that feeds them."""
