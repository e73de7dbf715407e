import numpy as np

from gridrought.learning.forest import ForestRows, ForestSettings


def test_the_one_feature_that_varies_is_found_among_thousands():
    y = np.repeat([0.0, 1.0], 20)
    x = np.zeros((len(y), 6000))
    x[:, 0] = y
    found = ForestRows(x, 0).predict(y, x, [ForestSettings(n_estimators=20)])
    np.testing.assert_allclose(found[0], y, atol=1e-4)
