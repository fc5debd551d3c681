"""The same two moons under both losses, with each support vector's role. Writes margins.png."""

import matplotlib.pyplot as plt
from margrave import SVC, diagnose, plot
from sklearn.datasets import make_moons

X, y = make_moons(160, noise=0.25, random_state=1)

figure, axes = plt.subplots(1, 2, figsize=(9, 4.2), sharey=True, layout="constrained")
for ax, loss in zip(axes, ["hinge", "squared_hinge"], strict=True):
    model = SVC(C=10, loss=loss).fit(X, y)
    print(diagnose(model, X, y))
    plot.decision_regions(model, X, y, ax=ax).set_title(f'SVC(C=10, loss="{loss}")')
figure.savefig("margins.png", dpi=100)
