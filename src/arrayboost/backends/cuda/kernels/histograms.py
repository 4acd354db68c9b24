"""Histogram construction: the sum of each statistic for each node, feature and bin.

Three kernels process a `HistogramBatch`, in this order:

1. `prepare_histograms` selects the nodes to build and zeroes their histograms.
2. `build_histograms` adds their rows. Most of a fit's memory traffic is here.
3. `compute_prefix_sums` makes the histograms cumulative and derives the siblings' by subtraction.

`pool` is (slot, feature block, statistic, bin, feature in the block), in int64. A node group is a
single node or, if `batch.subtract`, a pair of siblings of which only the smaller is built from its
rows. Group g is built in slot `batch.slot + g`. The larger sibling takes over its parent's slot or,
if `sibling_slot` is not -1, gets slot `sibling_slot + g`.
"""

from cupyx import jit

from arrayboost.backends.common.primitives import Value
from arrayboost.backends.cuda.kernel_params import LimbLayout
from arrayboost.backends.cuda.kernels.arguments import NodeRanges
from arrayboost.backends.cuda.kernels.dialect import (
    AtomicInt64Ptr,
    Int32Ptr,
    Int64Ptr,
    LimbLayoutPtr,
    UInt32Ptr,
    int16,
    int32,
    int64,
    is_null,
    uint64,
)
from arrayboost.backends.cuda.kernels.partitioning import (
    count_node_rows,
    find_interval,
    select_smaller_child,
)
from arrayboost.backends.cuda.kernels.threads import (
    WARPS_PER_BLOCK,
    get_block_index,
    get_global_thread_count,
    get_global_thread_index,
    get_lane_index,
    get_thread_index,
    get_warp_index,
    scan_block_sum,
    scan_warp_sum,
    sum_warp_results,
)
from arrayboost.backends.cuda.launch_config import (
    HISTOGRAM_THREADS_PER_BLOCK,
    MIN_ROWS_PER_SHARED_HISTOGRAM,
    THREADS_PER_BLOCK,
    WARP_SIZE,
)
from arrayboost.backends.records import HistogramBatch, HistogramLayout

MAX_ROWS_PER_FLUSH = (1 << 16) - 1
"""This many int16 limbs cannot overflow an int32 sum."""


def prepare_histograms(
    batch: HistogramBatch,
    ranges: NodeRanges,
    balances: Int32Ptr,
    sibling_slot: int,
    node_slots: Int32Ptr,
    built_nodes: Int32Ptr,
    parent_slots: Int32Ptr,
    work_offsets: Int32Ptr,
    slot_size: int,
    histograms: Int64Ptr,
) -> None:
    """Zero the batch's `histograms`, and select the node to build from each group.

    For group g it writes `built_nodes[g]`, `parent_slots[g]`, its nodes' entries in `node_slots`,
    and `work_offsets[g + 1]`, the number of rows in the built nodes of groups 0 to g. Groups beyond
    the end of the level have no rows, and their histograms are not zeroed.

    `balances` decides which sibling is smaller, as it did in `partition_rows`; the other sibling's
    range is completed here. If it is null, both have been listed, and their ranges decide.
    """
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    n_nodes = ranges.level_offsets[batch.depth + 1] - _get_first_node(
        batch, ranges.level_offsets, 0
    )
    n_elements = min(max(n_nodes, 0) >> batch.subtract, batch.n_node_groups) * slot_size
    for index in range(get_global_thread_index(), n_elements, get_global_thread_count()):
        histograms[index] = 0
    if get_block_index() > 0:
        return
    n_earlier_rows = int64(0)
    for first_group in range(0, batch.n_node_groups, THREADS_PER_BLOCK):
        group = first_group + get_thread_index()
        row_count = int64(0)
        if group < batch.n_node_groups and _is_group_in_level(batch, ranges.level_offsets, group):
            node = _get_first_node(batch, ranges.level_offsets, group)
            if batch.subtract != 0:
                node = _select_sibling_to_build(node, ranges, balances)
                parent_slots[group] = node_slots[node]
                if sibling_slot >= 0:
                    node_slots[_get_sibling(node)] = sibling_slot + group
            built_nodes[group] = node
            node_slots[node] = batch.slot + group
            row_count = count_node_rows(ranges, node)
        prefix_sum = scan_block_sum(row_count, warp_results)
        if group < batch.n_node_groups:
            work_offsets[group + 1] = n_earlier_rows + prefix_sum
        n_earlier_rows += sum_warp_results(warp_results, WARPS_PER_BLOCK)


def _get_sibling(node: int) -> Value:
    return ((node - 1) ^ 1) + 1  # Left children have odd indices.


def _is_group_in_level(batch: HistogramBatch, level_offsets: Int32Ptr, group: int) -> bool:
    return _get_first_node(batch, level_offsets, group) < level_offsets[batch.depth + 1]


def _select_sibling_to_build(left: int, ranges: NodeRanges, balances: Int32Ptr) -> Value:
    if is_null(balances):
        return left + int64(count_node_rows(ranges, left + 1) < count_node_rows(ranges, left))
    node = select_smaller_child(balances, left)
    if node == left:
        ranges.starts[left + 1] = ranges.stops[left]
    else:
        ranges.stops[left] = ranges.starts[left + 1]
    return node


def _get_first_node(batch: HistogramBatch, level_offsets: Int32Ptr, group: int) -> Value:
    return level_offsets[batch.depth] + ((batch.first_node + group) << batch.subtract)


def build_histograms(
    batch: HistogramBatch,
    layout: HistogramLayout,
    limb_layout_ptr: LimbLayoutPtr,
    log2_row_words: int,
    min_segment_rows: int,
    built_nodes: Int32Ptr,
    node_starts: Int32Ptr,
    work_offsets: Int32Ptr,
    row_indices: Int32Ptr,
    packed_bins: UInt32Ptr,
    limb_pairs: Int32Ptr,
    pool: AtomicInt64Ptr,
) -> None:
    """Add the rows of the `built_nodes` to their zeroed histograms in `pool`.

    `packed_bins` is (feature block, row, 2**log2_row_words), with four bins in a word. `limb_pairs`
    is (pair, row), with two int16 limbs in an element.

    The rows of the built nodes form one virtual list, which `work_offsets` indexes. It is cut into
    equal segments, so the load is balanced for any node sizes. The grid is (worker, feature block),
    and the workers share the tasks (segment, limb pair), normally one each. A thread block
    accumulates each node of its segment in shared memory, and then flushes the sums to `pool` with
    64-bit atomics.

    The shared histogram is (2 limbs, bin, 32 columns), in int32. It is fast for two reasons:

    - Shared memory has native atomic adds for 32 bits but not for 64. Summing 16-bit limbs
      separately needs only the former, and is still exact.
    - A column is a shared-memory bank, and the lanes of a warp always update 32 different columns,
      so there are no bank conflicts whatever the data. Column c belongs to feature
      c % (4 << log2_row_words): a narrow feature block has several copies of its histogram.
    """
    shared_histogram = jit.shared_memory(int32, None)
    limb_layout = limb_layout_ptr[0]
    feature_block = get_block_index() % batch.n_feature_blocks
    worker = get_block_index() // batch.n_feature_blocks
    n_workers = int64(jit.gridDim.x) // batch.n_feature_blocks
    n_segments = max(n_workers // limb_layout.n_pairs, 1)
    n_rows = work_offsets[batch.n_node_groups]
    segment_rows = max((n_rows + n_segments - 1) // n_segments, min_segment_rows)
    n_tasks = (n_rows + segment_rows - 1) // segment_rows * limb_layout.n_pairs
    if worker >= n_tasks:
        return

    limb_stride = int32(layout.n_bins) * WARP_SIZE
    for index in range(get_thread_index(), 2 * limb_stride, HISTOGRAM_THREADS_PER_BLOCK):
        shared_histogram[index] = 0
    bin_words = packed_bins + (
        ((batch.first_feature_block + feature_block) * layout.n_rows) << log2_row_words
    )
    histogram_size = layout.n_stats * layout.n_bins * layout.feature_block_width
    for task in range(int32(worker), int32(n_tasks), int32(n_workers)):
        pair_index = task % limb_layout.n_pairs
        pairs = limb_pairs + pair_index * layout.n_rows
        cursor = task // limb_layout.n_pairs * segment_rows
        stop = min(cursor + segment_rows, n_rows)
        group = find_interval(work_offsets, int64(0), batch.n_node_groups, cursor)
        while cursor < stop:
            while work_offsets[group + 1] <= cursor:
                group += 1
            row_count = int32(
                min(stop, work_offsets[group + 1], cursor + MAX_ROWS_PER_FLUSH) - cursor
            )
            rows = row_indices + (node_starts[built_nodes[group]] + cursor - work_offsets[group])
            histogram = (
                pool
                + ((batch.slot + group) * batch.n_feature_blocks + feature_block) * histogram_size
            )
            if row_count < MIN_ROWS_PER_SHARED_HISTOGRAM:
                _add_rows_to_global(
                    rows,
                    row_count,
                    bin_words,
                    log2_row_words,
                    pairs,
                    layout,
                    limb_layout,
                    pair_index,
                    histogram,
                )
            else:
                jit.syncthreads()
                _add_rows_to_shared(
                    rows,
                    int32(cursor) if batch.depth == 0 else -1,
                    row_count,
                    bin_words,
                    int32(log2_row_words),
                    pairs,
                    shared_histogram,
                    limb_stride,
                )
                jit.syncthreads()
                _flush_shared_histogram(
                    shared_histogram,
                    limb_stride,
                    log2_row_words,
                    layout,
                    limb_layout,
                    pair_index,
                    histogram,
                )
            cursor += row_count


def _load_row(rows: Int32Ptr, first_row: int, index: int) -> Value:
    """The root's rows are consecutive from `first_row`, which saves a load; elsewhere it is -1."""
    return int64(rows[index] if first_row < 0 else first_row + index)


def _add_rows_to_shared(
    rows: Int32Ptr,
    first_row: int,
    row_count: int,
    bin_words: UInt32Ptr,
    log2_row_words: int,
    pairs: Int32Ptr,
    shared_histogram: Int32Ptr,
    limb_stride: int,
) -> None:
    """Adjacent threads take the words of one row. Unrolling by four rows hides load latency.

    Beyond `row_count`, the last row is loaded again with limbs of 0.
    """
    thread_words = bin_words + (get_thread_index() & ((1 << log2_row_words) - 1))
    step = HISTOGRAM_THREADS_PER_BLOCK >> log2_row_words
    for i in range(get_thread_index() >> log2_row_words, row_count, 4 * step):
        row_0 = _load_row(rows, first_row, i)
        row_1 = _load_row(rows, first_row, min(i + step, row_count - 1))
        row_2 = _load_row(rows, first_row, min(i + 2 * step, row_count - 1))
        row_3 = _load_row(rows, first_row, min(i + 3 * step, row_count - 1))
        word_0 = thread_words[row_0 << log2_row_words]
        word_1 = thread_words[row_1 << log2_row_words]
        word_2 = thread_words[row_2 << log2_row_words]
        word_3 = thread_words[row_3 << log2_row_words]
        pair_0 = pairs[row_0]
        pair_1 = pairs[row_1] if i + step < row_count else 0
        pair_2 = pairs[row_2] if i + 2 * step < row_count else 0
        pair_3 = pairs[row_3] if i + 3 * step < row_count else 0
        _add_word_to_shared(word_0, pair_0, shared_histogram, limb_stride)
        _add_word_to_shared(word_1, pair_1, shared_histogram, limb_stride)
        _add_word_to_shared(word_2, pair_2, shared_histogram, limb_stride)
        _add_word_to_shared(word_3, pair_3, shared_histogram, limb_stride)


def _add_word_to_shared(
    word: Value, pair: Value, shared_histogram: Int32Ptr, limb_stride: int
) -> None:
    """Add the two limbs in `pair` to the four bins in `word`.

    Byte b of lane l goes to column 4 * (l % 8) + b. Lanes l, l + 8, l + 16 and l + 24 share those
    four columns, so each starts at a different byte, and no two lanes use a bank in the same step.
    """
    if pair != 0:
        for step in jit.range(4, unroll=True):
            byte = (step + (get_lane_index() >> 3)) & 3
            index = (
                int32((word >> (8 * byte)) & 255) * WARP_SIZE + 4 * (get_lane_index() & 7) + byte
            )
            jit.atomic_add(shared_histogram, index, int32(int16(pair)))
            if pair >> 16 != 0:  # The padding after an odd number of limbs is always 0.
                jit.atomic_add(shared_histogram, limb_stride + index, pair >> 16)


def _flush_shared_histogram(
    shared_histogram: Int32Ptr,
    limb_stride: int,
    log2_row_words: int,
    layout: HistogramLayout,
    limb_layout: LimbLayout,
    pair_index: int,
    histogram: AtomicInt64Ptr,
) -> None:
    """Add each limb's sums, scaled by its power of 2**16, to `histogram`, and reset them to 0."""
    feature = get_lane_index() & ((4 << log2_row_words) - 1)
    for half in range(2):
        sums = histogram + _get_stat_offset(2 * pair_index + half, layout, limb_layout)
        multiplier = _get_limb_multiplier(2 * pair_index + half, limb_layout)
        for index in range(get_thread_index(), limb_stride, HISTOGRAM_THREADS_PER_BLOCK):
            total = shared_histogram[half * limb_stride + index]
            shared_histogram[half * limb_stride + index] = 0
            if total != 0 and feature < layout.feature_block_width:
                jit.atomic_add(
                    sums,
                    (index >> 5) * layout.feature_block_width + feature,
                    uint64(total) * multiplier,
                )


def _add_rows_to_global(
    rows: Int32Ptr,
    row_count: int,
    bin_words: UInt32Ptr,
    log2_row_words: int,
    pairs: Int32Ptr,
    layout: HistogramLayout,
    limb_layout: LimbLayout,
    pair_index: int,
    histogram: AtomicInt64Ptr,
) -> None:
    """For too few rows to repay a flush: one warp per row, and one lane per feature."""
    feature = get_lane_index()
    if feature >= layout.feature_block_width:
        return
    for half in range(2):
        sums = histogram + _get_stat_offset(2 * pair_index + half, layout, limb_layout)
        multiplier = _get_limb_multiplier(2 * pair_index + half, limb_layout)
        for i in range(get_warp_index(), row_count, HISTOGRAM_THREADS_PER_BLOCK // WARP_SIZE):
            row = int64(rows[i])
            bin_index = (
                bin_words[(row << log2_row_words) + (feature >> 2)] >> (8 * (feature & 3))
            ) & 255
            limb = int16(pairs[row] >> (16 * half))
            if limb != 0:
                jit.atomic_add(
                    sums,
                    bin_index * layout.feature_block_width + feature,
                    uint64(limb) * multiplier,
                )


def _get_stat_offset(limb_index: int, layout: HistogramLayout, limb_layout: LimbLayout) -> Value:
    """Return where the statistic that this limb belongs to starts in a histogram."""
    is_count = limb_index >= limb_layout.limbs_per_stat * limb_layout.n_float_stats
    stat_index = layout.n_stats - 1 if is_count else limb_index % limb_layout.n_float_stats
    return stat_index * layout.n_bins * layout.feature_block_width


def _get_limb_multiplier(limb_index: int, limb_layout: LimbLayout) -> Value:
    """The row count follows the most significant limbs, so the modulo makes its multiplier 1."""
    return uint64(1) << (
        16 * (limb_index // limb_layout.n_float_stats % limb_layout.limbs_per_stat)
    )


def compute_prefix_sums(
    batch: HistogramBatch,
    layout: HistogramLayout,
    level_offsets: Int32Ptr,
    built_nodes: Int32Ptr,
    parent_slots: Int32Ptr,
    node_slots: Int32Ptr,
    pool: Int64Ptr,
) -> None:
    """Make the built histograms cumulative over bins, and subtract each from its parent's.

    The difference is the cumulative histogram of the sibling that was not built. Any threshold can
    then be scored in constant time.

    The grid is (node group, feature block, statistic, four adjacent features); four int64 fill one
    32-byte memory sector. A thread takes four consecutive bins of one feature.
    """
    warp_results = jit.shared_memory(int64, 4 * WARPS_PER_BLOCK)
    n_quads = int32(layout.feature_block_width) >> 2
    # A plane is the (bin, feature) array of one statistic of one feature block.
    planes_per_slot = int32(batch.n_feature_blocks * layout.n_stats)
    plane_index = int32(get_block_index()) // n_quads
    group = int64(plane_index // planes_per_slot)
    if not _is_group_in_level(batch, level_offsets, group):
        return
    plane_size = layout.n_bins * layout.feature_block_width
    feature_in_quad = get_thread_index() & 3
    first_bin = get_thread_index() - feature_in_quad
    offset = (
        plane_index % planes_per_slot * plane_size
        + 4 * (int32(get_block_index()) % n_quads)
        + feature_in_quad
    )
    histogram = pool + ((batch.slot + group) * planes_per_slot * plane_size + offset)
    parent_histogram = histogram
    sibling_histogram = histogram
    if batch.subtract != 0:
        slot_size = planes_per_slot * plane_size
        parent_histogram = pool + (parent_slots[group] * slot_size + offset)
        sibling_histogram = pool + (
            node_slots[_get_sibling(built_nodes[group])] * slot_size + offset
        )

    # An exclusive scan of the threads' sums, separately for each of the four features.
    thread_sum = int64(0)
    for step in jit.range(4, unroll=True):
        thread_sum += (
            histogram[(first_bin + step) * layout.feature_block_width]
            if first_bin + step < layout.n_bins
            else 0
        )
    prefix_sum = scan_warp_sum(thread_sum, 2)
    if get_lane_index() >= WARP_SIZE - 4:
        warp_results[4 * get_warp_index() + feature_in_quad] = prefix_sum
    jit.syncthreads()
    prefix_sum -= thread_sum
    for warp in range(get_warp_index()):
        prefix_sum += warp_results[4 * warp + feature_in_quad]

    for bin_index in range(first_bin, min(first_bin + 4, int32(layout.n_bins))):
        prefix_sum += histogram[bin_index * layout.feature_block_width]
        histogram[bin_index * layout.feature_block_width] = prefix_sum
        if batch.subtract != 0:
            index = bin_index * layout.feature_block_width
            sibling_histogram[index] = parent_histogram[index] - prefix_sum
