"""The commonest value in a sample: the peak of its Gaussian kernel density estimate."""

import numpy as np

GRID_POINTS = 1000
_BINS_PER_STEP = 4
_BINS = (GRID_POINTS - 1) * _BINS_PER_STEP + 1
_FFT_SIZE = 8192  # at least twice the bins, so that the convolution does not wrap


def density_peak(values: np.ndarray) -> float:
    """The argmax of `scipy.stats.gaussian_kde(values)` on an even grid from least to greatest.

    Evaluating the estimate costs one exponential per value and grid point. A binned estimate
    rules out nearly all of the grid first, and only the points left are evaluated exactly.
    """
    low, high = float(values.min()), float(values.max())
    if high - low < 1e-9:
        return low
    positions = (values - low) * ((_BINS - 1) / (high - low))  # in bins
    bandwidth = positions.std(ddof=1) * len(values) ** -0.2  # Scott's rule

    rough = _binned_density(positions, bandwidth)[::_BINS_PER_STEP]
    # Linear binning errs by an eighth of the kernel's curvature, which goes as 1 / bandwidth^2.
    contenders = np.flatnonzero(rough >= rough.max() * (1 - 1 / bandwidth**2))
    if len(contenders) > 1:
        exact = [_gaussian(positions - at, bandwidth).sum() for at in contenders * _BINS_PER_STEP]
        contenders = contenders[[np.argmax(exact)]]
    return low + (high - low) * int(contenders[0]) / (GRID_POINTS - 1)


def _binned_density(positions: np.ndarray, bandwidth: float) -> np.ndarray:
    below = positions.astype(np.int64)
    to_next = positions - below
    mass = np.bincount(below, 1 - to_next, _FFT_SIZE) + np.bincount(below + 1, to_next, _FFT_SIZE)
    kernel = _gaussian(np.fft.fftfreq(_FFT_SIZE, 1 / _FFT_SIZE), bandwidth)
    return np.fft.irfft(np.fft.rfft(mass) * np.fft.rfft(kernel))[:_BINS]


def _gaussian(offsets: np.ndarray, bandwidth: float) -> np.ndarray:
    return np.exp(-0.5 * np.square(offsets / bandwidth))
