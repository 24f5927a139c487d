"""Following cells from an onset until they have recovered or settled, keeping no curves."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from popdyn.errors import ModelError
from popdyn.kernels import excursions as ex
from popdyn.residuals import Simulator
from popdyn.residuals.observations import Floats, Integers
from popdyn.residuals.seam import Trajectories
from popdyn.runtime.progress import Progress
from popdyn.runtime.threads import groups, map_threads

# What became of a cell.
FAILED, FLAT, CALM, PERIODIC, ENDLESS = range(5)

_GROWTH = 4.0  # from one window to the next
_SHORTEST, _LONGEST = 1 / 256, 1e8  # windows, in lengths of the experiment
_SCOUTS = 16
_MOST_CORNERS = 32  # an input that switches more often is taken to repeat
_POINTS_IN_A_CHUNK = 60_000


class Followed(NamedTuple):
    fates: Integers
    figures: Floats  # with the columns of kernels.excursions
    last_corner: float  # the time of the latest switch or dose
    points: int  # in the longest curve of the first window


@dataclass(frozen=True)
class Follower:
    """Times are the model's own; spans count from `origin`."""

    simulator: Simulator
    output: int
    origin: float
    level: float
    experiment: float  # a guess at the span that matters, right within a few powers of ten
    until: float | None

    def follow(self, phi: Floats, cells: Integers, bar: Progress) -> tuple[Integers, Floats]:
        """Each cell's fate and figures."""
        scouts = self._scouts(phi, cells)
        spans = self._spans(phi[scouts], cells[scouts])
        points = self._run(phi[scouts], cells[scouts], spans[0], 0, spans[0]).points
        fates, figures = np.empty(len(cells), np.int64), np.empty((len(cells), ex.N_FIGURES))

        def work(part: slice) -> None:
            fates[part], figures[part] = self._run(phi[part], cells[part], *spans)[:2]
            bar.advance(part.stop - part.start)

        map_threads(work, groups(len(cells), max(8, _POINTS_IN_A_CHUNK // max(points, 30))))
        # A cell that is far quicker than the scouts may overflow in a window that suits them.
        again = np.flatnonzero(fates == FAILED)[: len(cells) // 10 + _SCOUTS]
        for part in groups(len(again), _SCOUTS) if self.until is None else ():
            rows, short = again[part], spans[0] * _SHORTEST
            fates[rows], figures[rows] = self._run(phi[rows], cells[rows], short, *spans[1:])[:2]
        return fates, figures

    def _scouts(self, phi: Floats, cells: Integers) -> Integers:
        """A spread of cells, then those with the extreme of each parameter and each input."""
        design = self.simulator.data
        numbers = [column for column in design.columns.values() if column.dtype == float]
        inputs = [np.nan_to_num(np.fmax.reduceat(x, design.starts[:-1]))[cells] for x in numbers]
        extremes = [pick(x) for x in (*phi.T, *inputs) for pick in (np.argmin, np.argmax)]
        spread = np.linspace(0, len(cells) - 1, _SCOUTS)
        return np.concatenate([spread, extremes]).astype(np.int64)

    def _spans(self, phi: Floats, cells: Integers) -> tuple[float, float, float]:
        """The first window, the shortest that can be trusted, and the longest, from the scouts.

        A curve can look settled before a late switch or a slow recovery, so they go on far beyond.
        """
        if self.until is not None:
            return (self.until - self.origin,) * 3
        longest = _LONGEST * self.experiment
        # Molecules have no inputs to wait for, and their curves coarsen in a long window.
        molecules = bool(self.simulator.model.molecules)
        found = self._run(
            phi, cells, _SHORTEST * self.experiment, longest * (not molecules), longest
        )
        self._refuse_if_typical(found.fates[:_SCOUTS], phi, cells)
        least = 2 * (max(found.last_corner, self.simulator.data.times.max()) - self.origin)
        calm, periodic = found.fates == CALM, found.fates == PERIODIC
        if molecules and (calm | periodic).any():
            first = 8 * (np.median(found.figures[calm | periodic, ex.FIRST_CROSSING]) - self.origin)
        elif calm.any():
            first = 2 * (np.quantile(found.figures[calm, ex.CALM_SINCE], 0.7) - self.origin)
        else:
            first = 0
        first = max(first, least) or self.experiment
        return first, least, max(longest, first)

    def _refuse_if_typical(self, fates: Integers, phi: Floats, cells: Integers) -> None:
        model = self.simulator.model
        remedy = "To describe the response up to some time, give it as until=."
        if np.mean(fates == ENDLESS) > 0.5:
            raise ModelError(
                f"In model {model.name!r}, {model.observations[self.output].column!r} grows "
                f"without end, so its response has no amplitude. {remedy}"
            )
        if np.mean(fates == FAILED) > 0.5:
            row = int(np.argmax(fates == FAILED))
            raise ModelError(f"{self.simulator.explain(phi[row], cells[row])} {remedy}")

    def _run(
        self, phi: Floats, cells: Integers, span: float, least: float, most: float
    ) -> Followed:
        """Trace ever longer windows, each for the cells that the last one left undecided."""
        fates, figures = np.full(len(cells), FAILED), np.full((len(cells), ex.N_FIGURES), np.nan)
        rows, begin, curves = np.arange(len(cells)), self.origin, None
        last_corner, points = self.origin, 0
        while len(rows):
            end = self.origin + span
            more = self.simulator.trajectories(phi[rows], cells[rows], self.output, begin, end)
            solved, points = more.status == 0, points or more.times.shape[1]
            curves = more if curves is None else _joined(curves, more)
            found = _measured(curves, self.level)
            fate, decided = _judged(found, self.origin + span / 2, last=span >= most)
            fates[rows[solved]], figures[rows[solved]] = fate[solved], found[solved]
            if span < least:
                corners = _corners(more)
                last_corner = max(last_corner, corners.max(initial=-np.inf))
                decided &= (fate == PERIODIC) & (span >= last_corner - self.origin)
                decided |= (corners > -np.inf).sum(axis=1) > _MOST_CORNERS
            going = solved & ~decided & (span < most)
            rows, curves = rows[going], Trajectories(*(part[going] for part in curves))
            begin, span = end, span * _GROWTH
        return Followed(fates, figures, last_corner, points)


def _measured(curves: Trajectories, level: float) -> Floats:
    figures = np.full((len(curves.counts), ex.N_FIGURES), np.nan)
    counts, room = curves.counts * (curves.status == 0), np.empty((3 * curves.times.shape[1], 4))
    ex.measure_excursions(counts, *map(np.ascontiguousarray, curves[2:]), level, figures, room)
    return figures


def _judged(figures: Floats, middle: float, last: bool) -> tuple[Integers, NDArray[np.bool_]]:
    """Each cell's fate if it cannot be followed further, and whether that fate is certain."""
    amplitude, final, resolution = figures[:, [ex.AMPLITUDE, ex.FINAL, ex.RESOLUTION]].T
    earlier, later = figures[:, ex.EARLIER_LOW : ex.LATER_LOW], figures[:, ex.LATER_LOW :]
    with np.errstate(invalid="ignore"):
        gain, change = later[:, 1] - earlier[:, 1], np.abs(later - earlier).max(axis=1)
        flat = amplitude <= resolution
        calm = ~flat & (figures[:, ex.CALM_SINCE] <= middle)
        periodic = ~flat & ~calm & (change < 1e-3 * (later[:, 1] - later[:, 0]))
        # Short of the last window, only growth that is about to overflow counts as endless.
        endless = (final >= amplitude) & (gain > (0.01 if last else 0.99) * amplitude)
    fates = np.select([flat, calm, periodic, endless], [FLAT, CALM, PERIODIC, ENDLESS], FAILED)
    return np.where(last & (fates == FAILED), CALM, fates), calm | periodic


def _corners(curves: Trajectories) -> Floats:
    """The times at which a curve has two points, and minus infinity elsewhere."""
    filled = np.arange(1, curves.times.shape[1]) < curves.counts[:, None]
    return np.where(filled & (np.diff(curves.times) == 0), curves.times[:, 1:], -np.inf)


def _joined(before: Trajectories, after: Trajectories) -> Trajectories:
    rows = np.arange(len(before.counts))[:, None]
    columns = before.counts[:, None] + np.arange(after.times.shape[1])
    parts = np.zeros((3, len(rows), before.times.shape[1] + after.times.shape[1]))
    parts[:, :, : before.times.shape[1]] = before[2:]
    parts[:, rows, columns] = after[2:]
    counts = before.counts + after.counts
    return Trajectories(after.status, counts, *parts[:, :, : counts.max()])
