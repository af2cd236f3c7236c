"""A mixture fitted to a study: its modes, what they imply, and the reasons to doubt them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from skps.inference import Linearized, Wald, bootstrap
from skps.inputs import Array, NotIdentifiedError, Study, parallel_map, row_blocks, spawn_seed

from . import _checks
from ._bounds import STRONG_SHARE
from ._declaration import DeclaredStrata, cell_codes
from ._em import Mode, climb, find_modes, rank_modes
from ._estimands import linearize, shares_and_effects
from ._likelihood import Likelihood
from ._model import Model, specify
from ._moments import Arms, central_shares, moment_estimates
from ._prior import StrataPrior
from ._sampler import Chain

_SEARCH_ROWS = 4_000
# At most how often a right model is rejected for the shape of y, and for missing the moments.
_SHAPE_LEVEL, _MOMENT_LEVEL = 0.05, 0.002
# Beyond this flatness, intervals miss too often in simulations: sooner for an effect that the
# moments do not identify.
_FLATTEST, _FLATTEST_EFFECT = 1.3, 1.1
_MOST_FROM_PRIOR = 0.2
# With fewer outcomes, the test of shape often passes a skew that spoils the mixture's intervals.
_FEWEST_TESTED = 400


@dataclass(frozen=True, eq=False)
class Analysis:
    """The estimands are the strata's shares, then their effects, then the effect on everyone."""

    study: Study
    likelihood: Likelihood
    modes: list[Mode]
    fitted: Linearized
    gradients: Array
    moments: dict[int, Linearized]

    @classmethod
    def run(
        cls,
        arms: Arms,
        strata: DeclaredStrata,
        prior: StrataPrior,
        shared: tuple[str, ...],
        n_init: int,
        n_jobs: int | None,
    ) -> "Analysis":
        """Maximise the penalised likelihood, and refuse a stratum that it leaves empty."""
        study, seed = arms.study, spawn_seed(arms.seed, 0)
        model, start = specify(study, strata, prior, shared, central_shares(arms, strata))
        moments, weights = moment_estimates(arms, strata), study.weights
        if study.propensity is not None:
            # Known chances may vary with more than X, which the likelihood alone would not undo.
            weights = arms.mass * np.bincount(study.treatment, weights)[study.treatment]
        likelihood = Likelihood.of(model, study, weights, study.standardizer)
        if len(study) <= _SEARCH_ROWS * len(strata):
            modes = find_modes(likelihood, start, n_init, seed, n_jobs)
        else:
            thinned = weights * _thinning(study, seed)
            sample = Likelihood.of(model, study, thinned, study.standardizer)
            rough = [mode.theta for mode in find_modes(sample, start, n_init, seed, n_jobs)]
            modes = rank_modes(
                parallel_map(partial(climb, likelihood, damping=0.01), rough, n_jobs=n_jobs)
            )
        sizes = likelihood.membership(modes[0].theta).sum(axis=0)
        if sizes.min() < 0.5:
            raise NotIdentifiedError(
                f"Stratum {strata.names[sizes.argmin()]!r} has no one in it: the fit gives it "
                f"{sizes.min():.2g} of the {len(study):,} rows. Remove it from strata."
            )
        fitted, gradients = linearize(likelihood, modes[0], study)
        return cls(study, likelihood, modes, fitted, gradients, moments)

    @property
    def model(self) -> Model:
        """The mixture apart from the rows."""
        return self.likelihood.model

    def estimands(self, thetas: Array, weights: Array | None = None) -> Array:
        """Return the shares and then the effects, for each of a batch of parameters."""
        weights = self.study.weights[None] if weights is None else weights
        return np.hstack(shares_and_effects(self.model, thetas, self.study, weights))

    @cached_property
    def flatness(self) -> Array:
        """How many times its standard error the profile likelihood's flatter side implies."""
        mode, k = self.modes[0], len(self.model.strata)
        errors = np.sqrt(_checks.variances(self.gradients[:-1], mode.covariance))
        ratios = np.ones(len(errors))
        for place, error in enumerate(errors):
            if place >= k or place not in self.moments:
                thetas, deviances = _checks.profile(self.likelihood, mode, self.gradients[place])
                distances = np.abs(self.estimands(thetas)[:, place] - self.fitted.value[place])
                ratios[place] = (distances / np.sqrt(np.maximum(deviances, 1e-6))).max() / error
        return ratios

    def wald(self) -> Wald:
        """Take the larger of the sandwich variance and that of the likelihood.

        The sandwich allows for weights, clusters and a wrong model, but is too small where a
        component has few rows for its parameters, or where the penalty holds it in place. The
        likelihood's is from the observed information, widened where its profile is flatter.
        """
        wald = self.fitted[:-1].wald(self.study)
        floor = _checks.variances(self.gradients[:-1], self.modes[0].covariance) * self.flatness**2
        excess = np.maximum(floor - np.diag(wald.covariance), 0)
        return replace(wald, covariance=wald.covariance + np.diag(excess))

    def bootstrap(self, n_bootstrap: int, seed: int, **options: Any) -> Wald:
        """Take the covariance from resamples of the rows or clusters."""
        values = bootstrap(self._refit, self.study, n_bootstrap, seed, **options)
        units = len(self.study) if self.study.cluster is None else self.study.cluster.max() + 1
        return replace(self.wald(), covariance=np.cov(values.T) * units / (units - 1))

    def _refit(self, weights: Array) -> Array:
        thetas = []
        for factor in weights / self.study.weights:
            resample = self.likelihood.reweighted(factor)
            modes = [climb(resample, mode.theta, damping=0.1) for mode in self.modes[:3]]
            thetas.append(rank_modes(modes)[0].theta)
        return self.estimands(np.array(thetas), weights)

    def sample(self, n_warmup: int, n_draws: int, chain: tuple[int, int]) -> tuple[Array, Array]:
        """Run a chain, given by its number and seed, and return its parameters and estimands.

        The covariates' distribution is uncertain too, and is drawn by the Bayesian bootstrap.
        """
        sampler = Chain(self.likelihood, self.modes, *chain)
        thetas = sampler.run(n_warmup, n_draws)
        n_rows = len(self.study) if self.study.X.shape[1] else 1
        values = []
        for part in row_blocks(n_draws, n_rows, 200_000):
            weights = sampler.rng.standard_exponential((len(thetas[part]), n_rows))
            values.append(self.estimands(thetas[part], weights))
        return thetas, np.concatenate(values)

    def comparison(self) -> pd.DataFrame:
        """Compare with the moment estimates, labelling each row by quantity and stratum."""
        strata = self.model.strata
        labels = [("share", name) for name in strata.names]
        labels += [("effect", name) for name in (*strata.index(strata.affected), "overall")]
        table = _checks.compare_with_moments(self.fitted, self.moments, self.study)
        levels = [[labels[place][j] for place in table.index] for j in (0, 1)]
        return table.set_axis(pd.MultiIndex.from_arrays(levels, names=["quantity", "stratum"]))

    def misfit(self) -> str | None:
        """Say how the data reject the mixture, if they do."""
        study, mode = self.study, self.modes[0]
        if mode.collapsed:
            return "one of its components has collapsed onto a few, or tied, values of y"
        shapes = _checks.shape_p_values(self.likelihood, mode, study)
        for rows, p_value in sorted(shapes.items(), key=lambda item: item[1]):
            if p_value < _SHAPE_LEVEL:
                return f"y has the wrong skew or tails in the {rows} (p = {p_value:.1g})"
        table = self.comparison().sort_values("p_value")
        for (quantity, name), row in table.iterrows():
            if row["p_value"] * len(table) < _MOMENT_LEVEL:
                return (
                    f"it puts the {name} {quantity} at {row['mixture']:.3g}, and the moments of "
                    f"the {len(study):,} rows at {row['moment']:.3g} (p = {row['p_value']:.1g})"
                )
        return None

    def untested(self) -> Array:
        """Mark the effects that the moments identify, if the mixture's shape cannot be checked."""
        k, places = len(self.model.strata), np.arange(len(self.fitted.value) - 1)
        few = self.study.observed.sum() < _FEWEST_TESTED and not self.study.binary_outcome
        return few & (places >= k) & np.isin(places, list(self.moments))

    def weakness(self) -> list[str]:
        """Say, for each share and effect, why the data barely determine it; or say nothing."""
        strata, wald = self.model.strata, self.wald()
        k, owners = len(strata), np.r_[: len(strata), strata.affected]
        estimates = self.estimands(np.array([mode.theta for mode in self.modes]))
        rivalled = _checks.rivalled(self.modes, estimates, wald.std_error)
        borrowed = _checks.prior_share(self.likelihood, self.modes[0], self.gradients[:-1])
        reasons = []
        for place, owner in enumerate(owners):
            # A wrong mixture can be sure of a share that the cells' sizes put near zero.
            size = self.moments.get(owner, self.fitted[owner]).wald(self.study)
            share, error = size.center[0], size.std_error[0]
            unsupported = place >= k and place not in self.moments
            if place >= k and share < STRONG_SHARE * error:
                reasons.append(f"its share is {share:.2g}, with standard error {error:.2g}")
            elif rivalled[place]:
                reasons.append("another mode of the likelihood fits about as well")
            elif borrowed[place] > _MOST_FROM_PRIOR:
                reasons.append(f"the prior gives {min(borrowed[place], 1):.0%} of the information")
            elif self.flatness[place] > (_FLATTEST_EFFECT if unsupported else _FLATTEST):
                reasons.append("the likelihood is flatter than its curvature at the top implies")
            else:
                reasons.append("")
        return reasons


def _thinning(study: Study, seed: int) -> Array:
    """Sample the large cells, with weights that keep their proportions and not their sizes."""
    cells = cell_codes(study)
    chance = np.minimum(_SEARCH_ROWS / np.bincount(cells)[cells], 1)
    return (np.random.default_rng(seed).random(len(study)) < chance) / chance * chance.min()
