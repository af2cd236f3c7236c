"""Mixtures of principal strata, against NumPyro and plain implementations.

``python -m benchmarks.speed.mixture`` compares effective draws a second with NUTS.
"""

import time
import warnings

import numpy as np
import pandas as pd
from scipy.optimize import linprog
from scipy.stats import norm

import skps

from .case import Case

# The components that each cell mixes, as (stratum, outcome distribution).
CELLS = {(0, 0): [(0, 0), (1, 2)], (0, 1): [(2, 3)], (1, 0): [(1, 2)], (1, 1): [(0, 1), (2, 3)]}


def vouchers(n):
    return skps.datasets.make_strata(n, random_state=0)


def head_start(n):
    return skps.datasets.make_strata(n, design="head_start", random_state=0)


def fit(data, estimator=skps.StrataMixture, **options):
    model = estimator(data.strata, exclusion=data.exclusion, random_state=0, **options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", skps.SkpsWarning)
        return model.fit(data.X, data.y, treatment=data.treatment, intermediate=data.intermediate)


def standardized(data):
    design = np.c_[np.ones(len(data.y)), (data.X - data.X.mean()) / data.X.std(ddof=0)]
    return design, ((data.y - data.y.mean()) / data.y.std(ddof=0)).to_numpy()


def plain_em(data, n_init=5):
    """Textbook EM with scikit-learn's regressions as its M step. It gives no errors."""
    from sklearn.linear_model import LinearRegression, LogisticRegression

    X, y, n = data.X.to_numpy(), data.y.to_numpy(), len(data.y)
    component = np.full((n, 3), -1)
    for (arm, level), members in CELLS.items():
        for stratum, number in members:
            component[(data.treatment == arm) & (data.intermediate == level), stratum] = number
    rows, strata = np.nonzero(component >= 0)
    rng, best = np.random.default_rng(0), -np.inf
    for _ in range(n_init):
        joint, previous = rng.random((n, 3)) * (component >= 0), -np.inf
        logit = LogisticRegression(C=2.5**2, warm_start=True, tol=1e-6)
        for _ in range(1000):
            weights = (joint / joint.sum(axis=1, keepdims=True))[rows, strata]
            joint = logit.fit(X[rows], strata, weights).predict_proba(X) * (component >= 0)
            for number in range(4):
                own = component[rows, strata] == number
                i, w = rows[own], weights[own]
                residual = y[i] - LinearRegression().fit(X[i], y[i], w).predict(X[i])
                spread = np.sqrt(np.average(residual**2, weights=w))
                joint[i, strata[own]] *= norm.pdf(residual, scale=spread)
            value = np.log(joint.sum(axis=1)).sum()
            if value - previous < 1e-4:
                break
            previous = value
        best = max(best, value)
    return best


def plain_bounds(data, n_bootstrap=50):
    """The same programs on 20 quantile bins, solved again on each resample for their errors."""
    rng, k, pairs = np.random.default_rng(0), len(data.strata), list(data.strata.values())
    frame = pd.DataFrame({"z": data.treatment, "s": data.intermediate, "y": data.y})
    names, results = list(data.strata), []
    for _ in range(n_bootstrap):
        sample = frame.sample(frac=1, replace=True, random_state=rng)
        ranks = sample.groupby(["z", "s"])["y"].rank(pct=True)
        bins = sample.groupby(["z", "s", np.ceil(20 * ranks).rename("bin")])["y"]
        bins = bins.agg(["mean", "size"]).reset_index()
        mass = bins["size"] / bins.groupby("z")["size"].transform("sum")
        member = np.array([[p[z] == s for z, s in zip(bins.z, bins.s, strict=True)] for p in pairs])
        stratum, place = np.nonzero(member)
        own, sign = stratum == np.arange(k)[:, None], 2 * bins["z"].to_numpy()[place] - 1
        contrast = own * sign * bins["mean"].to_numpy()[place]
        balance = np.vstack([own * sign, contrast[[names.index(e) for e in data.exclusion]]])
        fixed = np.block(
            [
                [place == np.arange(len(bins))[:, None], -mass.to_numpy()[:, None]],
                [balance, np.zeros((len(balance), 1))],
            ]
        )
        for j in map(names.index, data.truth.index):
            equations = np.vstack([fixed, np.r_[own[j] * (sign > 0), 0]])
            right = np.r_[np.zeros(len(fixed)), 1]
            for side in (1, -1):
                cost = side * np.r_[contrast[j], 0]
                results.append(linprog(cost, A_eq=equations, b_eq=right).fun)
    return results


def nuts(data, n_chains=4, n_warmup=200, n_draws=1000):
    """The same model and prior under NUTS, with the strata summed out, started at our mode.

    Returns the draws of the complier effect, and the CPU seconds that a compiled sampler took.
    """
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist
    from jax.nn import log_softmax, logsumexp, softmax
    from numpyro.infer import MCMC, NUTS, init_to_value

    design, y = standardized(data)
    masks = {c: ((data.treatment == c[0]) & (data.intermediate == c[1])).to_numpy() for c in CELLS}
    cells = np.c_[np.transpose(list(masks.values())), design[:, 1:]]
    variance = np.linalg.lstsq(cells, y)[1][0] / len(y)
    width = design.shape[1]
    differences = dist.MultivariateNormal(jnp.zeros(2), 2.5**2 * (jnp.eye(2) + 1))

    def logits(gamma):
        return jnp.concatenate([jnp.zeros((1, width)), gamma.T])

    def model():
        gamma = numpyro.sample("gamma", differences.expand([width]).to_event(1))
        beta = numpyro.sample("beta", dist.Normal(0, 2.5).expand([4, width]).to_event(2))
        spread = numpyro.sample("variance", dist.InverseGamma(1, variance).expand([4])) ** 0.5
        for cell, members in CELLS.items():
            x, own = design[masks[cell]].T, y[masks[cell]]
            chance = log_softmax(logits(gamma) @ x, axis=0)
            terms = [
                chance[k] + dist.Normal(beta[c] @ x, spread[c]).log_prob(own) for k, c in members
            ]
            numpyro.factor(str(cell), logsumexp(jnp.stack(terms), axis=0).sum())

    def effect(draw):
        chance = softmax(logits(draw["gamma"]) @ design.T, axis=0)[0]
        return chance @ (design @ (draw["beta"][1] - draw["beta"][0])) / chance.sum()

    table = fit(data).coef_
    outcome = table.iloc[[3, 4, 5, 7]].to_numpy() / data.y.std()
    outcome[:, 0] -= data.y.mean() / data.y.std()
    start = {
        "gamma": table.iloc[1:3, :-1].to_numpy().T,
        "beta": outcome[:, :-1],
        "variance": outcome[:, -1] ** 2,
    }
    kernel = NUTS(model, init_strategy=init_to_value(values=start))
    mcmc = MCMC(kernel, num_warmup=n_warmup, num_samples=n_draws, progress_bar=False)
    mcmc.run(jax.random.key(0))
    effects = jax.jit(lambda draws: jax.lax.map(effect, draws))
    effects(mcmc.get_samples()).block_until_ready()
    began, chains = time.process_time(), []
    for number in range(n_chains):
        mcmc.run(jax.random.key(number + 1))
        chains.append(np.asarray(effects(mcmc.get_samples())))
    return np.array(chains) * data.y.std(ddof=0), time.process_time() - began


CASES = [
    Case(
        "StrataMixture, EM",
        (500, 5_000, 200_000),
        vouchers,
        fit,
        {"plain EM, no errors": plain_em},
    ),
    Case(
        "StrataMixture, 4 chains of 1,000 draws",
        (500, 5_000, 50_000),
        vouchers,
        lambda data: fit(data, method="bayes"),
        {"NumPyro NUTS, with a first run to compile": nuts},
        peer_limit=5_000,
    ),
    Case(
        "StrataMixture.sensitivity",
        (500, 5_000, 200_000),
        lambda n: (data := vouchers(n), fit(data)),
        lambda pair: pair[1].sensitivity(),
        {"two plain EM fits": lambda pair: [plain_em(pair[0]) for _ in range(2)]},
    ),
    Case(
        "StrataBounds",
        (1_000, 5_000, 200_000),
        head_start,
        lambda data: fit(data, skps.StrataBounds),
        {"linprog on 50 resamples": plain_bounds},
    ),
]


def main():
    import arviz

    data = vouchers(5_000)
    began = time.process_time()
    ours = fit(data, method="bayes").draws_["effect[complier]"], time.process_time() - began
    for name, (draws, seconds) in {"skps": ours, "NumPyro NUTS": nuts(data)}.items():
        size = float(arviz.ess(draws))
        print(
            f"{name}: mean {draws.mean():.4f}, sd {draws.std():.4f}, {size:.0f} effective draws in "
            f"{seconds:.2f} CPU seconds, {size / seconds:.0f} a second"
        )


if __name__ == "__main__":
    main()
