"""The models behind `pickles/`. A stored file is never rewritten: a new format gets a new folder.

`python tests/stored_models.py` writes the present format's missing files.
"""

import pickle
from functools import partial
from pathlib import Path

import margrave
import scipy.sparse as sp
from margrave._persistence import FORMAT
from samples import blobs, scores

# The formats that a release has written. Each has a folder.
RELEASED_FORMATS = [1]
FOLDER = Path(__file__).parent / "pickles"
X, y = blobs(30, 3, width=3)
MODELS = {
    "SVC": (margrave.SVC(probability=True), X),
    "SVC-linear-sparse": (margrave.SVC(kernel="linear"), sp.csr_matrix(X)),
    "SVC-precomputed": (margrave.SVC(kernel="precomputed"), X @ X.T),
    "SVC-callable": (margrave.SVC(kernel=partial(margrave.kernel_matrix, gamma="scale"), C=100), X),
    "NuSVC-weighted": (margrave.NuSVC(class_weight={0: 2}), X),
    "NuSVC": (margrave.NuSVC(kernel="poly"), X),
    "SVR": (margrave.SVR(), X),
    "NuSVR": (margrave.NuSVR(kernel="linear"), X),
    "OneClassSVM": (margrave.OneClassSVM(), X),
    "SVCCV": (margrave.SVCCV(Cs=2, gammas=2), X),
    "SVRCV": (margrave.SVRCV(Cs=2, gammas=1, epsilons=1), X),
}


def outputs(model, rows):
    """All that the model computes on the rows, as lists."""
    results = [scores(model, rows), model.predict(rows)]
    return [
        part.tolist()
        for part in results
        + ([model.predict_proba(rows)] if hasattr(model, "predict_proba") else [])
    ]


if __name__ == "__main__":
    for name, (model, rows) in MODELS.items():
        path = FOLDER / f"format-{FORMAT}" / f"{name}.pkl"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                pickle.dumps((model.fit(rows, y), rows, outputs(model, rows)), protocol=4)
            )
