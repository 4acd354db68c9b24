"""The launches for a built-in metric: the inverse link, the rows' terms, and their sums."""

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK, count_blocks
from arrayboost.backends.cuda.launcher import Launcher
from arrayboost.backends.cuda.loop.record import Record
from arrayboost.backends.cuda.radix_sort import RadixSort
from arrayboost.backends.fused_metrics import (
    AccuracyTerms,
    AucTerms,
    ConfusionTerms,
    ElementwiseTerms,
    InverseLink,
    MetricPlan,
    PrecisionTerms,
    RowSegments,
    TrueClassTerms,
)
from arrayboost.backends.records import RowWeights

_KEY_BITS = 64


class LinkedPredictions:
    """The (output, row) `values` of an inverse link, which several metrics can share."""

    def __init__(
        self, device: ArrayDevice, launch: Launcher, link: InverseLink, raw_predictions: Array
    ) -> None:
        self.launch, self.link = launch, link
        self.raw_predictions = self.values = raw_predictions
        if link.function != "identity":
            self.values = device.empty(raw_predictions.shape, np.float64)

    def launch_link(self) -> None:
        raw, (n_outputs, n_rows) = self.raw_predictions, self.values.shape
        n_blocks, arguments = count_blocks(raw.size), (raw.size, raw, self.values)
        match self.link.function:
            case "exp":
                self.launch("compute_exp", n_blocks, *arguments)
            case "sigmoid":
                self.launch("apply_positive_sigmoid", n_blocks, *arguments, self.link.scale)
            case "softmax":
                operands = n_outputs, n_rows, raw, self.values
                self.launch("apply_softmax", count_blocks(n_rows), *operands)


class DeviceMetric:
    def __init__(
        self,
        plan: MetricPlan,
        launch: Launcher,
        record: Record,
        predictions: Array,
        weights: RowWeights,
    ) -> None:
        """`predictions` is (output, row), after the inverse link."""
        self.plan, self.launch, self.record = plan, launch, record
        self.predictions, self.weights = predictions, weights
        (n_outputs, n_rows), self.y = predictions.shape, plan.y.ravel()
        n_terms = 1 if isinstance(plan.terms, AccuracyTerms | TrueClassTerms) else n_outputs
        if isinstance(plan.terms, ConfusionTerms):
            n_terms = 2 * max(n_outputs, 2)
        self.terms = record.device.empty((n_terms, n_rows), np.float64)
        self.sums = record.add_field(n_terms, 2)
        max_blocks_per_term = count_blocks(launch.max_blocks, n_terms)
        self.n_blocks = n_terms * min(count_blocks(n_rows), max_blocks_per_term)
        if isinstance(plan.terms, AucTerms | PrecisionTerms):
            self.sorts = [SortedRows(record.device, launch, segments) for segments in plan.terms]

    def launch_sums(self) -> None:
        plan, launch, n_blocks = self.plan, self.launch, self.n_blocks
        n_outputs, n_rows = self.predictions.shape
        rows = (  # `kernels.arguments.MetricRows`
            *(n_rows, n_outputs, self.y, int(plan.is_multiclass), self.predictions),
            *(self.weights.real, len(self.terms), self.terms, self.record[self.sums]),
        )
        match plan.terms:
            case ElementwiseTerms(function) | TrueClassTerms(function):
                selects_true_class = int(isinstance(plan.terms, TrueClassTerms))
                launch(f"{function.__name__}_terms", n_blocks, *rows, selects_true_class)
            case AccuracyTerms():
                launch("compute_accuracy_terms", n_blocks, *rows)
            case ConfusionTerms():
                launch("compute_confusion_terms", n_blocks, *rows)
            case AucTerms():
                positives = self.sorts[0].launch_sort(n_blocks, rows)
                launch("compute_auc_terms", n_blocks, *rows, *positives)
            case PrecisionTerms():
                positives, all_rows = (sort.launch_sort(n_blocks, rows) for sort in self.sorts)
                launch("compute_precision_terms", n_blocks, *rows, *positives, *all_rows)
        launch("sum_metric_terms", n_blocks, *rows, self.weights.frequency, plan.headroom_bits)

    def decode(self, words: HostArray) -> HostArray:
        return self.sums.view(words)


class SortedRows:
    """The predictions of each output's selected rows, all sorted by one segmented sort."""

    def __init__(self, device: ArrayDevice, launch: Launcher, segments: RowSegments) -> None:
        self.launch, self.segments, self.size = launch, segments, segments.rows.size
        self.bounds, is_weighted = device.to_device(segments.bounds), segments.weights is not None
        ranges = segments.bounds[:-1], segments.bounds[1:]
        self.sort = RadixSort(device, launch, self.size, ranges, _KEY_BITS, is_weighted)
        self.prefix_sums = device.full(self.size + 1, 0, np.int64) if is_weighted else None
        tiles_per_chunk = count_blocks(count_blocks(self.size), launch.max_blocks)
        self.chunk_size = tiles_per_chunk * THREADS_PER_BLOCK
        self.chunk_sums = device.empty(count_blocks(self.size, self.chunk_size), np.int64)

    def launch_sort(
        self, n_blocks: int, metric_rows: tuple[object, ...]
    ) -> tuple[Array, Array, Array | None]:
        """Return the outputs' bounds, the sorted keys, and any prefix sums of their weights."""
        launch, sort = self.launch, self.sort
        inputs = self.bounds, self.segments.rows, self.segments.weights
        launch("gather_sort_keys", n_blocks, *metric_rows, *inputs, sort.keys, sort.values)
        sort.launch_passes()
        if self.prefix_sums is not None:
            arguments = self.size, self.chunk_size, sort.sorted_values, self.chunk_sums
            launch("sum_weight_chunks", self.chunk_sums.size, *arguments)
            launch("scan_weight_chunks", self.chunk_sums.size, *arguments, self.prefix_sums)
        return self.bounds, sort.sorted_keys, self.prefix_sums
