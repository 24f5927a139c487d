"""A methods paragraph to adapt for a paper, and what is needed to repeat the fits."""

import platform
from importlib.metadata import version
from typing import NamedTuple

from popdyn.data.description import counted
from popdyn.estimators.sts.second_stage import summarised_cells
from popdyn.reporting.naming import by_data, listed
from popdyn.reporting.page import data_notes, model_text
from popdyn.reporting.page.data_notes import name_of
from popdyn.reporting.page.evidence import Evidence
from popdyn.reporting.sampling import SEED
from popdyn.results.fit import Fit
from popdyn.version import __version__

_LIBRARIES = ("numpy", "scipy", "pandas", "sympy", "numba", "matplotlib")


class Reference(NamedTuple):
    text: str
    doi: str


_NLME = Reference(
    "Almquist J, Bendrioua L, Adiels CB, Goksör M, Hohmann S, Jirstrand M (2015). A nonlinear "
    "mixed effects approach for modeling the cell-to-cell variability of Mig1 dynamics in yeast. "
    "PLoS ONE 10:e0124050.",
    "10.1371/journal.pone.0124050",
)
_GRADIENT = Reference(
    "Almquist J, Leander J, Jirstrand M (2015). Using sensitivity equations for computing "
    "gradients of the FOCE and FOCEI approximations to the population likelihood. J Pharmacokinet "
    "Pharmacodyn 42:191–209.",
    "10.1007/s10928-015-9409-1",
)
_MBI = Reference(
    "Kim DW, Hong H, Kim JK (2022). Systematic inference identifies a major source of "
    "heterogeneity in cell signaling dynamics: the rate-limiting step number. Sci Adv 8:eabl4598.",
    "10.1126/sciadv.abl4598",
)
_NUTS = Reference(
    "Hoffman MD, Gelman A (2014). The No-U-Turn sampler: adaptively setting path lengths in "
    "Hamiltonian Monte Carlo. J Mach Learn Res 15:1593–1623.",
    "10.48550/arXiv.1111.4246",
)
_RHAT = Reference(
    "Vehtari A, Gelman A, Simpson D, Carpenter B, Bürkner P-C (2021). Rank-normalization, "
    "folding, and localization: an improved R-hat for assessing convergence of MCMC. Bayesian "
    "Anal 16:667–718.",
    "10.1214/20-BA1221",
)
_CWRES = Reference(
    "Hooker AC, Staatz CE, Karlsson MO (2007). Conditional weighted residuals (CWRES): a model "
    "diagnostic for the FOCE method. Pharm Res 24:2187–2197.",
    "10.1007/s11095-007-9361-x",
)


class References:
    """Numbered in the order in which they are first cited."""

    def __init__(self) -> None:
        self.cited: list[Reference] = []

    def __call__(self, reference: Reference) -> str:
        if reference not in self.cited:
            self.cited.append(reference)
        return f"[{self.cited.index(reference) + 1}]"


def paragraphs(evidence: dict[str, Evidence], cite: References) -> list[str]:
    """One for each set of data, and one on the checks."""
    found = []
    for group in by_data({label: each.fit for label, each in evidence.items()}):
        first = next(iter(group.values()))
        columns = listed([f"“{first.data.label(x.column)}”" for x in first.model.observations])
        sentences = [
            f"Time courses of {columns} in {counted(len(first.data.ids), 'cell')} "
            f"({counted(first.n_observations, 'observation')}) were analysed with popdyn "
            f"{__version__}.",
            *data_notes.preparation(first.data),
        ]
        for fit in group.values():
            if (model := _model(fit, cite)) not in sentences:
                sentences.append(model)
            sentences.append(_ESTIMATION[fit.method](fit, cite))
            sentences += ["This fit did not converge."] * (not fit.converged)
        found.append(" ".join(sentences))
    return [*found, *filter(None, [_checks(list(evidence.values()), cite)])]


def provenance(fits: dict[str, Fit], in_python: bool = True) -> list[tuple[str, str]]:
    rows = []
    for label, fit in fits.items():
        settings = ", ".join(f"{name}={value!r}" for name, value in fit.settings.items())
        plain = [f"{k.replace('_', ' ')} {x}" for k, x in fit.settings.items() if x is not None]
        rows.append(
            (label, f"{fit.method}({settings})" if in_python else ", ".join([fit.method, *plain]))
        )
        if priors := fit.record.get("priors"):
            rows.append((f"priors of {label}", "; ".join(f"{k}: {x}" for k, x in priors.items())))
    for digest, data in {fit.data.digest: fit.data for fit in fits.values()}.items():
        whose = ", ".join(label for label, fit in fits.items() if fit.data.digest == digest)
        rows.append((f"data of {whose}", f"{name_of(data)}; SHA-256 of the content {digest}"))
    libraries = [f"{name} {version(name)}" for name in _LIBRARIES]
    python = f"Python {platform.python_version()}"
    return [
        *rows,
        ("seed of this report", str(SEED)),
        ("written with", ", ".join([f"popdyn {__version__}", python, *libraries])),
    ]


def _model(fit: Fit, cite: References) -> str:
    model = fit.model
    kind = "ordinary differential equations" if model.states else "a closed-form curve"
    if model.molecules:
        delayed = any(species.delay is not None for species in model.molecules)
        kind = f"a {'delayed ' * delayed}birth-death process {cite(_MBI)}"
    opening = f"Each cell was described by {kind} ({model_text.name_and_options(model)})."
    return " ".join([opening, *model_text.parameters(fit), *model_text.noise(fit)])


def _foce(fit: Fit, cite: References) -> str:
    starts = fit.settings.get("starts", 1)
    errors = "the inverse Hessian of the log-likelihood"
    if fit.settings.get("errors") == "sandwich":
        errors = "the sandwich estimator"
    how = "Parameters were estimated by maximum likelihood"
    if fit.model.varying:
        how = (
            f"All cells were fitted at once as a nonlinear mixed-effects model {cite(_NLME)}, by "
            "first-order conditional estimation with interaction (FOCE) and exact gradients "
            f"{cite(_GRADIENT)}"
        )
    several = f", keeping the best of {starts} starts (seed {fit.settings.get('seed')})"
    return (
        f"{how}{several * (starts > 1)}." + f" Standard errors are from {errors}." * fit.converged
    )


def _sts(fit: Fit, cite: References) -> str:
    text = (
        f"In the standard two-stage method (STS) {cite(_NLME)}, each cell was fitted alone by "
        "maximum likelihood, and the estimates were summarised by their mean and covariance on "
        "the transformed scale"
    )
    if fold := fit.settings.get("outlier_fold"):
        text += f", leaving out cells with an estimate over {fold:g}-fold from the median"
    used = int(summarised_cells(fit).sum())
    return f"{text} ({used:,} of {counted(len(fit.data.ids), 'cell')} entered)."


def _mbi(fit: Fit, cite: References) -> str:
    chains, draws = next(iter((fit.draws or {}).values())).shape[:2]
    likelihood = ", treating time points as independent," * (
        fit.settings.get("likelihood") == "independent"
    )
    seed = fit.settings.get("seed")
    priors = [f"{p.prior} for {p.name}" for p in fit.model.parameters if p.prior]
    chosen = f"{listed(priors)}, and otherwise " if priors else ""
    return (
        f"In moment-based Bayesian inference (MBI) {cite(_MBI)}, the posterior was "
        f"sampled{likelihood} with the No-U-Turn sampler {cite(_NUTS)} in "
        f"{counted(chains, 'chain')} of {counted(draws, 'draw')} (seed {seed}). "
        f"Priors were {chosen}the package's weak defaults. The largest R-hat was "
        f"{fit.estimates['rhat'].max():.3f} and the smallest bulk effective sample size "
        f"{fit.estimates['ess'].min():,.0f} {cite(_RHAT)}. Estimates are posterior medians with "
        "central 95% intervals."
    )


_ESTIMATION = {"FOCE": _foce, "STS": _sts, "MBI": _mbi}


def _checks(evidence: list[Evidence], cite: References) -> str:
    checks = []
    if methods := {each.fit.method for each in evidence if each.predictions is not None}:
        alone = methods == {"STS"}
        checks.append("residuals" if alone else f"conditional weighted residuals {cite(_CWRES)}")
    if sizes := {each.simulations for each in evidence if each.predictive_check is not None}:
        number = " or ".join(map(str, sorted(sizes)))
        checks.append(f"a visual predictive check of {number} simulated experiments")
    sampled = list(dict.fromkeys(each.sampled for each in evidence if each.sampled))
    subset = f", on a random {listed(sampled)}" if sampled else ""
    sentences = [f"Goodness of fit was assessed by {listed(checks)}{subset}."] * bool(checks)
    if levels := [x for each in evidence for found in each.responses.values() for x in found]:
        counts = " or ".join(f"{n:,}" for n in sorted({len(x.cells) for x in levels}))
        each_level = " of each level" * any(x.level for x in levels)
        sentences.append(
            f"Response statistics {cite(_NLME)} are from {counts} cells{each_level}, simulated "
            "from the fitted population without noise."
        )
    return " ".join(sentences)
