"""Numba kernels, installed as ``mvdist.kernels``. They fill arrays that the caller allocated."""
