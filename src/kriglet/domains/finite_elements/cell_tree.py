"""The nearest segment or triangle to each point, from a balanced tree of bounding boxes."""

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.runtime.compilation import compiled, compiled_part
from kriglet.runtime.threads import parallel_map, spans

Vector = tuple[float, float, float]

_LEAF_CELLS = 4
_POINTS_PER_TASK = 50_000


def in_three_dimensions(points: Floats) -> Floats:
    padded = np.zeros((*points.shape[:-1], 3))
    padded[..., : points.shape[-1]] = points
    return padded


class CellTree:
    """Box 1 holds every cell, and box k is the union of boxes 2k and 2k + 1."""

    def __init__(self, corners: Floats) -> None:
        depth = ((len(corners) - 1) // _LEAF_CELLS).bit_length()
        # Repeating some cells gives every leaf the same number.
        order = np.arange(-(-len(corners) // 2**depth) * 2**depth) % len(corners)
        centres = corners.mean(axis=1).T.copy()
        for level in range(depth):
            groups = order.reshape(2**level, -1)
            places = centres.take(groups, axis=1)
            along_widest = places[np.ptp(places, axis=2).argmax(axis=0), np.arange(len(groups))]
            order = np.take_along_axis(groups, along_widest.argpartition(groups.shape[1] // 2), axis=1).ravel()
        self._cells, self._corners = order, in_three_dimensions(corners[order])

        leaves = self._corners.reshape(2**depth, -1, 3)
        levels = [np.stack([leaves.min(axis=1), leaves.max(axis=1)], axis=1)]
        for _ in range(depth):
            left, right = levels[-1][0::2], levels[-1][1::2]
            levels.append(np.stack([np.minimum(left, right)[:, 0], np.maximum(left, right)[:, 1]], axis=1))
        self._boxes = np.concatenate([levels[-1], *levels[::-1]])

    def nearest(self, points: Floats) -> tuple[Integers, Floats]:
        """The cell, and the barycentric weights of its nearest point."""
        points = in_three_dimensions(points)
        found, weights = np.zeros(len(points), dtype=np.intp), np.zeros((len(points), 3))

        def search(some: slice) -> None:
            _search(self._boxes, self._corners, points[some], np.empty(64, np.intp), found[some], weights[some])

        parallel_map(search, spans(len(points), _POINTS_PER_TASK))
        return self._cells[found], weights[:, : self._corners.shape[1]]


@compiled
def _search(boxes: Floats, corners: Floats, points: Floats, stack: Integers, found: Integers, weights: Floats) -> None:
    leaves = len(boxes) // 2
    per_leaf = len(corners) // leaves
    for i in range(len(points)):
        point = (points[i, 0], points[i, 1], points[i, 2])
        least, stack[0], height = np.inf, 1, 1
        while height:
            height -= 1
            box = stack[height]
            if _to_box(boxes, box, point) >= least:
                continue
            if box < leaves:
                nearer = 2 * box + (_to_box(boxes, 2 * box + 1, point) < _to_box(boxes, 2 * box, point))
                stack[height], stack[height + 1] = nearer ^ 1, nearer
                height += 2
                continue
            for cell in range((box - leaves) * per_leaf, (box - leaves + 1) * per_leaf):
                a, b = _offset(corners, cell, 0, point), _offset(corners, cell, 1, point)
                if corners.shape[1] == 2:
                    square, t = _to_segment(a, b)
                    best = (square, 1 - t, t, 0.0)
                else:
                    best = _to_triangle(a, b, _offset(corners, cell, 2, point))
                if best[0] < least:
                    found[i] = cell
                    least, weights[i, 0], weights[i, 1], weights[i, 2] = best


@compiled_part
def _to_box(boxes: Floats, box: int, point: Vector) -> float:
    square = 0.0
    for axis in range(3):
        square += max(boxes[box, 0, axis] - point[axis], point[axis] - boxes[box, 1, axis], 0.0) ** 2
    return square


@compiled_part
def _to_segment(a: Vector, b: Vector) -> tuple[float, float]:
    """The squared distance from the origin, and how far along the nearest point lies."""
    back = _minus(a, b)
    t = min(max(_dot(a, back) / _dot(back, back), 0.0), 1.0)
    nearest = _minus(a, (t * back[0], t * back[1], t * back[2]))
    return _dot(nearest, nearest), t


@compiled_part
def _to_triangle(a: Vector, b: Vector, c: Vector) -> tuple[float, float, float, float]:
    """The squared distance from the origin, and the weights of the nearest point."""
    ab, ac = _minus(b, a), _minus(c, a)
    normal = _cross(ab, ac)
    scale = _dot(normal, normal)
    v, w = _dot(normal, _cross(ac, a)) / scale, _dot(normal, _cross(a, ab)) / scale
    if v >= 0 and w >= 0 and v + w <= 1:
        return _dot(normal, a) ** 2 / scale, 1 - (v + w), v, w
    (to_ab, r), (to_bc, s), (to_ca, t) = _to_segment(a, b), _to_segment(b, c), _to_segment(c, a)
    if to_ab <= min(to_bc, to_ca):
        return to_ab, 1 - r, r, 0.0
    return (to_bc, 0.0, 1 - s, s) if to_bc <= to_ca else (to_ca, t, 0.0, 1 - t)


@compiled_part
def _offset(corners: Floats, cell: int, corner: int, point: Vector) -> Vector:
    return _minus((corners[cell, corner, 0], corners[cell, corner, 1], corners[cell, corner, 2]), point)


@compiled_part
def _minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@compiled_part
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled_part
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
