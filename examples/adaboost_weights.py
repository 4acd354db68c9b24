"""Recompute AdaBoost's sample weights after each iteration from the fitted stumps."""

import numpy as np

from arrayboost import AdaBoostClassifier

X = np.arange(10.0)[:, None]
y = np.array([1, 1, 1, -1, -1, -1, 1, 1, 1, -1])
model = AdaBoostClassifier(n_estimators=3).fit(X, y)

print(f"Alpha = 0.5 multiplies sample weights by {np.exp(0.5):.3f} and {np.exp(-0.5):.3f}.\n")
print("| Iteration | Misclassified rows | Error | Alpha | exp(alpha) | exp(-alpha) | New weights |")
print("| ---: | --- | ---: | ---: | ---: | ---: | --- |")
weights = np.full(10, 0.1)
iterations = zip(model.estimators_, model.estimator_weights_, strict=True)
for iteration, (stump, alpha) in enumerate(iterations, 1):
    predictions = stump.predict(X)
    misclassified, error = np.flatnonzero(predictions != y), weights[predictions != y].sum()
    weights *= np.exp(-alpha * y * predictions)
    weights /= weights.sum()
    cells = " | ".join(f"{x:.3f}" for x in (error, alpha, np.exp(alpha), np.exp(-alpha)))
    new_weights = " ".join(f"{weight:.2f}" for weight in weights)
    print(f"| {iteration} | {', '.join(map(str, misclassified))} | {cells} | {new_weights} |")
print(f"\nThe ensemble's training accuracy is {model.score(X, y):.0%}.")
