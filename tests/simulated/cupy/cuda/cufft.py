import numpy as np

CUFFT_D2Z, CUFFT_Z2D, CUFFT_Z2Z = "D2Z", "Z2D", "Z2Z"


class PlanNd:
    def __init__(self, shape, embedding, stride, distance, _1, _2, _3, kind, batch, *unused):
        self._shape, self._kind, self._batch, self._leading = shape, kind, batch, bool(embedding)

    def fft(self, source, target, direction):
        shape, axes = self._shape, tuple(range(1, 1 + len(self._shape)))
        batch = source.reshape(self._batch, *shape[:-1], -1)
        if self._leading:
            batch, axes = source.reshape(*shape, self._batch), (0,)
        if self._kind == CUFFT_Z2D:
            result = np.fft.irfftn(batch, shape, axes, norm="forward")
            source[...] = np.nan  # as cuFFT may
        elif self._kind == CUFFT_D2Z:
            result = np.fft.rfftn(batch, shape, axes)
        elif direction < 0:
            result = np.fft.fftn(batch, shape, axes)
        else:
            result = np.fft.ifftn(batch, shape, axes, norm="forward")
        target[...] = result.reshape(target.shape)
