"""A study's interval from its stored ranks, by the formulas of docs/ablations.md."""

import numpy as np
import pandas as pd
from scipy import stats


def interval_by_hand(experiment, variant, base, comparisons):
    def reciprocal_ranks(of):
        refits = [refit for search in of.searches for refit in experiment.tested_refits(search)]
        tables = {refit.seed: experiment.cases(refit) for refit in refits}
        ranks = pd.DataFrame({seed: table["rank"] for seed, table in tables.items()})
        return (ranks <= 20) / ranks, tables[refits[0].seed]

    (ours, cases), (theirs, _) = reciprocal_ranks(variant), reciprocal_ranks(base)
    gains, domain = ours - theirs, cases["domain"]
    by_seed, by_case = gains.groupby(domain).mean().mean(), gains.mean(axis=1).groupby(domain)
    share = (gains.mean(axis=1) - by_case.transform("mean")) / by_case.transform("size")
    by_session = share.groupby(cases["group"]).sum() / by_case.ngroups
    variances = np.array([by_seed.var() / len(by_seed), by_session.var() * len(by_session)])
    degrees = np.array([len(by_seed) - 1, len(by_session) - 1])
    reach = (stats.t.ppf(1 - 0.025 / comparisons, degrees) ** 2 @ variances) ** 0.5
    return [by_seed.mean() - reach, by_seed.mean() + reach]
