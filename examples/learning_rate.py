"""A lower learning rate needs more iterations and reaches a lower loss, up to a point."""

from sklearn.datasets import make_friedman1

from arrayboost import GradientBoostingRegressor

X, y = make_friedman1(3000, noise=1, random_state=0)
X_val, y_val = make_friedman1(3000, noise=1, random_state=1)

print("| Learning rate | Best iteration | Validation mean squared error |")
print("| ---: | ---: | ---: |")
for learning_rate in (1.0, 0.3, 0.1, 0.03, 0.01):
    model = GradientBoostingRegressor(
        learning_rate=learning_rate, n_estimators=10_000, max_depth=3, n_iter_no_change=50, tol=0
    ).fit(X, y, X_val=X_val, y_val=y_val)
    print(f"| {learning_rate} | {model.n_estimators_} | {model.validation_score_[-1]:.3f} |")
