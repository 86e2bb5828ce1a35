"""All use of Numba's internals and of LLVM. Look here first if a new Numba breaks something.

`hints` and `types` say what kernels take, `functions` compiles them, and `vectors`, `memory`,
`arena` and `python` are what they call. `build` makes machine code of one, `entry` lets Python call that,
and `njit` lets a user's compiled function call it.
"""
