"""Two-stage estimates without some cells. No other cell's estimate changes, so they are exact."""

from functools import cached_property

import numpy as np

from popdyn.arrays import Floats, Integers
from popdyn.errors import DataError
from popdyn.estimators.sts.second_stage import summarise, summarised_cells
from popdyn.inference.cells.separate_fits import fit_each_cell
from popdyn.inference.leave_out import LeaveOut, as_vectors
from popdyn.residuals import Residuals
from popdyn.runtime.progress import progress


class StsLeaveOut(LeaveOut):
    @cached_property
    def cells(self) -> Integers:
        return np.flatnonzero(summarised_cells(self.fit))

    def without_each(self) -> Floats:
        """By taking each cell's terms out of the sums."""
        population, cells, size = self.population, self.cells, self.population.n_varying
        whole, count = self.fit.arrays["whole"], len(population.medians)
        found, index = np.tile(whole, (len(population.index), 1)), population.index[cells]
        freedom = len(cells) - 1 - np.bincount(population.owner, population.estimated)[:size]
        own = self.fit.arrays["phi"][cells] - whole[index]
        others = np.bincount(index.ravel(), minlength=count)[index] - 1
        shift = population.estimated[index] * own / np.maximum(others, 1)
        medians = found[cells, :count]
        np.put_along_axis(medians, index, whole[index] - shift, axis=1)

        # The other cells of a level deviate from its new median by `shift` more.
        own, shift, index = own[:, :size], shift[:, :size], index[:, :size]
        totals = np.zeros((count, size))
        np.add.at(totals, index, own[:, None])
        pairs = index[:, :, None] * count + index[:, None]
        together = np.bincount(pairs.ravel(), minlength=count**2)[pairs] - 1
        cross = shift[:, :, None] * (totals[index] - own[:, None])
        squares = own.T @ own - own[:, :, None] * own[:, None] + cross + cross.transpose(0, 2, 1)
        squares += together * shift[:, :, None] * shift[:, None]
        scale = 1 / np.sqrt(np.maximum(freedom, 1))
        found[cells] = as_vectors(medians, squares * np.outer(scale, scale) * population.correlated)
        found[cells, count:] *= np.repeat(np.where(freedom > 0, 1, np.nan), size)
        return self._with_lone_levels_unknown(found)

    def without(self, cells: Integers) -> Floats:
        return self._summary(self.fit.arrays["phi"], np.setdiff1d(self.cells, cells))

    def _refit_to(self, residuals: Residuals, changed: Integers) -> Floats:
        phi = self.fit.arrays["phi"].copy()
        if self.fit.settings.get("outlier_fold"):  # then a cell that is out may have to stay out
            changed = np.intersect1d(changed, self.cells)
        enough = changed[residuals.observations.counts[changed] > residuals.population.n_varying]
        if len(enough) and residuals.population.n_varying:
            with progress(f"Refit of {residuals.model.name}", len(enough)) as bar:
                fits = fit_each_cell(residuals, enough, bar)
            order = [p.name for p in residuals.population.parameters]
            phi[enough] = fits.phi[:, [order.index(p.name) for p in self.population.parameters]]
            enough = enough[fits.settled & ~fits.runaway]
        return self._summary(phi, np.union1d(np.setdiff1d(self.cells, changed), enough))

    def _summary(self, phi: Floats, cells: Integers) -> Floats:
        population, size = self.population, self.population.n_varying
        try:
            found = summarise(population, phi[cells], population.index[cells], self.fit.data)
        except DataError:  # too few cells are left
            return self.unknown
        medians, covariance, _ = found
        omega = covariance[:size, :size] * population.correlated
        return as_vectors(medians[None], omega[None])[0]
