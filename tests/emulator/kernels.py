"""`cupy.RawModule` on the CPU: g++ compiles the source, with every pointer bounds-checked.

CuPy does not check the types of a kernel's arguments. Here a mismatch is an error.
"""

import ctypes
import hashlib
import re
import subprocess
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from arrayboost.backends.cuda import launcher
from arrayboost.backends.cuda.kernel_source import EXCERPT_HEADER, extract_kernel_source
from tests.emulator.arrays import allocations, get_base_array, ndarray
from tests.emulator.runtime import Device, assert_not_capturing, get_current_stream, record_event

BUILD_DIRECTORY = Path(__file__).parents[2] / "build" / "emulator"
GENERATED_SOURCE = launcher.read_cuda_source()
TRAFFIC_OPTIMIZATION_FLAG = "-O1"
DEFAULT_SHARED_BYTES, MAX_SHARED_BYTES = 48 << 10, 64 << 10
DTYPES = {
    "unsigned long long": np.int64,
    "long long": np.int64,
    "unsigned int": np.uint32,
    "unsigned char": np.uint8,
    "int": np.int32,
    "short": np.int16,
    "bool": np.bool,
    "double": np.float64,
}
# hazards.h replaces the sanitizer's runtime library.
SANITIZER_FLAGS = (
    "-fsanitize=signed-integer-overflow,integer-divide-by-zero,shift-exponent,float-cast-overflow",
    *("-nodefaultlibs", "-lstdc++", "-lm", "-lc"),
)
C_TYPE_PATTERN = f"({'|'.join(DTYPES)})"


class Traffic(NamedTuple):
    """One launch's memory traffic, as `traffic.h` defines it."""

    kernel: str
    bytes_read: int
    bytes_written: int
    shared_requests: int
    bank_conflicts: int


class RawModule:
    traffic: list[Traffic] | None = None
    """If this is a list when a module is created, each launch appends its traffic. This is slow."""
    check_hazards = False
    """If this is true when a module is created, `hazards.h` checks each launch. This is slow."""

    def __init__(self, code, options=()):
        self.code, self.traffic = code, self.traffic
        # One g++ build of the whole source serves all its excerpts, which NVRTC tests check. A
        # kernel that a test has modified is built alone.
        source = GENERATED_SOURCE if _is_unmodified_excerpt(code) else code
        self.signatures, self.structs, self.library = _load_source(
            source, tuple(options), self.traffic is not None, self.check_hazards
        )

    def get_function(self, name):
        assert_not_capturing("loading a kernel")
        assert f" {name}(" in self.code
        return RawKernel(self, name)


@cache
def _is_unmodified_excerpt(code):
    if not code.startswith(EXCERPT_HEADER):
        return False
    (name,) = re.findall(r"__global__ \S+ void (\w+)", code)
    return code == extract_kernel_source(GENERATED_SOURCE, name)


@cache
def _load_source(code, options, count_traffic, check_hazards):
    """Return each kernel's parameter types, each struct's dtype, and the compiled library."""
    matches = re.findall(r"__global__ \S+ void (\w+)\((.*)\)", code)
    signatures = {
        name: [p.rsplit(" ", 1)[0] for p in parameters.split(", ")] for name, parameters in matches
    }
    structs = {
        name: np.dtype(
            [(f, DTYPES[c_type]) for c_type, f in re.findall(rf"{C_TYPE_PATTERN} (\w+);", body)]
        )
        for name, body in re.findall(r"struct (\w+) \{(.*?)\}", code, re.DOTALL)
    }
    entries = "".join(_format_entry_point(*kernel) for kernel in signatures.items())
    code = _add_bounds_checks(code, structs)
    flags = [f"-ffp-contract={'off' if '--fmad=false' in options else 'fast'}"]
    flags.append(TRAFFIC_OPTIMIZATION_FLAG if count_traffic else "-O1")
    if count_traffic:
        code, flags = _instrument_accesses("traffic.h", code), [*flags, "-DINSTRUMENTED"]
    elif check_hazards:
        code = _instrument_accesses("hazards.h", code)
        flags += ["-DINSTRUMENTED", *SANITIZER_FLAGS]
    # PyDLL holds the GIL, which serializes launches from several threads.
    library = ctypes.PyDLL(_compile_library(_read_header("cuda.h") + code + entries, flags))
    library.launch.restype = ctypes.c_char_p
    return signatures, structs, library


class RawKernel:
    max_dynamic_shared_size_bytes = DEFAULT_SHARED_BYTES

    def __init__(self, module, name):
        self.module, self.name, self.device = module, name, Device()

    def __call__(self, grid, block, arguments, shared_mem=0):
        (n_blocks,), (n_threads,) = grid, block
        assert 0 < n_blocks < 2**31
        assert shared_mem <= self.max_dynamic_shared_size_bytes <= MAX_SHARED_BYTES
        assert Device() == self.device
        c_types = self.module.signatures[self.name]
        values = [self._convert_argument(*pair) for pair in zip(arguments, c_types, strict=True)]
        argument_table = np.array(
            [(0, 0) if a is None else (a.ctypes.data, a.nbytes) for a in values], np.int64
        )
        run = partial(self._run_kernel, n_blocks, n_threads, shared_mem, argument_table)
        if not (stream := get_current_stream()).is_capturing():
            for argument in arguments:
                if isinstance(argument, ndarray):
                    stream.record_access(argument.host)
            run("launch")
            return
        # A graph keeps the values of scalars, but only the addresses of arrays.
        scalars = [a for a, c_type in zip(values, c_types, strict=True) if not c_type.endswith("*")]
        buffers = [get_base_array(a.host) for a in arguments if isinstance(a, ndarray)]
        buffer_sizes = {buffer.ctypes.data: buffer.nbytes for buffer in buffers}
        stream.add_node(partial(self._replay_kernel, run, buffer_sizes, scalars))

    def _replay_kernel(self, run, buffer_sizes, scalars):
        for address, n_bytes in buffer_sizes.items():
            if address not in allocations or allocations[address].nbytes < n_bytes:
                raise RuntimeError(f"{self.name}: a graph uses memory that was freed")
        run("replayed")

    def _run_kernel(self, n_blocks, n_threads, shared_bytes, argument_table, event_type):
        record_event(event_type, self.name)
        library = self.module.library
        entry, address = library[f"entry_{self.name}"], ctypes.c_void_p(argument_table.ctypes.data)
        if error := library.launch(entry, n_blocks, n_threads, shared_bytes, address):
            raise RuntimeError(f"{self.name}: {error.decode()}")
        if self.module.traffic is not None:
            library.pop_traffic(counts := (ctypes.c_int64 * 4)())
            self.module.traffic.append(Traffic(self.name, *counts))

    def _convert_argument(self, argument, c_type):
        structs = self.module.structs
        if c_type.endswith("*"):
            if type(argument) is int and argument == 0:
                return None
            assert isinstance(argument, ndarray), (self.name, c_type)
            assert argument.device == self.device, (self.name, c_type)
            assert argument.host.flags.c_contiguous, (self.name, c_type)
            # A struct that is passed by pointer is an array with one int64 per field.
            assert c_type[:-1] in DTYPES or argument.shape[-1] == len(structs[c_type[:-1]])
            values, expected = argument.host, DTYPES.get(c_type[:-1], np.int64)
        else:
            values, expected = np.array(argument), DTYPES.get(c_type) or structs[c_type]
            assert values.size == 1, (self.name, c_type)
        assert values.dtype == expected, (self.name, c_type, values.dtype)
        return values


def _add_bounds_checks(code, structs):
    # A kernel has either one dynamic shared array or up to four static ones.
    dynamic = rf"extern +__shared__ {C_TYPE_PATTERN} (\w+)\[\];"
    static = rf"__shared__ {C_TYPE_PATTERN} (\w+(\d))\[(\d+)\];"
    code = re.sub(dynamic, r"Checked<\1> \2(shared_memory, shared_bytes);", code)
    address = r"shared_memory + \3 % 4 * SHARED_BYTES / 4"
    code = re.sub(static, rf"Checked<\1> \2({address}, \4 * sizeof(\1));", code)
    return re.sub(rf"({'|'.join([*DTYPES, *structs])})\* (\w+)", r"Checked<\1> \2", code)


def _read_header(name):
    return Path(__file__).with_name(name).read_text()


def _instrument_accesses(header, code):
    patterns = {
        "ATOMIC": r"(&[\w.]+)\[",
        "UPDATE": r"(&_tmp_\d+ = [\w.]+)\[",
        "WRITE": r"(?m)^( *[\w.]+)\[",
        "READ": r"(\w)\[",
    }
    for access, pattern in patterns.items():
        code = re.sub(pattern, rf"\1.traced(__COUNTER__, {access})[", code)
    return _read_header(header) + code


def _format_entry_point(name, c_types):
    arguments = [
        f"{{a[{k}].data, a[{k}].bytes}}" if c_type.endswith("*") else f"*({c_type}*)a[{k}].data"
        for k, c_type in enumerate(c_types)
    ]
    return f'extern "C" void entry_{name}(Argument* a) {{ {name}({", ".join(arguments)}); }}\n'


def _compile_library(code, flags):
    digest = hashlib.sha256(" ".join([code, *flags]).encode()).hexdigest()
    library = BUILD_DIRECTORY / f"{digest[:16]}.so"
    if not library.exists():
        BUILD_DIRECTORY.mkdir(parents=True, exist_ok=True)
        options = ["-std=c++17", "-shared", "-fPIC"]
        # Fibers jump between stacks, which these two hardening options forbid.
        options += ["-U_FORTIFY_SOURCE", "-fcf-protection=none", "-fno-strict-aliasing"]
        with tempfile.TemporaryDirectory(dir=BUILD_DIRECTORY) as temporary_directory:
            output_path = Path(temporary_directory, "kernels.so")
            command = ["g++", *options, "-x", "c++", "-", "-o", output_path, *flags]
            subprocess.run(command, input=code, text=True, check=True)
            output_path.replace(library)
    return str(library)
