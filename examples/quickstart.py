"""Trains on scikit-learn's handwritten digits."""

from margrave import SVC
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

X, X_new, y, y_new = train_test_split(*load_digits(return_X_y=True), random_state=0)
model = SVC(C=10).fit(X, y)
print(f"accuracy {model.score(X_new, y_new):.3f}, KKT violation {model.kkt_violation_.max():.1e}")
