"""The quick start chooses a GPU only if the CUDA kernels can run on it."""

import os
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest

import arrayboost

ROOT = Path(__file__).parents[2]
CUDA_BANNER = "| NVIDIA-SMI 550.54.15    Driver Version: 550.54.15    CUDA Version: {}     |"
UMD_BANNER = "| NVIDIA-SMI 610.43.02    KMD Version: 610.43.02    CUDA UMD Version: {}     |"


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("banner", "capabilities", "expected_extra", "expected_message"),
    [
        (CUDA_BANNER.format("12.4"), "7.5", "cuda12", ""),
        (CUDA_BANNER.format("13.0"), "12.0", "cuda13", ""),
        (UMD_BANNER.format("13.3"), "9.0", "cuda13", ""),
        (UMD_BANNER.format("14.0"), "10.0", "cuda13", ""),
        (CUDA_BANNER.format("12.4"), "6.1 8.6", "cuda12", ""),
        (CUDA_BANNER.format("13.0"), "6.1 7.0", "", "reports 6.1, 7.0. Using the CPU."),
        (CUDA_BANNER.format("11.8"), "8.0", "", "needs 12 or later. Using the CPU."),
        (None, "", "", ""),
    ],
)
def test_script_selects_the_extra(tmp_path, banner, capabilities, expected_extra, expected_message):
    mock = f'if [ $# = 0 ]; then echo "{banner}"; else printf "%s\\n" {capabilities}; fi'
    write_script(tmp_path / "bin" / "nvidia-smi", mock if banner else "exit 9")
    write_script(tmp_path / "ci" / "install", 'echo "extra=$1"')
    write_script(tmp_path / ".venv" / "bin" / "python", 'echo "$1"')
    script = shutil.copy(ROOT / "ci" / "quickstart", tmp_path / "ci")
    environment = os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    result = subprocess.run([script], env=environment, text=True, capture_output=True, check=True)
    assert result.stdout.split() == [f"extra={expected_extra}", "examples/quickstart.py"]
    assert expected_message in result.stderr if expected_message else not result.stderr


@pytest.mark.parametrize(
    ("capabilities", "expected_device"),
    [(["75", "90"], "cuda:0"), (["61", "120"], "cuda:1"), (["61", "70"], "cpu")],
)
def test_example_skips_gpus_older_than_sm_75(
    cupy, monkeypatch, capsys, capabilities, expected_device
):
    class MockDevice:
        def __init__(self, index):
            self.compute_capability = capabilities[index]

    monkeypatch.setattr(cupy.cuda, "Device", MockDevice)
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", lambda: len(capabilities))
    for estimator in (arrayboost.AdaBoostClassifier, arrayboost.GradientBoostingClassifier):
        monkeypatch.setattr(estimator, "fit", lambda self, X, y: self)
        monkeypatch.setattr(estimator, "score", lambda self, X, y: 1.0)
    assert runpy.run_path(ROOT / "examples" / "quickstart.py")["model"].device == expected_device
    output = capsys.readouterr().out
    assert ("GPU 0 is sm_61; the CUDA kernels need sm_75" in output) == ("61" in capabilities)
