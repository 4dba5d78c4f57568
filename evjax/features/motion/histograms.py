"""Histograms of orientations over a grid of cells: HOG, HOF and MBH."""

import functools
import math

import cv2
import numpy as np

BINS = 8
_STILL = 0.4  # Pixels a frame under which flow counts towards HOF's extra bin.

# A vector (x, y, length) times a row of this is positive only within one bin's width of that bin's direction.
# So a product and a maximum share each vector between its two nearest bins, with no arctangent.
_ANGLES = np.arange(BINS) * 2 * np.pi / BINS
_EDGE = np.cos(_ANGLES[1])
_BINNING = (np.stack([np.cos(_ANGLES), np.sin(_ANGLES), np.full(BINS, -_EDGE)], 1) / (1 - _EDGE)).astype(np.float32)

# The bin that each one becomes in a mirror. The horizontal flow changes sign there, and its gradient with it.
MIRRORED_HOG = (BINS // 2 - np.arange(BINS)) % BINS
MIRRORED_HOF = np.append(MIRRORED_HOG, BINS)
MIRRORED_MBH = np.concatenate([-np.arange(BINS) % BINS, BINS + MIRRORED_HOG])


def crop_to_cells(image: np.ndarray, cell: int) -> np.ndarray:
    """The middle of an image, in whole cells."""
    top, left = image.shape[0] % cell, image.shape[1] % cell
    return np.ascontiguousarray(image[top // 2 :, left // 2 :][: image.shape[0] - top, : image.shape[1] - left])


@functools.cache
def _equal_shares(count: int) -> np.ndarray:
    return np.full(count, 1 / count, np.float32)


def cell_means(planes: np.ndarray, cell: int) -> np.ndarray:
    """[planes, H, W] -> [planes, H / cell, W / cell]."""
    count, height, width = planes.shape
    share = _equal_shares(cell)  # Two products are several times faster than `mean`.
    rows = share @ planes.reshape(-1, cell, width)
    return (rows.reshape(-1, cell) @ share).reshape(count, height // cell, width // cell)


def block_means(grid: np.ndarray, side: int, step: int = 1) -> np.ndarray:
    """The mean of `side` x `side` cells, `step` apart, at every place where they fit: [H, W, ...] -> [h, w, ...]."""
    for _ in range(2):
        places = len(grid) - (side - 1) * step
        grid = sum((grid[cell * step :][:places] for cell in range(1, side)), grid[:places]).swapaxes(0, 1)
    return grid / side**2


def magnitude(x: np.ndarray, y: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Without Intel's IPP, whose last bit depends on where the arrays lie in memory, and so differs between runs."""
    uses_ipp = cv2.ipp.useIPP()
    cv2.ipp.setUseIPP(False)
    lengths = cv2.magnitude(x, y, out)
    cv2.ipp.setUseIPP(uses_ipp)
    return lengths


def _orientations(vectors: np.ndarray, cell: int) -> np.ndarray:
    """Bins [3, H, W] planes of x and y; the third is overwritten with their length."""
    magnitude(vectors[0], vectors[1], vectors[2])
    shares = _BINNING @ vectors.reshape(3, -1)
    cv2.threshold(shares, 0, 0, cv2.THRESH_TOZERO, shares)
    return cell_means(shares.reshape(BINS, *vectors.shape[1:]), cell)


def hog(image: np.ndarray, cell: int) -> np.ndarray:
    """Gradient strength by direction: [H, W] -> [8, H / cell, W / cell]."""
    gradients = np.empty((3, *image.shape), np.float32)
    cv2.Sobel(image, cv2.CV_32F, 1, 0, gradients[0], ksize=1)
    cv2.Sobel(image, cv2.CV_32F, 0, 1, gradients[1], ksize=1)
    return _orientations(gradients, cell)


def hof(flow: np.ndarray, cell: int) -> np.ndarray:
    """Flow speed by direction, and a ninth bin for stillness: [2, H, W] -> [9, H / cell, W / cell]."""
    vectors = np.concatenate([flow, flow[:1]])
    moving = _orientations(vectors, cell)
    return np.concatenate([moving, cell_means(np.maximum(_STILL - vectors[2:], 0), cell)])


def mbh(flow: np.ndarray, cell: int) -> np.ndarray:
    """Motion boundaries (Dalal et al. 2006), the HOG of each flow component: [2, H, W] -> [16, H / cell, W / cell]."""
    return np.concatenate([hog(component, cell) for component in flow])


def flow_planes(flow: np.ndarray, previous: np.ndarray, cell: int) -> np.ndarray:
    """HOF, MBH, speed and the change from the previous flow: [2, H, W] -> [27, H / cell, W / cell].

    One pass over all of them is faster than `hof` and `mbh`, whose results it has but for the last bit.
    """
    height, width = flow.shape[1:]
    vectors = np.empty((4, 3, height, width), np.float32)  # The flow, its two gradients, and its change.
    vectors[0, :2] = flow
    for component, gradients in zip(flow, vectors[1:3], strict=True):
        cv2.Sobel(component, cv2.CV_32F, 1, 0, gradients[0], ksize=1)
        cv2.Sobel(component, cv2.CV_32F, 0, 1, gradients[1], ksize=1)
    np.subtract(flow, previous, out=vectors[3, :2])
    squares = np.square(vectors[:, :2])
    np.sqrt(squares[:, 0] + squares[:, 1], out=vectors[:, 2])
    planes = np.empty((3 * BINS + 3, height * width), np.float32)
    for first, each in zip((0, BINS + 1, 2 * BINS + 1), vectors, strict=False):
        np.matmul(_BINNING, each.reshape(3, -1), out=planes[first : first + BINS])
    planes[-2:] = vectors[::3, 2].reshape(2, -1)
    np.subtract(_STILL, planes[-2], out=planes[BINS])
    cv2.threshold(planes, 0, 0, cv2.THRESH_TOZERO, planes)
    return cell_means(planes.reshape(-1, height, width), cell)


def root_normalised(histograms: np.ndarray, totals: np.ndarray | None = None) -> np.ndarray:
    """Square roots of each row's shares, whose Euclidean distance is Hellinger's, as bytes: [n, ...] -> [n, dim]."""
    rows = histograms.reshape(len(histograms), math.prod(histograms.shape[1:]))
    # Steps of 1/400 clip only a bin that holds over 40% of its row.
    scaled = rows * (400.0**2 / ((rows.sum(1) if totals is None else totals) + 1e-6))[:, None]
    return as_bytes(cv2.sqrt(scaled, scaled) if len(rows) else scaled)


def mirror(descriptors: np.ndarray, rows: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Turns some rows, in place, into those of the mirrored video. A row is left and right blocks in turn."""
    if len(chosen := rows.nonzero()[0]):  # Whole rows of the transpose move faster than single bytes do.
        order = _mirrored_order(descriptors.shape[1], tuple(bins.tolist()))
        descriptors[chosen] = cv2.transpose(cv2.transpose(descriptors.take(chosen, axis=0)).take(order, axis=0))
    return descriptors


@functools.cache
def _mirrored_order(dim: int, bins: tuple[int, ...]) -> np.ndarray:
    return np.arange(dim).reshape(-1, 2, len(bins))[:, ::-1, bins].ravel()


def as_bytes(rows: np.ndarray) -> np.ndarray:
    """Rounds and clips values from 0 up. Descriptors take a quarter of the room this way."""
    return cv2.convertScaleAbs(rows) if len(rows) else rows.astype(np.uint8)
