"""`ci/sweep_cuda.py` covers every tunable constant, and runs."""

import re

from arrayboost.backends.cuda import launch_config, launcher
from ci import sweep_cuda


def test_every_tunable_constant_has_alternatives():
    swept = {name for constants in sweep_cuda.ALTERNATIVES.values() for name in constants}
    fixed = {"WARP_SIZE", "THREADS_PER_BLOCK", "MAX_SHARED_BYTES", "MAX_CACHED_FEATURES"}
    assert swept | fixed == {
        name for name in vars(launch_config) if name.isupper() and name[0] != "_"
    }


def test_sweep_reports_best_value_of_each_selected_constant(device_log, capsys):
    size_options = "--shapes", "300x2", "--iterations", "1", "--repeats", "1"
    sweep_cuda.main([*size_options, "--constants", "MAX_GRAPH_CAPTURES", "MAX_CHUNKS"])
    reported_names = re.findall(r"(?m)^(\w+) = \d+ ", capsys.readouterr().out)
    assert reported_names == ["MAX_GRAPH_CAPTURES", "MAX_CHUNKS"]


def test_only_compiled_constants_regenerate_the_source():
    ((pair, source),) = sweep_cuda.generate_variants(
        {"HISTOGRAM_THREADS_PER_BLOCK": [64], "SEARCH_PARTS": [1]}
    ).items()
    with sweep_cuda.override_constant(*pair, source):
        assert launch_config.get_threads_per_block("build_histograms") == 64
        assert "(64,2) void build_histograms" in launcher.read_cuda_source()
    assert "(64,2)" not in launcher.read_cuda_source()
