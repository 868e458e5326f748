"""Fit on a raw table, export it, and serve raw columns with onnxruntime alone."""

import json

import numpy as np
import onnxruntime
import pandas as pd
from sklearn.datasets import load_diabetes

from keras_msrl import MSRLRegressor

table, progression = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
table["sex"] = table["sex"].map({1: "first", 2: "second"})  # The source does not say which.
table = table.rename(columns={"bp": "blood pressure"})

estimator = MSRLRegressor(random_state=0).fit(table, progression)
estimator.export("diabetes.onnx", format="onnx", quantiles=[0.1, 0.9])
estimator.export("diabetes", format="tf_saved_model", quantiles=[0.1, 0.9])

# From here on, nothing needs keras_msrl or TensorFlow.
session = onnxruntime.InferenceSession("diabetes.onnx")
metadata = json.loads(session.get_modelmeta().custom_metadata_map["keras_msrl"])
rows = table.head(3).assign(bmi=[32.1, np.nan, 30.5])
feed = {
    each["input"]: rows[each["column"]].to_numpy(object if each["kind"] == "category" else float)
    for each in metadata["columns"]
}
mean, interval = session.run(["prediction", "quantiles"], feed)
print(pd.DataFrame(interval, columns=metadata["quantile_levels"]).assign(mean=mean).round(1))
