"""Plain and accelerated projected gradient against SMO, for both losses. Writes convergence.png."""

import time
import warnings

import matplotlib.pyplot as plt
from margrave import kernel_matrix, plot, solve_dual
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

METHODS = {
    "plain projected gradient": {"solver": "projected_gradient", "accelerate": False},
    "accelerated projected gradient": {"solver": "projected_gradient"},
    "SMO": {"solver": "smo"},
}

X, digit = load_digits(return_X_y=True)
K, y = kernel_matrix(X[:1000], gamma="scale"), 2.0 * (digit[:1000] % 2) - 1
warnings.simplefilter("ignore", ConvergenceWarning)

figure, axes = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for ax, loss in zip(axes, ["hinge", "squared_hinge"], strict=True):
    results = {}
    for name, options in METHODS.items():
        start = time.perf_counter()
        result = solve_dual(
            K, y, loss=loss, block_size=len(y), max_iter=20_000, history=True, **options
        )
        milliseconds = 1e3 * (time.perf_counter() - start)
        cost = f"{result.n_iter:6} steps {milliseconds:7.1f} ms"
        print(f"{loss:14} {name:31} {cost}  violation {result.violation:.1e}")
        results[name] = result
    plot.convergence(results, ax=ax).set_title(loss)
figure.savefig("convergence.png", dpi=100)
