"""200 steps of the Santa Fe laser from its first 1,000, as in jobs/santa-fe.toml."""

import numpy as np
from shared import DATA, panels, save

from hpsvm import Forecaster, TuneCV

past, future = np.split(np.loadtxt(DATA / "santa-fe.csv", skiprows=1), [1000])
mean, spread = past.mean(), past.std()
search = TuneCV(Forecaster(horizon=50), scoring="mae", n_jobs=-1).fit((past - mean) / spread)
forecast = search.forecast(200) * spread + mean
errors = {n: np.mean((forecast - future)[:n] ** 2) / future[:n].var() for n in (100, 200)}
print(f"lag {search.best_estimator_.lag_}, {search.best_params_}")
print(f"normalised MSE: {errors[100]:.3f} over 100 steps, {errors[200]:.3f} over 200")

figure, (whole, ahead) = panels(2, 1, size=(9, 2.8))
whole.plot(past, "k", lw=0.6)
whole.set(title="The training series", ylabel="Intensity")
ahead.plot(range(1000, 1200), future, "k", lw=1, label="Measured")
ahead.plot(range(1000, 1200), forecast, "r", lw=1, label="Forecast")
ahead.set(title="A forecast that feeds on itself", xlabel="Time", ylabel="Intensity")
ahead.legend()
save(figure, __file__)
