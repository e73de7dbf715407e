"""Find places on a grid, and weigh the cells around them."""

from typing import TYPE_CHECKING

import numpy as np

from gridrought.cube.axes import CELL_TOLERANCE
from gridrought.cube.grid import Grid, unit_vectors
from gridrought.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_NEWTON_STEPS = 3


def locate(grid: Grid, lat: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Row and column of each place, counted in cells and whole at centres; NaN off the grid."""
    if grid.kind == "points":
        raise InputError(
            "These data are at points, not on a grid. To spread gauges over a grid, "
            "use gd.merge_products."
        )
    if grid.kind == "rectilinear":
        row, column = grid.axes[0].position(lat), grid.axes[1].position(lon)
    else:
        row, column = _on_curved_grid(grid, lat, lon)
    return _snapped(row), _snapped(column)


def containing_cell(grid: Grid, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """The index in `values.ravel()` of the cell that holds each place; -1 off the grid."""
    row, column = locate(grid, lat, lon)
    return _cells(grid, _holding(grid, row, 0), _holding(grid, column, 1))


def nearest_weights(grid: Grid, lat: np.ndarray, lon: np.ndarray) -> "csr_array":
    """One row per place, with 1 at the cell that holds it."""
    cells = containing_cell(grid, lat, lon).reshape(-1, 1)
    return _matrix(cells, np.ones(cells.shape), grid.size)


def neighbour_weights(grid: Grid, lat: np.ndarray, lon: np.ndarray) -> "csr_array":
    """One row per place: its own cell weighs most, then the eight around it, nearest first."""
    row, column = locate(grid, lat, lon)
    down, across = np.divmod((np.arange(9) + 4) % 9, 3)  # the middle one first
    rows = _holding(grid, row, 0)[:, None] + down - 1
    columns = _holding(grid, column, 1)[:, None] + across - 1
    cells = _cells(grid, rows, columns)
    at = np.unravel_index(cells.clip(0), grid.shape)
    centres = unit_vectors(*(np.broadcast_to(c, grid.shape)[at] for c in (grid.lat, grid.lon)))
    distance = np.linalg.norm(centres - unit_vectors(lat, lon)[:, None], axis=-1).round(12)
    distance[:, 0] = -1
    # Equal weights would leave the choice between two cells to the order of the chunks.
    rank = distance.argsort(axis=1, kind="stable").argsort(axis=1)
    return _matrix(cells, 1 / (1 + rank), grid.size)


def bilinear_weights(grid: Grid, lat: np.ndarray, lon: np.ndarray) -> "csr_array":
    """One row per place, with the weights of the four centres around it."""
    row, column = locate(grid, lat, lon)
    rows, row_weights = _bracket(grid, row, 0)
    columns, column_weights = _bracket(grid, column, 1)
    cells = _cells(grid, rows[..., :, None], columns[..., None, :])
    weights = row_weights[..., :, None] * column_weights[..., None, :]
    return _matrix(cells.reshape(-1, 4), weights.reshape(-1, 4), grid.size)


def _snapped(position: np.ndarray) -> np.ndarray:
    """Rounding in stored coordinates must not move a place off a centre or across an edge."""
    half = np.rint(2 * position) / 2
    return np.where(np.abs(position - half) < CELL_TOLERANCE, half, position)


def _length(grid: Grid, axis: int) -> tuple[int, bool]:
    if grid.kind == "rectilinear":
        return grid.axes[axis].centres.size, grid.axes[axis].periodic
    return grid.shape[axis], False


def _holding(grid: Grid, position: np.ndarray, axis: int) -> np.ndarray:
    return np.floor(position + 0.5).clip(0, _length(grid, axis)[0] - 1)


def _bracket(grid: Grid, position: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    n, periodic = _length(grid, axis)
    if not periodic:
        position = position.clip(0, n - 1)  # the outer half of a border cell keeps its value
    before = np.floor(position)
    share = position - before
    return np.stack([before, before + 1], axis=-1), np.stack([1 - share, share], axis=-1)


def _cells(grid: Grid, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    stored = []
    for axis, position in enumerate((rows, columns)):
        n, periodic = _length(grid, axis)
        position = position % n if periodic else position
        index = grid.axes[axis].index if grid.kind == "rectilinear" else np.arange(n)
        stored.append(np.r_[index, -1][np.where(position >= 0, position, n).astype(int).clip(0, n)])
    row, column = stored
    return np.where((row >= 0) & (column >= 0), row * grid.shape[1] + column, -1)


def _matrix(cells: np.ndarray, weights: np.ndarray, n_cells: int) -> "csr_array":
    from scipy.sparse import csr_array

    starts = np.arange(0, cells.size + 1, cells.shape[1])
    entries = np.where(cells >= 0, weights, 0).ravel(), cells.clip(0).ravel(), starts
    matrix = csr_array(entries, shape=(len(cells), n_cells))
    matrix.eliminate_zeros()
    return matrix


def _on_curved_grid(grid: Grid, lat: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Start at the nearest centre, and invert the bilinear map of the cell by Newton's method."""
    from scipy.spatial import KDTree

    (centres, *steps), places = grid.frames, unit_vectors(lat, lon)
    result = np.full((*places.shape[:-1], 2), np.nan)
    reach = sum(np.linalg.norm(step, axis=-1).max() for step in steps)
    tree = KDTree(centres.reshape(-1, 3), balanced_tree=False)
    distance, nearest = tree.query(np.nan_to_num(places), distance_upper_bound=reach)
    near = np.isfinite(distance) & np.isfinite(places).all(axis=-1)
    position = np.stack(np.unravel_index(nearest[near], grid.shape), axis=-1).astype(float)
    for _ in range(_NEWTON_STEPS):
        position += _newton_step(centres, places[near], position)
    inside = np.abs(position - (np.array(grid.shape) - 1) / 2) <= np.array(grid.shape) / 2
    result[near] = np.where(inside.all(axis=-1, keepdims=True), position, np.nan)
    return result[..., 0], result[..., 1]


def _newton_step(centres: np.ndarray, places: np.ndarray, position: np.ndarray) -> np.ndarray:
    corner = np.floor(position).clip(0, np.array(centres.shape[:2]) - 2).astype(int)
    (j, i), (u, v) = corner.T, (position - corner).T[..., None]
    origin = centres[j, i]
    down, across = centres[j + 1, i] - origin, centres[j, i + 1] - origin
    twist = centres[j + 1, i + 1] - origin - down - across
    miss = places - (origin + u * down + v * across + u * v * twist)
    du, dv = down + v * twist, across + u * twist
    uu, uv, vv, um, vm = (
        np.einsum("ij,ij->i", a, b)
        for a, b in ((du, du), (du, dv), (dv, dv), (du, miss), (dv, miss))
    )
    determinant = np.maximum(uu * vv - uv**2, np.finfo(float).tiny)
    return np.stack([vv * um - uv * vm, uu * vm - uv * um], axis=-1) / determinant[:, None]
