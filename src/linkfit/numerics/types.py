"""Short names for the array types in signatures."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A dense array or a SciPy sparse one; code that takes it uses only what both offer.
AnyMatrix: TypeAlias = Any
# A sparse matrix by compressed rows, as compiled code takes it: the rows' starts, then the columns and the values.
SparseRows: TypeAlias = tuple[Array, Array, Array]
