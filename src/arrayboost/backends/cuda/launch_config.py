"""Grid, thread block and buffer sizes.

None of them affects a model. They are not tuned on hardware; `ci/gpu sweep` times alternatives.
"""

# The kernels' index arithmetic assumes these values.
WARP_SIZE = 32
THREADS_PER_BLOCK = 256
"""Equal to the maximum number of bins, so that a kernel can have one thread per bin."""
MAX_SHARED_BYTES = 64 << 10
"""The limit per thread block on sm_75, the oldest supported architecture."""
MAX_CACHED_FEATURES = MAX_SHARED_BYTES // THREADS_PER_BLOCK

# These are compiled into the kernels: run `python ci/generate_cuda.py` after changing one.
HISTOGRAM_THREADS_PER_BLOCK = 512
MIN_RESIDENT_BLOCKS = 2
"""For `__launch_bounds__`: this many thread blocks must fit in a multiprocessor's registers."""
BINNING_FEATURES_PER_THREAD = 8
MAX_PARTITION_ROWS_PER_THREAD = 8
MAX_SHARED_PARTITION_NODES = 1024
"""On wider levels, partitioning counts rows in global memory."""
SIZE_SAMPLE_RUN_ROWS = 16
MIN_ROWS_PER_SHARED_HISTOGRAM = 64
"""Fewer rows are added directly to the histogram in global memory."""
MAX_SMALL_NODE_ROWS = 24
"""The search from rows uses single threads up to this node size, and thread blocks above it."""
SORT_KEYS_PER_THREAD = 8
SORT_CHUNKS_PER_GROUP = 32

# Only the host reads these.
MAX_BATCH_ITERATIONS = 20
MAX_BATCH_ELEMENTS = 1 << 36
"""Rows times features times trees. It bounds the delay of progress and of an interrupt."""
MAX_BATCH_RECORD_BYTES = 64 << 20
MAX_HOST_BOUND_ELEMENTS = 1 << 26
SIZE_SAMPLE_ROWS_PER_NODE = 64
MIN_ROWS_PER_HISTOGRAM_SEGMENT = 2048
HISTOGRAM_BLOCKS_PER_PROCESSOR = 2
GRID_STRIDE_BLOCKS_PER_PROCESSOR = 6
SEARCH_PARTS = 8
"""The maximum thread blocks per histogram block, for a level that would not fill the device."""
SEARCH_BLOCKS_PER_PROCESSOR = 3
MAX_LEAF_SUMS_SHARED_BYTES = 32 << 10
"""Shared memory for `compute_leaf_sums`."""
MAX_COPIED_MOMENT_NODES = 4096
"""The nodes in all copies of the sums of linear leaves, of which a small tree gets more."""
MAX_SELECTION_BINS = 1 << 20
"""Radix selection narrows its digits to keep the histograms of all groups within this size."""
MIN_PREFIX_BITS_TO_COMPACT = 16
"""A shorter prefix matches so many rows that gathering them costs more than reading all rows."""
MAX_SELECTION_GROUPS = 1 << 17
"""For more groups, `compute_quantiles` sorts, which needs less memory."""
MAX_GRAPH_CAPTURES = 32
"""For one sequence of launches. After that, its kernels are launched individually."""
MIN_ROWS_PER_CHUNK = 2048
MAX_CHUNKS = 256
MAX_CANDIDATES_PER_LEVEL = 1 << 21
MAX_SCRATCH_BYTES = 128 << 20
MAX_SORT_CHUNKS = 1024
"""Approximately: each segment of a sort can add one."""
MAX_ROWS_RANKED_BY_COUNTING = 1024
"""Larger queries are sorted."""
MAX_ASYNC_DEPTH = 16
"""Deeper levels synchronize to read their node count, which is cheaper than assuming it is full."""
MAX_BEST_FIRST_LEAVES = 4096
"""Above this, the host selects the splits: a level's selection costs its width times this."""
INITIAL_LEVELS_PER_DOUBLING = 3
"""Times the bit length of the leaf limit, the first estimate of a best-first tree's depth."""

_REGISTER_BOUND_KERNELS = (
    "find_small_node_splits",
    "find_large_node_splits",
)


def get_threads_per_block(kernel_name: str) -> int:
    return HISTOGRAM_THREADS_PER_BLOCK if kernel_name == "build_histograms" else THREADS_PER_BLOCK


def get_min_resident_blocks(kernel_name: str) -> int:
    return 1 if kernel_name in _REGISTER_BOUND_KERNELS else MIN_RESIDENT_BLOCKS


def count_blocks(n_items: int, items_per_block: int = THREADS_PER_BLOCK) -> int:
    return -(-n_items // items_per_block)
