"""With this folder on PYTHONPATH, Python finds no `mallopt` or `malloc_trim`, as on systems without glibc."""

import ctypes

_look_up = ctypes.CDLL.__getitem__


def _look_up_others(library, name):
    if name in ("mallopt", "malloc_trim"):
        raise AttributeError(name)
    return _look_up(library, name)


ctypes.CDLL.__getitem__ = _look_up_others
