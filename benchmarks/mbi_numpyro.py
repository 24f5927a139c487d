"""MBI against NumPyro on one posterior: the worst parameter's effective samples per CPU second.

Both sides count warm-up and leave out compilation. NumPyro starts at the true values, runs in
double precision with a dense metric for the population, and gets its mean from a quadrature, which
is many times faster in JAX than differentiating the incomplete gamma function. popdyn's time also
holds its search for a start, its convergence checks and its tables.
"""

import os
import time
from importlib.util import find_spec
from typing import Any

import numpy as np
from arviz_stats.base import array_stats
from scipy import stats

import popdyn
from benchmarks.rows import Row, as_table, cpu_seconds
from popdyn.models import delayed_birth_death
from popdyn.runtime.threads import single_threaded

TIMES = np.arange(101.0)
TRUTH = {"lambda_b": 11.1, "lambda_d": 0.05, "t_r": 2.0, "n": 4.0, "scale": 0.37, "sd": 1.85}
VARYING = "lambda_b", "lambda_d", "t_r"
PRIOR_SD = 2.0


def deviance(values: Any, floor: float, lambda_b, lambda_d, t_r, n, scale, sd) -> Any:
    """The default likelihood of times by traces. Three parameters may have an entry a trace."""
    import jax
    import jax.numpy as jnp

    nodes, weights = np.polynomial.legendre.leggauss(3)
    s = (TIMES[:-1, None] + (nodes + 1) / 2)[..., None]
    log_density = (n - 1) * np.log(s) - s / t_r - n * jnp.log(t_r) - jax.lax.lgamma(n)
    density = jnp.exp(log_density) * weights[:, None] / 2
    surviving = density * jnp.exp(lambda_d * (nodes[:, None] - 1) / 2)
    a = jnp.exp(-lambda_d)

    def step(carry, now):
        (ended, alive, before, d, P), (y, more_ended, more_alive) = carry, now
        ended, alive = ended + more_ended, a * alive + more_alive
        mu = lambda_b / lambda_d * (ended - alive)
        d, P = a * d, a**2 * P + scale * (mu - a**2 * before)
        v, error = jnp.sqrt((P + sd**2) ** 2 + floor**4), y - mu - d
        return (ended, alive, mu, d + P / v * error, P * (1 - P / v)), (error, v)

    zero = jnp.zeros_like(a)
    start = zero, zero, zero, jnp.zeros(values.shape[1]), zero
    error, v = jax.lax.scan(step, start, (values[1:], density.sum(1), surviving.sum(1)))[1]
    first = jnp.sqrt(sd**4 + floor**4)
    return jnp.sum(error**2 / v + jnp.log(v)) + jnp.sum(values[0] ** 2 / first + jnp.log(first))


def numpyro_model(values: Any, floor: float, varying: bool) -> None:
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    logs = numpyro.sample("logs", dist.Normal(np.log(list(TRUTH.values())), PRIOR_SD))
    cells = logs[None, :3]
    if varying:
        spread = numpyro.sample("spread", dist.LogNormal(np.full(3, np.log(0.3)), 1.0))
        factor = spread[:, None] * numpyro.sample("correlation", dist.LKJCholesky(3, 2.0))
        normal = dist.MultivariateNormal(logs[:3], scale_tril=factor)
        cells = numpyro.sample("cells", normal.expand([values.shape[1]]))
    numpyro.factor("data", -0.5 * deviance(values, floor, *jnp.exp(cells.T), *jnp.exp(logs[3:])))


def numpyro_run(data: Any, varying: bool, warmup: int, draws: int) -> tuple[float, dict]:
    """The CPU seconds of one chain, and its draws under popdyn's names."""
    import jax
    from numpyro.infer import NUTS, init_to_value

    values = data.pivot(index="time", columns="id", values="value")
    floor = max(np.diff(np.unique(values)).min(), 0.001 * np.abs(values.to_numpy()).max())
    start = {"logs": np.log(list(TRUTH.values()))}
    if varying:
        true = data.groupby("id")[[f"true_{name}" for name in VARYING]].first().loc[values.columns]
        start |= {"cells": np.log(true.to_numpy()), "spread": np.full(3, 0.2)}
        start["correlation"] = np.eye(3)
    dense = [tuple(name for name in start if name != "cells")]
    kernel = NUTS(numpyro_model, dense_mass=dense, init_strategy=init_to_value(values=start))
    arguments = values.to_numpy(), floor, varying
    state = kernel.init(jax.random.PRNGKey(0), warmup, None, arguments, {})

    def advance(state, _):
        state = kernel.sample(state, arguments, {})
        return state, state.z

    chain = jax.jit(lambda state: jax.lax.scan(advance, state, length=warmup + draws)[1])
    compiled = chain.lower(state).compile()
    began = time.process_time()
    free = jax.block_until_ready(compiled(state))
    seconds = time.process_time() - began
    drawn = jax.vmap(kernel.postprocess_fn(arguments, {}))({k: x[warmup:] for k, x in free.items()})
    found = dict(zip(TRUTH, np.exp(drawn["logs"]).T, strict=True))
    if varying:
        correlation = np.einsum("dik,djk->dij", drawn["correlation"], drawn["correlation"])
        for a, name in enumerate(VARYING):
            found[f"var({name})"] = np.asarray(drawn["spread"])[:, a] ** 2
            found |= {f"corr({VARYING[b]},{name})": correlation[:, a, b] for b in range(a)}
    return seconds, found


def against_numpyro(case: str, traces: int, varying: bool, warmup: int, draws: int) -> Row:
    model = delayed_birth_death(VARYING if varying else ()).with_values(**TRUTH)
    model = model.with_priors(**{k: stats.lognorm(PRIOR_SD, scale=v) for k, v in TRUTH.items()})
    data = popdyn.simulate(model, TIMES, traces, seed=1)
    row = {"case": f"MBI, {case}", "against": "NumPyro", "floor": 10, "goal": 30}
    if find_spec("numpyro") is None:
        return Row(**row, ratio=None, theirs="not installed")
    popdyn.MBI(chains=2, max_draws=10).fit(model, data[data["id"].isin(["1", "2"])])
    began = time.process_time()
    fit = popdyn.MBI().fit(model, data)
    our_seconds = time.process_time() - began
    seconds, theirs = numpyro_run(data, varying, warmup, draws)

    ours = fit.estimates.loc[list(theirs)]
    our_ess = ours["ess"].min()
    their_ess = min(array_stats.ess(x[None], method="bulk") for x in theirs.values())
    apart = np.abs([np.median(x) for x in theirs.values()] - ours["estimate"]) / ours["se"]
    return Row(
        **row,
        ratio=our_ess / our_seconds / (their_ess / seconds),
        ours=f"ESS {our_ess:.0f} in {our_seconds:.2f} s",
        theirs=f"ESS {their_ess:.0f} in {seconds:.1f} s; medians within {apart.max():.2f} SD",
    )


def repeated_traces() -> Row:
    model = delayed_birth_death(()).with_values(**TRUTH)
    seconds = []
    for traces in (1000, 10):
        data = popdyn.read_data(popdyn.simulate(model, TIMES, traces, seed=1))
        seconds.append(cpu_seconds(lambda data=data: popdyn.MBI().fit(model, data), repeats=3))
    return Row(
        case="MBI, a whole fit of 1,000 repeated traces",
        against="10 traces",
        ratio=seconds[0] / seconds[1],
        cost=True,
        ours=f"{seconds[0]:.2f} s",
        theirs=f"{seconds[1]:.2f} s",
    )


def measure() -> list[Row]:
    # Before JAX is imported: double precision, and no idle threads to add to its CPU time.
    os.environ["JAX_ENABLE_X64"] = "1"
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    with single_threaded():
        return [
            against_numpyro("one cell", 40, False, warmup=500, draws=1000),
            against_numpyro("100 cells", 100, True, warmup=200, draws=400),
            repeated_traces(),
        ]


if __name__ == "__main__":
    print(as_table(measure()))
