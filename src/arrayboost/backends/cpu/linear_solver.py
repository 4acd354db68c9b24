"""A linear solver whose result, unlike LAPACK's, depends on neither the threads nor the CPU."""

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.cpu.decorators import jit_kernel


def solve_positive_definite(matrix: HostArray, right_side: HostArray) -> HostArray:
    """Solve a symmetric system. An unknown whose pivot is not positive is 0."""
    solution = np.array(right_side, np.float64)
    _eliminate(np.array(matrix, np.float64, order="C"), solution)
    return solution


@jit_kernel
def _eliminate(matrix: HostArray, solution: HostArray) -> None:
    """Gaussian elimination on the upper triangle. No inner loop is a sum, so they vectorize."""
    size = len(solution)
    for pivot in range(size):
        for row in range(pivot + 1, size if matrix[pivot, pivot] > 0 else 0):
            factor = matrix[pivot, row] / matrix[pivot, pivot]
            target, source = matrix[row, row:], matrix[pivot, row:]
            for column in range(len(target)):
                target[column] -= factor * source[column]
            solution[row] -= factor * solution[pivot]
    for row in range(size - 1, -1, -1):
        total = solution[row]
        for column in range(row + 1, size):
            total -= matrix[row, column] * solution[column]
        solution[row] = total / matrix[row, row] if matrix[row, row] > 0 else 0.0
