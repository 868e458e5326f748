"""Find the columns that say something about a response, whatever the shape of their effect."""

import numpy as np
import pandas as pd

from keras_msrl import tsp

rng = np.random.default_rng(0)
table = pd.DataFrame(
    {
        "hour": rng.uniform(0, 24, 5000),
        "line": rng.choice(["north", "east", "west"], 5000),
        "humidity": rng.normal(size=5000),
    }
)
load = np.cos(table["hour"] * np.pi / 6) + (table["line"] == "east") + rng.normal(0, 0.3, 5000)

scores, pvalues = tsp.column_tests(table, load)
print(pd.DataFrame({"nats": scores, "p-value": pvalues}, index=table.columns))
print(f"All columns together: {tsp.mutual_information(table, load):.2f} nats")
