"""Integer conversion inside kernels."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

# Numba's `int` keeps a narrow or unsigned type, and mixing unsigned with signed gives a float.
to_int64 = cast(Callable[[Any], int], np.int64)
