"""Train both algorithms on scikit-learn's handwritten digits, on a GPU if there is one."""

import time

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from arrayboost import AdaBoostClassifier, GradientBoostingClassifier

MIN_COMPUTE_CAPABILITY = 75


def select_device():
    """Return the first GPU that can run the CUDA kernels, or else "cpu"."""
    try:
        import cupy

        gpu_count = cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError):
        return "cpu"
    for index in range(gpu_count):
        capability = int(cupy.cuda.Device(index).compute_capability)
        if capability >= MIN_COMPUTE_CAPABILITY:
            return f"cuda:{index}"
        print(f"GPU {index} is sm_{capability}; the CUDA kernels need sm_75 (Turing) or later.")
    return "cpu"


device = select_device()
X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
print(f"{len(X)} images of digits, on {device}. The first run also compiles the kernels.")

for model in (
    GradientBoostingClassifier(device=device),
    AdaBoostClassifier(n_estimators=200, max_depth=5, device=device),
):
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    print(f"{type(model).__name__:27} accuracy {model.score(X_test, y_test):.3f}, {seconds:.2f} s")
