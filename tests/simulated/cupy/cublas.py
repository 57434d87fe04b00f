import numpy as np


def axpy(factor, x, y):
    y += factor * x


def dot(x, y, out):
    out[...] = x @ y
    return out


def gemm(transpose_a, transpose_b, a, b, out):
    return np.matmul(a, b, out=out)
