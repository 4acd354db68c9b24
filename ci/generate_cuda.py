"""Translate the Python CUDA kernels into `generated.cu`. With --check, fail if that file is stale.

This needs CuPy but no GPU.
"""

import argparse
import re
import sys
from pathlib import Path

# Makes `ci` importable when this file is run as a script.
sys.path.insert(0, str(Path(__file__).parents[1]))

from arrayboost.backends import cuda
from arrayboost.backends.common import loss_functions, metric_functions, normal_functions
from arrayboost.backends.cuda.kernels import (
    adaboost,
    best_first,
    binning,
    bootstrap,
    bracket_selection,
    column_sampling,
    ensemble_prediction,
    feature_masks,
    gradients,
    histogram_search,
    histograms,
    iteration_record,
    leaf_sums,
    linear_leaves,
    links,
    metrics,
    node_histograms,
    normal,
    pairwise,
    partitioning,
    prediction,
    quantization,
    radix_select,
    radix_sort,
    ranking,
    robust_losses,
    row_search,
    sample_sorting,
    shap,
    sketch,
    sparse_binning,
    split_selection,
    tree_setup,
)
from arrayboost.backends.cuda.launch_config import get_min_resident_blocks, get_threads_per_block
from ci.cuda_translator import translate_kernels

OUTPUT_PATH = Path(cuda.__file__).with_name("generated.cu")
HEADER = "// Generated from the Python in kernels/ by ci/generate_cuda.py. Do not edit.\n\n"
LOOP_OVER_STATS = r"(?m)^( *)(for .*\b(?:n_stats|n_float_stats|n_gradients)\b)"


def collect_kernels():
    """Return every kernel's function, by the name that the host launches."""
    functions = [
        binning.bin_values_float32,
        binning.bin_values_float64,
        binning.find_features_with_bins,
        binning.pack_feature_blocks,
        sample_sorting.sample_stratified_rows,
        sample_sorting.gather_sample_float32,
        sample_sorting.gather_sample_float64,
        sample_sorting.pack_ranked_entries,
        sample_sorting.find_runs,
        bracket_selection.select_brackets,
        sparse_binning.fill_default_bins,
        sparse_binning.bin_stored_entries,
        ensemble_prediction.predict_few_rows,
        ensemble_prediction.predict_many_rows,
        links.apply_sigmoid,
        links.apply_positive_sigmoid,
        links.apply_softmax,
        gradients.compute_exp,
        gradients.compute_gradient_range,
        gradients.compute_softmax,
        normal.update_normal_predictions,
        pairwise.compute_pairwise_gradients,
        sketch.order_sketch_outputs,
        sketch.compute_sketch,
        column_sampling.sample_columns,
        tree_setup.estimate_dispersion,
        tree_setup.prepare_tree,
        tree_setup.prepare_leaf_scales,
        quantization.sample_iteration_rows,
        quantization.subsample_rows,
        quantization.initialize_root,
        partitioning.estimate_balances,
        partitioning.partition_rows,
        histograms.prepare_histograms,
        histograms.build_histograms,
        histograms.compute_prefix_sums,
        feature_masks.sample_features,
        feature_masks.sample_path_features,
        feature_masks.mark_allowed_features,
        histogram_search.find_numerical_splits,
        histogram_search.find_categorical_splits,
        node_histograms.build_chunk_histograms,
        row_search.find_small_node_splits,
        row_search.find_large_node_splits,
        split_selection.apply_splits,
        best_first.find_insertion_points,
        best_first.merge_split_order,
        best_first.prune_tree,
        best_first.discard_leaf_values,
        leaf_sums.initialize_tree_result,
        leaf_sums.compute_leaf_sums,
        iteration_record.start_iteration,
        iteration_record.record_tree,
        iteration_record.compute_newton_values,
        adaboost.compute_leaf_predictions,
        adaboost.find_max_residual,
        adaboost.find_max_errors,
        adaboost.sum_weighted_errors,
        adaboost.update_boosting_weights,
        adaboost.sum_boosting_weights,
        adaboost.normalize_boosting_weights,
        bootstrap.count_bootstrap_draws,
        radix_select.accumulate_digit_weights,
        radix_select.select_digits,
        robust_losses.compute_pinball_width,
        robust_losses.compute_huber_delta,
        robust_losses.compute_quantile_values,
        robust_losses.compute_huber_gradients_at_medians,
        robust_losses.compute_huber_values,
        prediction.add_leaf_values,
        prediction.add_trees,
        linear_leaves.gather_path_values,
        linear_leaves.sum_leaf_moments,
        linear_leaves.add_path_terms,
        linear_leaves.add_linear_trees,
        shap.add_shap,
        radix_sort.count_digits,
        radix_sort.scatter_by_digit,
        metrics.compute_accuracy_terms,
        metrics.compute_confusion_terms,
        metrics.gather_raw_predictions,
        metrics.gather_sort_keys,
        metrics.sum_weight_chunks,
        metrics.scan_weight_chunks,
        metrics.compute_auc_terms,
        metrics.compute_precision_terms,
        metrics.sum_metric_terms,
        ranking.update_scores,
        ranking.compute_score_keys,
        ranking.rank_small_queries,
        ranking.evaluate_ranking,
        ranking.sum_pair_tiles,
        ranking.store_pair_sums,
    ]
    kernels = {function.__name__: function for function in functions}
    derivatives = {functions.loss: functions for functions in loss_functions.ALL_LOSS_FUNCTIONS}
    for loss in loss_functions.ALL_SUMMED_FUNCTIONS:
        kernel = gradients.make_evaluation_kernel(loss, derivatives.get(loss))
        kernels[f"evaluate_{loss.__name__}"] = kernel
    for row_functions in normal_functions.NORMAL_FUNCTIONS:
        kernel = gradients.make_evaluation_kernel(row_functions.loss, row_functions)
        kernels[f"evaluate_{row_functions.loss.__name__}"] = kernel
    for function in metric_functions.ALL_TERM_FUNCTIONS:
        kernels[f"{function.__name__}_terms"] = metrics.make_term_kernel(function)
    return kernels


def get_launch_bounds(kernel_name):
    return get_threads_per_block(kernel_name), get_min_resident_blocks(kernel_name)


def disable_unrolling(source, module):
    """Forbid unrolling in the functions of `module`, whose names have a suffix in `source`."""
    names = [k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    definition = rf"(?ms)^\S[^\n]* (?:{'|'.join(names)})(?:_\d+)?\(.*?^}}"
    loop, replacement = r"(?m)^( *)(for |while )", r"\1#pragma unroll 1\n\1\2"
    return re.sub(definition, lambda match: re.sub(loop, replacement, match[0]), source)


def generate_source():
    source = translate_kernels(collect_kernels(), get_launch_bounds)
    # These run once in a fit, and take several times as long to compile if unrolled.
    source = disable_unrolling(disable_unrolling(source, sample_sorting), bracket_selection)
    # There are seldom more than three statistics, so unrolling would only cost registers.
    return HEADER + re.sub(LOOP_OVER_STATS, r"\1#pragma unroll 1\n\1\2", source)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    source = generate_source()
    if not check:
        OUTPUT_PATH.write_text(source, "utf-8")
    elif OUTPUT_PATH.read_text("utf-8") != source:
        sys.exit(f"{OUTPUT_PATH.name} is stale: run `python ci/generate_cuda.py`.")


if __name__ == "__main__":
    main()
