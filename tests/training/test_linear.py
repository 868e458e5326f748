import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from keras_msrl.data.batch import Batch
from keras_msrl.data.learn_response import learn_response
from keras_msrl.prediction import formulas
from keras_msrl.training.linear import fit_linear


@pytest.mark.parametrize("width", [6, 150])
@pytest.mark.parametrize("classes", [0, 3])
def test_each_members_model_is_scikit_learns_on_its_own_rows(classes, width):
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=(90, width)) + rng.normal(size=(90, 1)), rng.uniform(1, 3, 90)
    y = x[:, :6].sum(axis=1) + 2 * rng.normal(size=90)
    y = np.digitize(y, [-2, 2]) if classes else y
    response, is_left_out = learn_response(y), np.arange(3)[:, None] == np.arange(90) % 3
    batch = Batch({}, None, response.encode(y), weight)
    models = fit_linear(response, x, batch, is_left_out)
    assert 0.1 < models.explained < 1
    for own, weights in zip(~is_left_out, models.weights, strict=True):
        scores, penalty = formulas.affine(np, weights, x.T).T, models.penalty * weight[own].sum()
        if classes:
            found = formulas.softmax(np, scores + np.log(response.classes[0].shares))
            model = LogisticRegression(alpha=penalty, tol=1e-8, max_iter=1000)
            wanted = model.fit(x[own], y[own], weight[own]).predict_proba(x)
        else:
            found, values = scores[:, 0], batch.response.continuous.value[:, 0]
            wanted = Ridge(penalty).fit(x[own], values[own], weight[own]).predict(x)
        np.testing.assert_allclose(found, wanted, atol=0.01)
