"""Seeded data sets."""

import numpy as np
import scipy.sparse as sp


def curved(rows=300, seed=0):
    """Two overlapping classes with a curved boundary. A default SVC gets 85% of 300 rows right."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    return X, X[:, 0] * X[:, 1] + 0.5 * X[:, 0] + 0.3 * rng.normal(size=rows) > 0


def separable(rows, seed=0):
    """Labels ±1 that a hyperplane separates with room to spare."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 5))
    y = np.where(X[:, 0] + X[:, 1] > 0, 1.0, -1.0)
    X[:, 0] += 0.5 * y + 3
    return X, y


def blobs(rows, classes, width=6, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) % classes
    return rng.normal(size=(classes, width))[y] * 3 / np.sqrt(width) + rng.normal(
        size=(rows, width)
    ), y


def noisy(rows, width, seed=0):
    """Many features, of which one tells a little. As many support vectors end free."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width))
    return X, X[:, 0] + rng.normal(size=rows) > 0


def islands(rows):
    """`curved`, in groups so far apart that an RBF kernel between them is negligible."""
    X, y = curved(rows)
    return X / 4 + 6 * np.eye(4)[np.arange(rows) % 4] * (np.arange(rows) % 3 - 1)[:, None], y


def wavy(rows=300, seed=0):
    """A smooth function with noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, 2 * np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.2 * rng.normal(size=rows)


def documents(rows, classes=2, vocabulary=20_000, seed=0):
    """Sparse rows of unit length, whose words follow Zipf's law and lean toward their class."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) % classes
    words = (vocabulary ** rng.random((rows, 120))).astype(int)
    words[:, :12] += 7 * y[:, None]
    entries = np.ones(words.size), (np.arange(rows).repeat(120), words.ravel() % vocabulary)
    X = sp.csr_matrix(entries, shape=(rows, vocabulary)).log1p()
    return sp.csr_matrix(X.multiply(1 / sp.linalg.norm(X, axis=1)[:, None])), y


def task(name, rows=300):
    """Data that suit the estimator of this name."""
    return wavy(rows) if name.endswith(("SVR", "SVRCV")) else curved(rows)


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)
