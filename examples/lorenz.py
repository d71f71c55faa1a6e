"""A simulated Lorenz system: one machine per coordinate, against one on the flattened series."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.spatial import KDTree
from shared import panels, save, standardised

from hpsvm import Forecaster, TuneCV

STEP, PAST, AHEAD = 0.02, 600, 1000


def lorenz(time, state):
    x, y, z = state
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


times = 5 + STEP * np.arange(20_000)
states = solve_ivp(lorenz, (0, times[-1]), [2, 1, 20], "DOP853", times, rtol=1e-10, atol=1e-10).y.T
past, states = standardised(states[:PAST], states)
keys = {"search": "auto", "cv": "time:2", "scoring": "mae", "n_jobs": -1}
committee = TuneCV(Forecaster(horizon=25), {"lag": [1, 2, 4]}, **keys).fit(past)
flattened = TuneCV(Forecaster(horizon=75), {"lag": [3, 6, 12]}, **keys).fit(past.ravel())
forecasters = {
    "committee": lambda history: committee.forecast(AHEAD, history),
    "flattened": lambda history: flattened.forecast(3 * AHEAD, history.ravel()).reshape(-1, 3),
}

attractor, tracked, strayed = KDTree(states), {}, {}
figure, axes = panels(2, 2, size=(5, 3), width_ratios=(2, 1))
for (series, phases), (name, forecast) in zip(axes, forecasters.items(), strict=True):
    starts = range(PAST, PAST + 2000, 100)
    runs = np.array([forecast(states[:start]) for start in starts])
    gaps = np.linalg.norm(runs - [states[start : start + AHEAD] for start in starts], axis=2)
    tracked[name] = np.median(np.cumprod(gaps < 0.5, axis=1).sum(axis=1))
    strayed[name] = attractor.query(runs[0])[0].max()
    print(f"{name}: tracks {tracked[name]:.0f} steps (median), strays by {strayed[name]:.2f}")
    series.plot(states[PAST : PAST + AHEAD, 0], "k", lw=1, label="Simulated")
    series.plot(runs[0, :, 0], "r", lw=1, label="Forecast")
    series.set(title=f"The {name} model", xlabel="Steps ahead", ylabel="x, standardised")
    phases.plot(*states[:5000, ::2].T, "0.8", *runs[0, :, ::2].T, "r", lw=0.6)
    phases.set(xlabel="x", ylabel="z")
figure.legend(*series.get_legend_handles_labels(), loc="outside lower center", ncols=2)
save(figure, __file__)
