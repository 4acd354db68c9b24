"""Compilation of CUDA source with NVRTC, which needs no GPU."""

import re

from arrayboost.backends.cuda.launcher import COMPILER_OPTIONS


def get_register_usage(source, architecture):
    """Compile `source`, and return {kernel name: (register count, bytes spilled)}."""
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"generated.cu", 0, [], [])
    options = [f"-arch=sm_{architecture}", *COMPILER_OPTIONS, "--ptxas-options=-v", "--no-cache"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == 0, log.decode()
    usage = {}
    for report in log.decode().split("entry function '")[1:]:
        spilled = sum(map(int, re.findall(r"(\d+) bytes spill stores", report)))
        usage[report.partition("'")[0]] = int(re.search(r"Used (\d+) reg", report)[1]), spilled
    return usage
