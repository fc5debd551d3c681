"""What an export must know of a kernel expansion, f(x) = Σⱼ βⱼ K(x, zⱼ) + b.

An expansion is given as scikit-learn stores it. The vectors zⱼ are sorted by class, and `sizes`
counts each class's. `coefficients` has a line for each of the other classes, in their order.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from margrave._inputs import csr, dense
from margrave._kernels import kernel_matrix
from margrave._types import Floats, KernelSpec

# An expansion stands in for w if it gives the same scores to this relative accuracy. A smaller
# value would replace more models' true support vectors by synthetic ones.
_SAME_SCORES = 1e-9
# The rows on which float32's error is measured. Each costs one prediction.
_SAMPLE_ROWS = 256
# The largest error on any row is taken to be at most this many times that on the sample.
_SAFETY = 4


def dual_weights(vectors: Any, coefficients: Floats, sizes: NDArray[np.int32]) -> Any:
    """w = Σⱼ βⱼ zⱼ for each pair of classes. It is sparse if the vectors are."""
    classes = len(coefficients) + 1
    line, column = np.indices(coefficients.shape).reshape(2, -1)
    own = np.arange(len(sizes)).repeat(sizes)[column]
    other = line + (line >= own)
    first, second = np.minimum(own, other), np.maximum(own, other)
    # The place of (first, second) in the order (0, 1), (0, 2), ..., (1, 2), ...
    pair = first * (2 * classes - first - 1) // 2 + second - first - 1
    shape = classes * (classes - 1) // 2, vectors.shape[0]
    return csr((coefficients.ravel(), (pair, column)), shape=shape) @ vectors


def reproduces_weights(
    vectors: Any, coefficients: Floats, sizes: NDArray[np.int32], w: Any
) -> bool:
    """Whether a linear expansion, evaluated in float64, gives the scores of the weights `w`.

    It does not if `w` came from the primal problem, or if its terms nearly cancel.
    """
    if vectors.shape[0] == 0:
        return False
    # Each feature's typical size, which turns an error in w into an error in a score.
    scales = dense(abs(vectors).max(axis=0)).ravel()
    scales[scales == 0] = 1
    difference = abs(dual_weights(vectors, coefficients, sizes) - w) @ scales
    terms = dual_weights(abs(vectors), abs(coefficients), sizes) @ scales
    return bool((difference + np.finfo(float).eps * terms <= _SAME_SCORES * abs(w) @ scales).all())


def weights_as_vectors(w: Any, classes: int) -> tuple[Any, Floats, NDArray[np.int32]]:
    """The linear expansion whose vectors are the pairs' weights: (vectors, coefficients, sizes).

    Each vector belongs to its pair's first class, with a coefficient of one in that pair.
    """
    first, second = np.triu_indices(max(classes, 2), 1)
    coefficients = np.zeros((max(classes - 1, 1), len(first)))
    coefficients[second - 1, np.arange(len(first))] = 1
    return w.copy(), coefficients, np.bincount(first, minlength=classes).astype(np.int32)


def float32_error(kernel: KernelSpec, vectors: Any, coefficients: Floats, rows: Any) -> float:
    """An estimate, from above, of how far float32 arithmetic moves f on rows such as `rows`."""
    name, gamma, coef0, degree = kernel
    sample = rows[:: -(-rows.shape[0] // _SAMPLE_ROWS)]
    exact, rounded = (
        kernel_matrix(left, right, kernel=name, gamma=gamma, coef0=coef0, degree=degree)
        for left, right in ((sample, vectors), (_rounded(sample), _rounded(vectors)))
    )
    from_inputs = np.abs((rounded - exact) @ coefficients).max()
    # Rounding errors in a sum of n terms grow as √n. There is a sum over the features inside
    # each kernel value, and one over the vectors.
    unit_roundoff = np.finfo(np.float32).eps / 2
    largest_sum = (np.abs(exact) @ np.abs(coefficients)).max()
    from_sums = unit_roundoff * np.sqrt(sum(vectors.shape)) * largest_sum
    return float(_SAFETY * (from_inputs + from_sums))


def _rounded(matrix: Any) -> Any:
    """A float64 copy with float32's 24 bits of precision. Unlike a cast, this cannot overflow."""
    copy = matrix.copy()
    values = copy.data if sp.issparse(copy) else copy
    fractions, exponents = np.frexp(values)
    values[...] = np.ldexp(fractions.astype(np.float32).astype(float), exponents)
    return copy
