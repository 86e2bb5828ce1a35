"""All use of Numba's internals and of LLVM."""
