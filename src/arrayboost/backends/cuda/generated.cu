// Generated from the Python in kernels/ by ci/generate_cuda.py. Do not edit.

struct BinningShape {
  long long n_input_rows;
  long long row_stride;
  long long column_stride;
  long long n_features;
  long long n_rows;
  long long first_row;
};
struct HistogramLayout {
  long long n_rows;
  long long n_features;
  long long n_bins;
  long long n_gradients;
  long long n_stats;
  long long n_feature_blocks;
  long long feature_block_width;
  long long max_depth;
  long long max_nodes;
  long long n_histogram_blocks;
};
struct SampleShape {
  long long n_rows;
  long long n_columns;
  long long first_column;
  long long row_stride;
  long long column_stride;
  long long row_bits;
  long long is_float32;
  long long has_row_indices;
  long long has_weights;
};
struct PredictionShape {
  long long n_rows;
  long long n_outputs;
  long long outputs_per_tree;
  long long n_nodes;
  long long first_tree;
  long long n_iterations;
  long long starts_from_baseline;
};
struct FlatTrees {
  long long* nodes;
  double* values;
  long long* offsets;
  long long* bitsets;
};
struct GradientSource {
  double* values;
  double* hessians;
  double* real_weights;
  long long encoding;
};
struct PartialRange {
  long long max_bits;
  long long exponent_sum;
  long long n_nonzero;
};
struct LossParams {
  double parameter;
  double width;
};
struct Targets {
  double* values;
  unsigned char* labels;
};
struct NodeIndices {
  unsigned char* uint8s;
  short* int16s;
  int* int32s;
};
struct RankedRows {
  int* row_indices;
  long long* query_starts;
  long long* query_stops;
  double* gains;
  double* scores;
  double* discounts;
};
struct TreeSetup {
  long long n_levels;
  long long n_float_stats;
  long long n_stats;
  long long seed_stream;
  double random_thresholds;
};
struct SplitLimits {
  double l1;
  double l2;
  double min_hessian;
  long long min_samples_leaf;
  long long min_samples_split;
  long long hessian_is_count;
  long long count_stat;
  long long use_entropy;
  long long has_classes;
  long long is_exact;
  long long first_penalized_feature;
  double category_penalty;
};
struct WeightBounds {
  long long total_frequency;
  long long max_frequency;
  long long headroom_bits;
};
struct FeatureSampler {
  long long seed;
  long long n_sampled;
  long long prime;
  long long shuffle_features;
};
struct QuantizationScales {
  double hessian;
  double gradient;
  long long max_row_value;
};
struct LimbLayout {
  long long n_float_stats;
  long long limbs_per_stat;
  long long n_pairs;
};
struct SplitParams {
  double l1;
  double l2;
  long long min_hessian;
  long long count_stat;
  long long min_leaf_count;
  long long min_split_count;
  long long weight_stat;
  long long min_weight;
  double min_gain;
  long long use_entropy;
  long long zero_gain_policy;
  double n_thresholds;
  double phase;
  long long first_penalized_feature;
  double category_penalty;
};
struct TreeParamArrays {
  QuantizationScales* scales;
  LimbLayout* limb_layout;
  SplitParams* split_params;
  FeatureSampler* samplers;
};
struct GradientRange {
  double max_abs;
  long long exponent_sum;
  long long n_nonzero;
};
struct RandomThresholds {
  double n_thresholds;
  double phase;
};
struct RowRouter {
  long long* nodes;
  long long* bitsets;
  unsigned char* X_binned;
  long long n_rows;
};
struct NodeRanges {
  int* level_offsets;
  int* starts;
  int* stops;
};
struct HistogramBatch {
  long long depth;
  long long first_node;
  long long n_node_groups;
  long long first_feature_block;
  long long n_feature_blocks;
  long long slot;
  long long subtract;
};
struct FeatureGroups {
  long long n_groups;
  long long max_columns;
  bool* masks;
  long long* feature_to_column;
  long long* group_offsets;
  long long* group_indices;
};
struct PathStates {
  bool* is_on_path;
  bool* contains_path;
  int* column_counts;
};
struct FeatureConstraints {
  bool* mask;
  long long mask_stride;
  bool* is_categorical;
  long long* monotonic_cst;
};
struct SplitCandidates {
  double* scores;
  long long* splits;
  long long* bitsets;
};
struct RowSearchParams {
  long long depth;
  long long n_parts;
  long long rows_per_chunk;
};
struct RowData {
  int* row_indices;
  unsigned char* X_binned;
  short* limbs;
  LimbLayout* limb_layout;
};
struct SplitOrder {
  int* nodes;
  long long* gains;
};
struct RowWeights {
  int* frequency;
  double* real;
  int* quantized;
};
struct LeafValueParams {
  double l1;
  double l2;
  double min_hessian;
  double learning_rate;
  double max_delta_step;
};
struct AdaBoostParams {
  double learning_rate;
  double max_error;
  long long headroom_bits;
  long long n_classes;
  long long error_function;
  double residual_tolerance;
  double center;
  long long leaf_shift;
};
struct SelectionPass {
  long long digit_bits;
  long long shift;
  long long prefix_mask;
  long long is_scale;
  long long reads_candidates;
  long long writes_candidates;
};
struct GroupSelection {
  long long lower_prefix;
  long long upper_prefix;
  long long lower_rank;
  long long upper_rank;
};
struct PathRows {
  double* values;
  int* leaves;
  int* frequency_weights;
};
struct LinearTerms {
  long long* starts;
  long long* features;
  double* coefficients;
};
struct ShapShape {
  long long n_outputs;
  long long n_columns;
  long long n_rows;
  long long outputs_per_tree;
  long long n_nodes;
  long long first_tree;
  long long n_tasks;
};
struct ScratchStrides {
  long long line;
  long long slot;
};
struct ShapTraversal {
  int* visit_order;
  int* slots;
  int* previous_slots;
  int* column_indices;
  double* left_fractions;
  double* path_probabilities;
  long long* n_points;
  long long* quadrature_offsets;
  double* quadrature_rules;
  double* scales;
};
struct SortChunks {
  long long* starts;
  long long* stops;
  long long* first_chunks;
  long long* stop_chunks;
  int* counts;
  int* group_counts;
};
struct MetricRows {
  long long n_rows;
  long long n_outputs;
  double* y;
  long long is_multiclass;
  double* predictions;
  double* real_weights;
  long long n_terms;
  double* terms;
  unsigned long long* sums;
};
struct ScoreQuantizer {
  double max_score;
  double scale;
};
struct QueryGroups {
  long long* bounds;
  int* rows;
  double* gains;
  double* discounts;
  double* ideal_dcgs;
};
struct IdealRanking {
  long long* bounds;
  double* gains;
  double* dcgs;
  double* quantized_weights;
  double weight_scale;
};
struct PairState {
  double* gains;
  double* scores;
  double* exp_scores;
  unsigned long long* hessians;
  unsigned long long* gradients;
};
struct LossSummation {
  int* quantized_weights;
  int* frequency_weights;
  int* in_bag_frequency_weights;
  long long headroom_bits;
  long long* exponent_hint;
  unsigned long long* totals;
  long long* first_totals;
};
struct GradientScales {
  double hessian;
  double gradient;
};
struct PartialLoss {
  long long max_bits;
  long long total_loss;
  long long total_weight;
  long long in_bag_loss;
  long long in_bag_weight;
};
__device__ long long get_block_index_2() {
  return (long long)(blockIdx.x);
}
__device__ int get_thread_index_3() {
  return (int)(threadIdx.x);
}

#ifndef NAN
#define NAN __int_as_float(0x7fffffff)
#endif

__device__ int to_sort_key_4(int bits, int magnitude_mask) {
  return (((long long)(bits) < 0ll) ? (-(bits & magnitude_mask)) : bits);
}
__device__ void _bin_values_1(BinningShape shape, int* X_bits, long long* column_indices, int* thresholds, unsigned char* X_binned, int magnitude_mask, int infinity_bits) {
  long long feature;
  int bits;
  int* feature_thresholds;
  int n_below;
  int step;
  int stride;
  int threshold;
  long long n_groups = (((shape.n_features + 8ll) - 1ll) / 8ll);
  long long first_feature = ((get_block_index_2() % n_groups) * 8ll);
  long long row = (((get_block_index_2() / n_groups) * 256ll) + (long long)(get_thread_index_3()));
  if ((row >= shape.n_input_rows)) {
    return;
  }
  for (long long __it = first_feature, __stop = (min((first_feature + 8ll), shape.n_features)), __step = 1; __it < __stop; __it += __step) {
    feature = __it;
    bits = X_bits[((row * shape.row_stride) + (column_indices[feature] * shape.column_stride))];
    feature_thresholds = (thresholds + (feature * 256ll));
    n_below = 0;
    #pragma unroll
    for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
      step = __it;
      stride = (128 >> step);
      threshold = to_sort_key_4(feature_thresholds[((n_below + stride) - 1)], magnitude_mask);
      { int &_tmp_1 = n_below; _tmp_1 = (_tmp_1 + (((long long)(threshold) < (long long)(to_sort_key_4(bits, magnitude_mask))) ? stride : 0)); }
    }
    X_binned[(((feature * shape.n_rows) + shape.first_row) + row)] = (unsigned char)((((long long)((bits & magnitude_mask)) <= (long long)(infinity_bits)) ? (n_below + 1) : 0));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void bin_values_float32(BinningShape shape, int* X_bits, long long* column_indices, int* thresholds, unsigned char* X_binned) {
  _bin_values_1(shape, X_bits, column_indices, thresholds, X_binned, 2147483647, 2139095040);
}
__device__ long long to_sort_key_7(long long bits, long long magnitude_mask) {
  return ((bits < 0ll) ? (-(bits & magnitude_mask)) : bits);
}
__device__ void _bin_values_6(BinningShape shape, long long* X_bits, long long* column_indices, long long* thresholds, unsigned char* X_binned, long long magnitude_mask, long long infinity_bits) {
  long long feature;
  long long bits;
  long long* feature_thresholds;
  int n_below;
  int step;
  int stride;
  long long threshold;
  long long n_groups = (((shape.n_features + 8ll) - 1ll) / 8ll);
  long long first_feature = ((get_block_index_2() % n_groups) * 8ll);
  long long row = (((get_block_index_2() / n_groups) * 256ll) + (long long)(get_thread_index_3()));
  if ((row >= shape.n_input_rows)) {
    return;
  }
  for (long long __it = first_feature, __stop = (min((first_feature + 8ll), shape.n_features)), __step = 1; __it < __stop; __it += __step) {
    feature = __it;
    bits = X_bits[((row * shape.row_stride) + (column_indices[feature] * shape.column_stride))];
    feature_thresholds = (thresholds + (feature * 256ll));
    n_below = 0;
    #pragma unroll
    for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
      step = __it;
      stride = (128 >> step);
      threshold = to_sort_key_7(feature_thresholds[((n_below + stride) - 1)], magnitude_mask);
      { int &_tmp_1 = n_below; _tmp_1 = (_tmp_1 + ((threshold < to_sort_key_7(bits, magnitude_mask)) ? stride : 0)); }
    }
    X_binned[(((feature * shape.n_rows) + shape.first_row) + row)] = (unsigned char)((((bits & magnitude_mask) <= infinity_bits) ? (n_below + 1) : 0));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void bin_values_float64(BinningShape shape, long long* X_bits, long long* column_indices, long long* thresholds, unsigned char* X_binned) {
  _bin_values_6(shape, X_bits, column_indices, thresholds, X_binned, 9223372036854775807ll, 9218868437227405312ll);
}
__device__ int get_lane_index_9() {
  return (get_thread_index_3() & 31);
}
extern "C" __global__ __launch_bounds__(256,2) void find_features_with_bins(long long n_rows, long long n_parts, long long bit_mask, long long masked_value, unsigned char* X_binned, int* counts) {
  long long row;
  long long feature = (get_block_index_2() / n_parts);
  long long first_row = (((get_block_index_2() % n_parts) * 256ll) + (long long)(get_thread_index_3()));
  bool is_found = false;
  for (long long __it = first_row, __stop = n_rows, __step = (n_parts * 256ll); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    { bool &_tmp_1 = is_found; _tmp_1 = (_tmp_1 | ((long long)(((int)(X_binned[((feature * n_rows) + row)]) & (int)(bit_mask))) == (long long)((int)(masked_value)))); }
  }
  if ((((long long)(__ballot_sync(4294967295u, is_found)) != 0ll) && ((long long)(get_lane_index_9()) == 0ll))) {
    atomicAdd(&counts[feature], 1);
  }
}
__device__ long long get_global_thread_index_11() {
  return ((get_block_index_2() * 256ll) + (long long)(get_thread_index_3()));
}
extern "C" __global__ __launch_bounds__(256,2) void pack_feature_blocks(HistogramLayout layout, unsigned char* X_binned, int* block_features, long long log2_row_words, unsigned int* packed_bins) {
  int byte;
  long long feature;
  bool is_in_block;
  long long index = get_global_thread_index_11();
  long long word_index = (index & ((1ll << log2_row_words) - 1ll));
  long long feature_block = ((index >> log2_row_words) / layout.n_rows);
  long long row = ((index >> log2_row_words) - (feature_block * layout.n_rows));
  if ((feature_block >= layout.n_feature_blocks)) {
    return;
  }
  unsigned int word = 0u;
  #pragma unroll
  for (int __it = 0, __stop = 4, __step = 1; __it < __stop; __it += __step) {
    byte = __it;
    feature = (((feature_block * layout.feature_block_width) + (4ll * word_index)) + (long long)(byte));
    is_in_block = ((4ll * word_index) < layout.feature_block_width);
    if ((is_in_block && (!!(block_features)))) {
      feature = (long long)(block_features[feature]);
    }
    if ((is_in_block && (feature < layout.n_features))) {
      { unsigned int &_tmp_1 = word; _tmp_1 = (_tmp_1 | ((unsigned int)(X_binned[((feature * layout.n_rows) + row)]) << (unsigned int)((8 * byte)))); }
    }
  }
  packed_bins[index] = word;
}
__device__ long long mix_bits_15(long long x) {
  long long first_mix = (((x ^ (x >> 16ll)) * 569420461ll) & 4294967295ll);
  long long second_mix = (((first_mix ^ (first_mix >> 15ll)) * 1935289751ll) & 4294967295ll);
  return (second_mix ^ (second_mix >> 15ll));
}
__device__ long long hash_random_14(long long seed, long long index) {
  return mix_bits_15((((mix_bits_15((index ^ seed)) + seed) + 1013904242ll) & 4294967295ll));
}
__device__ long long sample_stratified_row_13(long long index, long long n_rows, long long size, long long seed) {
  long long start = ((index * n_rows) / size);
  return (start + (hash_random_14(seed, index) % ((((index + 1ll) * n_rows) / size) - start)));
}
extern "C" __global__ __launch_bounds__(256,2) void sample_stratified_rows(long long n_rows, long long size, long long seed, long long* row_indices) {
  long long index = get_global_thread_index_11();
  if ((index < size)) {
    row_indices[index] = sample_stratified_row_13(index, n_rows, size, seed);
  }
}
__device__ long long _pack_entry_18(SampleShape shape, long long column, long long key, long long row) {
  return ((((column << 32ll) | key) << shape.row_bits) | row);
}
__device__ void _gather_sample_17(SampleShape shape, int* X_bits, long long* row_indices, long long* out, int magnitude_mask, int infinity_bits) {
  long long column;
  int bits;
  bool is_nan;
  long long key;
  long long n_groups = (((shape.n_columns + 8ll) - 1ll) / 8ll);
  long long first = ((get_block_index_2() % n_groups) * 8ll);
  long long row = (((get_block_index_2() / n_groups) * 256ll) + (long long)(get_thread_index_3()));
  if ((row >= shape.n_rows)) {
    return;
  }
  long long input_row = ((shape.has_row_indices != 0ll) ? row_indices[row] : row);
  #pragma unroll 1
  for (long long __it = first, __stop = (min((first + 8ll), shape.n_columns)), __step = 1; __it < __stop; __it += __step) {
    column = __it;
    bits = X_bits[((input_row * shape.row_stride) + ((shape.first_column + column) * shape.column_stride))];
    is_nan = ((long long)((bits & magnitude_mask)) > (long long)(infinity_bits));
    key = (long long)((is_nan ? magnitude_mask : to_sort_key_4(bits, magnitude_mask)));
    if ((shape.is_float32 != 0ll)) {
      key = _pack_entry_18(shape, column, (key + 2147483648ll), row);
    }
    out[((column * shape.n_rows) + row)] = key;
  }
}
extern "C" __global__ __launch_bounds__(256,2) void gather_sample_float32(SampleShape shape, int* X_bits, long long* row_indices, long long* entries) {
  _gather_sample_17(shape, X_bits, row_indices, entries, 2147483647, 2139095040);
}
__device__ void _gather_sample_20(SampleShape shape, long long* X_bits, long long* row_indices, long long* out, long long magnitude_mask, long long infinity_bits) {
  long long column;
  long long bits;
  bool is_nan;
  long long key;
  long long n_groups = (((shape.n_columns + 8ll) - 1ll) / 8ll);
  long long first = ((get_block_index_2() % n_groups) * 8ll);
  long long row = (((get_block_index_2() / n_groups) * 256ll) + (long long)(get_thread_index_3()));
  if ((row >= shape.n_rows)) {
    return;
  }
  long long input_row = ((shape.has_row_indices != 0ll) ? row_indices[row] : row);
  #pragma unroll 1
  for (long long __it = first, __stop = (min((first + 8ll), shape.n_columns)), __step = 1; __it < __stop; __it += __step) {
    column = __it;
    bits = X_bits[((input_row * shape.row_stride) + ((shape.first_column + column) * shape.column_stride))];
    is_nan = ((bits & magnitude_mask) > infinity_bits);
    key = (is_nan ? magnitude_mask : to_sort_key_7(bits, magnitude_mask));
    if ((shape.is_float32 != 0ll)) {
      key = _pack_entry_18(shape, column, (key + 2147483648ll), row);
    }
    out[((column * shape.n_rows) + row)] = key;
  }
}
extern "C" __global__ __launch_bounds__(256,2) void gather_sample_float64(SampleShape shape, long long* X_bits, long long* row_indices, long long* keys) {
  _gather_sample_20(shape, X_bits, row_indices, keys, 9223372036854775807ll, 9218868437227405312ll);
}
extern "C" __global__ __launch_bounds__(256,2) void pack_ranked_entries(SampleShape shape, long long* order) {
  long long index;
  long long rank = get_global_thread_index_11();
  if ((rank < (shape.n_columns * shape.n_rows))) {
    index = order[rank];
    order[rank] = _pack_entry_18(shape, (index / shape.n_rows), rank, (index % shape.n_rows));
  }
}
__device__ long long _get_row_24(SampleShape shape, long long entry) {
  return (entry & ((1ll << shape.row_bits) - 1ll));
}
__device__ long long _load_key_23(SampleShape shape, long long* entries, long long* keys, long long index) {
  if ((index >= shape.n_rows)) {
    return 9223372036854775807ll;
  }
  if ((shape.is_float32 == 0ll)) {
    return keys[_get_row_24(shape, entries[index])];
  }
  long long key = (((entries[index] >> shape.row_bits) & 4294967295ll) - 2147483648ll);
  return ((key == 2147483647ll) ? 9223372036854775807ll : key);
}
__device__ long long _load_weight_25(SampleShape shape, long long entry, int* quantized_weights) {
  return (long long)(((shape.has_weights != 0ll) ? quantized_weights[_get_row_24(shape, entry)] : 1));
}
__device__ long long scan_warp_sum_27(long long value, int log2_stride) {
  int step;
  long long lower_sum;
  for (int __it = log2_stride, __stop = 5, __step = 1; __it < __stop; __it += __step) {
    step = __it;
    lower_sum = __shfl_sync(4294967295u, value, (max((get_lane_index_9() - (1 << step)), 0)));
    if (((long long)(get_lane_index_9()) >= (long long)((1 << step)))) {
      { long long &_tmp_1 = value; _tmp_1 = (_tmp_1 + lower_sum); }
    }
  }
  return value;
}
__device__ int get_warp_index_29() {
  return (get_thread_index_3() >> 5);
}
__device__ void store_warp_result_28(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long sum_warp_results_30(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long scan_block_sum_26(long long value, long long* warp_results) {
  value = scan_warp_sum_27(value, 0);
  store_warp_result_28(value, warp_results);
  return (value + sum_warp_results_30(warp_results, get_warp_index_29()));
}
extern "C" __global__ __launch_bounds__(256,2) void find_runs(SampleShape shape, long long* entries, long long* keys, int* quantized_weights, long long* run_keys, long long* run_weights, long long* run_counts) {
   __shared__ long long find_runs_shared1[8];
  long long tile;
  long long first;
  long long stop;
  long long n_ends;
  long long weight;
  long long key;
  long long index;
  long long next_key;
  long long run;
  long long* warp_results = find_runs_shared1;
  long long start = (get_block_index_2() * shape.n_rows);
  long long n_runs = 0ll;
  long long total_weight = 0ll;
  #pragma unroll 1
  for (long long __it = 0, __stop = shape.n_rows, __step = 2048; __it < __stop; __it += __step) {
    tile = __it;
    first = (tile + (long long)((get_thread_index_3() * 8)));
    stop = (min((first + 8ll), shape.n_rows));
    n_ends = 0ll;
    weight = 0ll;
    key = _load_key_23(shape, (entries + start), (keys + start), first);
    #pragma unroll 1
    for (long long __it = first, __stop = stop, __step = 1; __it < __stop; __it += __step) {
      index = __it;
      next_key = _load_key_23(shape, (entries + start), (keys + start), (index + 1ll));
      { long long &_tmp_2 = n_ends; _tmp_2 = (_tmp_2 + (long long)((key != next_key))); }
      { long long &_tmp_3 = weight; _tmp_3 = (_tmp_3 + _load_weight_25(shape, entries[(start + index)], quantized_weights)); }
      key = next_key;
    }
    run = ((n_runs + scan_block_sum_26(n_ends, warp_results)) - n_ends);
    { long long &_tmp_4 = n_runs; _tmp_4 = (_tmp_4 + sum_warp_results_30(warp_results, 8)); }
    weight = ((total_weight + scan_block_sum_26(weight, warp_results)) - weight);
    { long long &_tmp_5 = total_weight; _tmp_5 = (_tmp_5 + sum_warp_results_30(warp_results, 8)); }
    key = _load_key_23(shape, (entries + start), (keys + start), first);
    #pragma unroll 1
    for (long long __it = first, __stop = stop, __step = 1; __it < __stop; __it += __step) {
      index = __it;
      next_key = _load_key_23(shape, (entries + start), (keys + start), (index + 1ll));
      { long long &_tmp_6 = weight; _tmp_6 = (_tmp_6 + _load_weight_25(shape, entries[(start + index)], quantized_weights)); }
      if ((key != next_key)) {
        run_keys[(start + run)] = key;
        run_weights[(start + run)] = weight;
        { long long &_tmp_7 = run; _tmp_7 = (_tmp_7 + (long long)(1)); }
      }
      key = next_key;
    }
  }
  if (((long long)(get_thread_index_3()) == 0ll)) {
    run_counts[get_block_index_2()] = n_runs;
  }
}
__device__ long long _count_below_33(long long* sorted_values, long long size, long long bound) {
  long long middle;
  long long low = 0ll;
  long long high = size;
  #pragma unroll 1
  while ((low < high)) {
    middle = ((low + high) >> 1ll);
    if ((sorted_values[middle] < bound)) {
      low = (middle + 1ll);
    }
    else {
      high = middle;
    }
  }
  return low;
}
__device__ void _list_candidates_32(long long* run_weights, long long n_runs, long long grid_size, int* lists) {
  long long index;
  long long quantile;
  long long run;
  #pragma unroll 1
  for (long long __it = get_thread_index_3(), __stop = grid_size, __step = 256; __it < __stop; __it += __step) {
    index = __it;
    quantile = ((run_weights[(n_runs - 1ll)] * index) / grid_size);
    run = _count_below_33(run_weights, n_runs, (quantile + 1ll));
    lists[index] = (int)((min((max((run - 1ll), 0ll)), (n_runs - 2ll))));
    lists[(grid_size + index)] = (int)((min(run, (n_runs - 2ll))));
    lists[((2ll * grid_size) + index)] = (int)((min(((n_runs * index) / grid_size), (n_runs - 2ll))));
  }
  __syncthreads();
}
__device__ long long _count_below_35(int* sorted_values, long long size, long long bound) {
  long long middle;
  long long low = 0ll;
  long long high = size;
  #pragma unroll 1
  while ((low < high)) {
    middle = ((low + high) >> 1ll);
    if (((long long)(sorted_values[middle]) < bound)) {
      low = (middle + 1ll);
    }
    else {
      high = middle;
    }
  }
  return low;
}
__device__ void _merge_candidates_34(int* lists, long long grid_size, int* merged) {
  long long index;
  long long rank;
  int other;
  long long bound;
  #pragma unroll 1
  for (long long __it = get_thread_index_3(), __stop = (3ll * grid_size), __step = 256; __it < __stop; __it += __step) {
    index = __it;
    rank = (index % grid_size);
    #pragma unroll 1
    for (int __it = 0, __stop = 3, __step = 1; __it < __stop; __it += __step) {
      other = __it;
      if (((long long)(other) != (index / grid_size))) {
        bound = ((long long)(lists[index]) + (long long)(((long long)(other) < (index / grid_size))));
        { long long &_tmp_1 = rank; _tmp_1 = (_tmp_1 + _count_below_35((lists + ((long long)(other) * grid_size)), grid_size, bound)); }
      }
    }
    merged[rank] = lists[index];
  }
  __syncthreads();
}
__device__ void store_warp_result_38(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long sum_warp_results_39(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long scan_block_sum_37(long long value, long long* warp_results) {
  value = scan_warp_sum_27(value, 0);
  store_warp_result_38(value, warp_results);
  return (value + sum_warp_results_39(warp_results, get_warp_index_29()));
}
__device__ long long _drop_duplicates_36(int* merged, long long size, long long* run_weights, int* distinct, long long* warp_results) {
  long long tile;
  long long index;
  bool is_first;
  long long rank;
  long long n_distinct = 0ll;
  #pragma unroll 1
  for (long long __it = 0, __stop = size, __step = 256; __it < __stop; __it += __step) {
    tile = __it;
    index = (tile + (long long)(get_thread_index_3()));
    is_first = ((index < size) && ((index == 0ll) || (run_weights[merged[index]] != run_weights[merged[(index - 1ll)]])));
    rank = (n_distinct + scan_block_sum_37((long long)(is_first), warp_results));
    { long long &_tmp_1 = n_distinct; _tmp_1 = (_tmp_1 + sum_warp_results_39(warp_results, 8)); }
    if (is_first) {
      distinct[(rank - 1ll)] = merged[index];
    }
  }
  __syncthreads();
  return n_distinct;
}
__device__ void _compute_weights_40(long long* run_weights, long long n_runs, int* candidates, long long n_candidates, long long* weights) {
  long long index;
  long long weight;
  #pragma unroll 1
  for (long long __it = get_thread_index_3(), __stop = (n_candidates + 1ll), __step = 256; __it < __stop; __it += __step) {
    index = __it;
    weight = run_weights[((index < n_candidates) ? (long long)(candidates[index]) : (n_runs - 1ll))];
    weights[index] = (weight - ((index > 0ll) ? run_weights[candidates[(index - 1ll)]] : 0ll));
  }
  __syncthreads();
}
__device__ long long reduce_warp_max_43(long long value) {
  int step;
  long long other;
  #pragma unroll
  for (int __it = 0, __stop = 5, __step = 1; __it < __stop; __it += __step) {
    step = __it;
    other = __shfl_sync(4294967295u, value, (get_lane_index_9() ^ (1 << step)));
    value = (max(value, other));
  }
  return value;
}
__device__ long long reduce_block_max_42(long long value, long long* warp_results) {
  int warp;
  store_warp_result_38(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ long long reduce_warp_sum_45(long long value) {
  int step;
  #pragma unroll
  for (int __it = 0, __stop = 5, __step = 1; __it < __stop; __it += __step) {
    step = __it;
    { long long &_tmp_1 = value; _tmp_1 = (_tmp_1 + __shfl_sync(4294967295u, value, (get_lane_index_9() ^ (1 << step)))); }
  }
  return value;
}
__device__ long long reduce_block_sum_44(long long value, long long* warp_results) {
  store_warp_result_38(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_39(warp_results, 8);
}
__device__ bool is_light_weight_46(long long weight, long long remaining_weight, long long max_bins, long long n_heavy) {
  double mean_weight = (static_cast<double>((double)(remaining_weight)) / static_cast<double>((double)((max_bins - n_heavy))));
  return ((n_heavy == ((max_bins - 1ll) / 2ll)) || ((double)(weight) <= mean_weight));
}
__device__ long long _find_max_light_weight_41(long long* weights, long long size, long long total, long long max_bins, long long* warp_results) {
  long long heaviest;
  long long n_tied;
  long long index;
  long long _;
  long long n_heavy = 0ll;
  long long ceiling = 9223372036854775807ll;
  #pragma unroll 1
  while (true) {
    heaviest = 0ll;
    n_tied = 0ll;
    #pragma unroll 1
    for (long long __it = get_thread_index_3(), __stop = size, __step = 256; __it < __stop; __it += __step) {
      index = __it;
      heaviest = (max(heaviest, ((weights[index] < ceiling) ? weights[index] : 0ll)));
    }
    heaviest = reduce_block_max_42(heaviest, warp_results);
    #pragma unroll 1
    for (long long __it = get_thread_index_3(), __stop = size, __step = 256; __it < __stop; __it += __step) {
      index = __it;
      { long long &_tmp_1 = n_tied; _tmp_1 = (_tmp_1 + (long long)((weights[index] == heaviest))); }
    }
    n_tied = reduce_block_sum_44(n_tied, warp_results);
    #pragma unroll 1
    for (long long __it = 0, __stop = (max(n_tied, 1ll)), __step = 1; __it < __stop; __it += __step) {
      _ = __it;
      if (is_light_weight_46(heaviest, total, max_bins, n_heavy)) {
        return heaviest;
      }
      { long long &_tmp_2 = n_heavy; _tmp_2 = (_tmp_2 + (long long)(1)); }
      { long long &_tmp_3 = total; _tmp_3 = (_tmp_3 - heaviest); }
    }
    ceiling = heaviest;
  }
}
__device__ long long _select_heavy_47(long long* weights, long long n_candidates, long long max_light_weight, int* is_selected, long long* warp_results) {
  long long index;
  long long n_selected = 0ll;
  #pragma unroll 1
  for (long long __it = get_thread_index_3(), __stop = n_candidates, __step = 256; __it < __stop; __it += __step) {
    index = __it;
    if (((max(weights[index], weights[(index + 1ll)])) > max_light_weight)) {
      is_selected[index] = 1;
      { long long &_tmp_1 = n_selected; _tmp_1 = (_tmp_1 + (long long)(1)); }
    }
  }
  return reduce_block_sum_44(n_selected, warp_results);
}
__device__ void _accumulate_light_weights_48(long long* weights, long long size, long long max_light_weight, long long* warp_results) {
  long long tile;
  long long index;
  long long weight;
  long long prefix_sum;
  long long total = 0ll;
  #pragma unroll 1
  for (long long __it = 0, __stop = size, __step = 256; __it < __stop; __it += __step) {
    tile = __it;
    index = (tile + (long long)(get_thread_index_3()));
    weight = (((index < size) && (weights[index] <= max_light_weight)) ? weights[index] : 0ll);
    prefix_sum = (total + scan_block_sum_37(weight, warp_results));
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + sum_warp_results_39(warp_results, 8)); }
    if ((index < size)) {
      weights[index] = prefix_sum;
    }
  }
  __syncthreads();
}
__device__ double compute_quantile_weight_50(long long step, long long n_steps, long long total, double tail_refinement) {
  double fraction = (static_cast<double>((double)(step)) / static_cast<double>((double)((n_steps + 1ll))));
  double smoothstep = ((fraction * fraction) * (3.0 - (2.0 * fraction)));
  return ((double)(total) * (fraction + (tail_refinement * (smoothstep - fraction))));
}
__device__ bool is_next_candidate_closer_51(long long weight, long long next_weight, double quantile_weight) {
  return ((static_cast<double>((double)((weight + next_weight))) / static_cast<double>(2.0)) < quantile_weight);
}
__device__ void _select_quantiles_49(long long* prefix_sums, long long n_candidates, long long n_steps, double tail_refinement, int* is_selected) {
  long long step;
  double target;
  long long low;
  long long high;
  long long middle;
  #pragma unroll 1
  for (long long __it = (get_thread_index_3() + 1), __stop = (n_steps + 1ll), __step = 256; __it < __stop; __it += __step) {
    step = __it;
    target = compute_quantile_weight_50(step, n_steps, prefix_sums[n_candidates], tail_refinement);
    low = 0ll;
    high = (n_candidates - 1ll);
    #pragma unroll 1
    while ((low < high)) {
      middle = ((low + high) >> 1ll);
      if (is_next_candidate_closer_51(prefix_sums[middle], prefix_sums[(middle + 1ll)], target)) {
        low = (middle + 1ll);
      }
      else {
        high = middle;
      }
    }
    atomicAdd(&is_selected[low], 1);
  }
  __syncthreads();
}
__device__ double decode_float32_magnitude_53(long long bits) {
  if ((bits < 8388608ll)) {
    return ((double)(bits) * 1.401298464324817e-45);
  }
  if ((bits >= 2139095040ll)) {
    return __longlong_as_double(((bits << 29ll) | 9218868437227405312ll));
  }
  return __longlong_as_double(((bits << 29ll) + 4035225266123964416ll));
}
__device__ double decode_sort_key_52(long long key, long long is_float32) {
  long long bits = (max(key, (-key)));
  double magnitude = ((is_float32 != 0ll) ? decode_float32_magnitude_53(bits) : __longlong_as_double(bits));
  return ((key < 0ll) ? (-magnitude) : magnitude);
}
extern "C" __global__ __launch_bounds__(256,2) void select_brackets(SampleShape shape, long long max_bins, double tail_refinement, long long* run_keys, long long* run_weights, long long* run_counts, long long* scratch, double* brackets) {
   __shared__ long long select_brackets_shared1[8];
   __shared__ int select_brackets_shared2[3072];
   __shared__ int select_brackets_shared3[3072];
  long long grid_size;
  long long index;
  long long* weights;
  long long max_light_weight;
  long long n_steps;
  long long tile;
  long long candidate;
  long long is_selected;
  long long pair;
  long long side;
  long long key;
  long long* warp_results = select_brackets_shared1;
  int* candidates = select_brackets_shared2;
  int* buffer = select_brackets_shared3;
  long long start = (get_block_index_2() * shape.n_rows);
  long long n_runs = run_counts[get_block_index_2()];
  double* out = (brackets + ((get_block_index_2() * max_bins) * 2ll));
  long long n_candidates = 0ll;
  if ((n_runs > 1ll)) {
    grid_size = (min(shape.n_rows, 1024ll));
    _list_candidates_32((run_weights + start), n_runs, grid_size, candidates);
    _merge_candidates_34(candidates, grid_size, buffer);
    n_candidates = _drop_duplicates_36(buffer, (3ll * grid_size), (run_weights + start), candidates, warp_results);
  }
  #pragma unroll 1
  for (long long __it = get_thread_index_3(), __stop = n_candidates, __step = 256; __it < __stop; __it += __step) {
    index = __it;
    buffer[index] = (int)((n_candidates < max_bins));
  }
  if ((n_candidates >= max_bins)) {
    weights = (scratch + start);
    _compute_weights_40((run_weights + start), n_runs, candidates, n_candidates, weights);
    max_light_weight = _find_max_light_weight_41(weights, (n_candidates + 1ll), run_weights[((start + n_runs) - 1ll)], max_bins, warp_results);
    n_steps = (max_bins - 1ll);
    { long long &_tmp_4 = n_steps; _tmp_4 = (_tmp_4 - _select_heavy_47(weights, n_candidates, max_light_weight, buffer, warp_results)); }
    _accumulate_light_weights_48(weights, (n_candidates + 1ll), max_light_weight, warp_results);
    _select_quantiles_49(weights, n_candidates, n_steps, tail_refinement, buffer);
  }
  long long n_selected = 0ll;
  #pragma unroll 1
  for (long long __it = 0, __stop = n_candidates, __step = 256; __it < __stop; __it += __step) {
    tile = __it;
    candidate = (tile + (long long)(get_thread_index_3()));
    is_selected = (long long)(((candidate < n_candidates) && ((long long)(buffer[candidate]) != 0ll)));
    pair = (n_selected + scan_block_sum_37(is_selected, warp_results));
    { long long &_tmp_5 = n_selected; _tmp_5 = (_tmp_5 + sum_warp_results_39(warp_results, 8)); }
    #pragma unroll 1
    for (long long __it = 0, __stop = (2ll * is_selected), __step = 1; __it < __stop; __it += __step) {
      side = __it;
      key = run_keys[((start + (long long)(candidates[candidate])) + side)];
      out[((2ll * pair) + side)] = decode_sort_key_52(key, shape.is_float32);
    }
  }
  if (((long long)(get_thread_index_3()) == 0ll)) {
    out[0] = (double)(n_selected);
  }
}
__device__ long long get_global_thread_count_55() {
  return ((long long)(gridDim.x) * 256ll);
}
extern "C" __global__ __launch_bounds__(256,2) void fill_default_bins(long long n_features, long long n_block_rows, long long n_rows, long long first_row, unsigned char* default_bins, unsigned char* X_binned) {
  long long carry;
  long long feature = (get_global_thread_index_11() / n_block_rows);
  long long row = (get_global_thread_index_11() % n_block_rows);
  long long feature_step = (get_global_thread_count_55() / n_block_rows);
  long long row_step = (get_global_thread_count_55() % n_block_rows);
  while ((feature < n_features)) {
    X_binned[(((feature * n_rows) + first_row) + row)] = default_bins[feature];
    carry = (long long)(((row + row_step) >= n_block_rows));
    { long long &_tmp_1 = feature; _tmp_1 = (_tmp_1 + (feature_step + carry)); }
    { long long &_tmp_2 = row; _tmp_2 = (_tmp_2 + (row_step - (carry * n_block_rows))); }
  }
}
extern "C" __global__ __launch_bounds__(256,2) void bin_stored_entries(long long n_block_rows, long long n_rows, long long first_row, long long* row_starts, int* column_indices, double* values, int* positions, long long* threshold_starts, double* thresholds, unsigned char* X_binned) {
  long long entry;
  int column;
  double value;
  long long low;
  long long high;
  long long middle;
  long long row = (get_global_thread_index_11() / 32ll);
  if ((row >= n_block_rows)) {
    return;
  }
  for (long long __it = (row_starts[row] + (long long)(get_lane_index_9())), __stop = row_starts[(row + 1ll)], __step = 32; __it < __stop; __it += __step) {
    entry = __it;
    column = column_indices[entry];
    if (((long long)(positions[column]) >= 0ll)) {
      value = values[entry];
      low = threshold_starts[column];
      high = threshold_starts[(column + 1)];
      while ((low < high)) {
        middle = ((low + high) >> 1ll);
        if ((thresholds[middle] < value)) {
          low = (middle + 1ll);
        }
        else {
          high = middle;
        }
      }
      X_binned[((((long long)(positions[column]) * n_rows) + first_row) + row)] = (unsigned char)(((value == value) ? ((low - threshold_starts[column]) + 1ll) : 0ll));
    }
  }
}
__device__ double _load_initial_58(PredictionShape shape, double* initial, long long output, long long row) {
  return initial[((shape.starts_from_baseline != 0ll) ? output : ((output * shape.n_rows) + row))];
}
__device__ long long get_feature_60(long long node) {
  return ((node >> 9ll) & 8388607ll);
}
__device__ long long get_bin_threshold_61(long long node) {
  return ((node >> 1ll) & 255ll);
}
__device__ long long get_bitset_index_62(long long node, long long node_index, long long bin_index) {
  return (((4ll * node_index) * (long long)((get_bin_threshold_61(node) == 255ll))) + (bin_index >> 6ll));
}
__device__ long long get_missing_go_right_64(long long node) {
  return (node & 1ll);
}
__device__ bool goes_left_65(long long bin_index, long long missing_go_right, long long bin_threshold) {
  return ((bin_index >= missing_go_right) & (bin_index <= bin_threshold));
}
__device__ long long get_left_child_66(long long node) {
  return (node >> 32ll);
}
__device__ long long is_in_bitset_67(long long bin_index, long long word) {
  return ((word >> (bin_index & 63ll)) & 1ll);
}
__device__ long long where_68(bool condition, long long if_true, long long if_false) {
  return (condition ? if_true : if_false);
}
__device__ long long select_child_63(long long node, long long bin_index, long long word) {
  long long in_range = (long long)(goes_left_65(bin_index, get_missing_go_right_64(node), get_bin_threshold_61(node)));
  return ((get_left_child_66(node) + 1ll) - where_68((get_bin_threshold_61(node) == 255ll), is_in_bitset_67(bin_index, word), in_range));
}
__device__ long long find_leaf_59(long long* nodes, long long* bitsets, long long root, unsigned char* row_bins, long long feature_stride) {
  long long bin_index;
  long long word;
  long long index = 0ll;
  long long node = nodes[root];
  while ((node != 0ll)) {
    bin_index = (long long)(row_bins[(get_feature_60(node) * feature_stride)]);
    word = ((get_bin_threshold_61(node) == 255ll) ? bitsets[get_bitset_index_62(node, (root + index), bin_index)] : 0ll);
    index = select_child_63(node, bin_index, word);
    node = nodes[(root + index)];
  }
  return index;
}
extern "C" __global__ __launch_bounds__(256,2) void predict_few_rows(PredictionShape shape, long long* trees_nodes, double* trees_values, long long* trees_offsets, long long* trees_bitsets, unsigned char* X_binned, double* initial, double* raw_predictions) {
  FlatTrees trees = {trees_nodes, trees_values, trees_offsets, trees_bitsets};
   __shared__ double predict_few_rows_shared1[256];
  long long first;
  long long root;
  long long leaf;
  int term;
  double* terms = predict_few_rows_shared1;
  long long output = (get_block_index_2() % shape.n_outputs);
  long long row = (get_block_index_2() / shape.n_outputs);
  double* leaf_values = (trees.values + ((output % shape.outputs_per_tree) * shape.n_nodes));
  long long tree_step = (shape.n_outputs / shape.outputs_per_tree);
  long long first_tree = (shape.first_tree + (output / shape.outputs_per_tree));
  double total = (((long long)(get_thread_index_3()) == 0ll) ? _load_initial_58(shape, initial, output, row) : 0.0);
  for (long long __it = 0, __stop = shape.n_iterations, __step = 256; __it < __stop; __it += __step) {
    first = __it;
    if (((first + (long long)(get_thread_index_3())) < shape.n_iterations)) {
      root = trees.offsets[(first_tree + ((first + (long long)(get_thread_index_3())) * tree_step))];
      leaf = find_leaf_59(trees.nodes, trees.bitsets, root, (X_binned + row), shape.n_rows);
      terms[get_thread_index_3()] = leaf_values[(root + leaf)];
    }
    __syncthreads();
    if (((long long)(get_thread_index_3()) == 0ll)) {
      for (int __it = 0, __stop = (int)((min((shape.n_iterations - first), 256ll))), __step = 1; __it < __stop; __it += __step) {
        term = __it;
        { double &_tmp_2 = total; _tmp_2 = (_tmp_2 + terms[term]); }
      }
    }
    __syncthreads();
  }
  if (((long long)(get_thread_index_3()) == 0ll)) {
    raw_predictions[((output * shape.n_rows) + row)] = total;
  }
}
__device__ long long is_in_bitset_72(int bin_index, long long word) {
  return ((word >> (long long)((bin_index & 63))) & 1ll);
}
__device__ int _descend_71(int index, int node, int feature_bits, unsigned char* bins, long long stride, bool has_bitsets, long long* bitsets) {
  long long word;
  int bin_index = (int)(bins[((long long)(((node >> 8) & ((1 << feature_bits) - 1))) * stride)]);
  int left_child = (index + ((node & 2147483647) >> (8 + feature_bits)));
  if (((has_bitsets && ((long long)((node & 255)) == 0ll)) && ((long long)(node) != 0ll))) {
    word = bitsets[((4ll * (long long)(index)) + (long long)((bin_index >> 6)))];
    return ((left_child + 1) - (int)(is_in_bitset_72(bin_index, word)));
  }
  return (left_child + ((((bin_index + (node >> 31)) & 255) + (node & 255)) >> 8));
}
__device__ double _sum_trees_70(PredictionShape shape, long long output, double total, int* nodes, FlatTrees trees, int feature_bits, unsigned char* bins, long long stride, bool has_bitsets) {
  long long iteration;
  int index0;
  int index1;
  int index2;
  int index3;
  int node0;
  int node1;
  int node2;
  int node3;
  int index;
  int node;
  double* leaf_values = (trees.values + ((output % shape.outputs_per_tree) * shape.n_nodes));
  long long step = (shape.n_outputs / shape.outputs_per_tree);
  long long* roots = (trees.offsets + (shape.first_tree + (output / shape.outputs_per_tree)));
  long long n_grouped = (shape.n_iterations - (shape.n_iterations % 4ll));
  for (long long __it = 0, __stop = n_grouped, __step = 4; __it < __stop; __it += __step) {
    iteration = __it;
    index0 = (int)(roots[(iteration * step)]);
    index1 = (int)(roots[((iteration + 1ll) * step)]);
    index2 = (int)(roots[((iteration + 2ll) * step)]);
    index3 = (int)(roots[((iteration + 3ll) * step)]);
    node0 = nodes[index0];
    node1 = nodes[index1];
    node2 = nodes[index2];
    node3 = nodes[index3];
    while (((long long)((((node0 | node1) | node2) | node3)) != 0ll)) {
      index0 = _descend_71(index0, node0, feature_bits, bins, stride, has_bitsets, trees.bitsets);
      index1 = _descend_71(index1, node1, feature_bits, bins, stride, has_bitsets, trees.bitsets);
      index2 = _descend_71(index2, node2, feature_bits, bins, stride, has_bitsets, trees.bitsets);
      index3 = _descend_71(index3, node3, feature_bits, bins, stride, has_bitsets, trees.bitsets);
      node0 = nodes[index0];
      node1 = nodes[index1];
      node2 = nodes[index2];
      node3 = nodes[index3];
    }
    total = ((total + leaf_values[index0]) + leaf_values[index1]);
    total = ((total + leaf_values[index2]) + leaf_values[index3]);
  }
  for (long long __it = n_grouped, __stop = shape.n_iterations, __step = 1; __it < __stop; __it += __step) {
    iteration = __it;
    index = (int)(roots[(iteration * step)]);
    node = nodes[index];
    while (((long long)(node) != 0ll)) {
      index = _descend_71(index, node, feature_bits, bins, stride, has_bitsets, trees.bitsets);
      node = nodes[index];
    }
    { double &_tmp_1 = total; _tmp_1 = (_tmp_1 + leaf_values[index]); }
  }
  return total;
}
__device__ int _descend_74(int index, int node, int feature_bits, unsigned char* bins, int stride, bool has_bitsets, long long* bitsets) {
  long long word;
  int bin_index = (int)(bins[(((node >> 8) & ((1 << feature_bits) - 1)) * stride)]);
  int left_child = (index + ((node & 2147483647) >> (8 + feature_bits)));
  if (((has_bitsets && ((long long)((node & 255)) == 0ll)) && ((long long)(node) != 0ll))) {
    word = bitsets[((4ll * (long long)(index)) + (long long)((bin_index >> 6)))];
    return ((left_child + 1) - (int)(is_in_bitset_72(bin_index, word)));
  }
  return (left_child + ((((bin_index + (node >> 31)) & 255) + (node & 255)) >> 8));
}
__device__ double _sum_trees_73(PredictionShape shape, long long output, double total, int* nodes, FlatTrees trees, int feature_bits, unsigned char* bins, int stride, bool has_bitsets) {
  long long iteration;
  int index0;
  int index1;
  int index2;
  int index3;
  int node0;
  int node1;
  int node2;
  int node3;
  int index;
  int node;
  double* leaf_values = (trees.values + ((output % shape.outputs_per_tree) * shape.n_nodes));
  long long step = (shape.n_outputs / shape.outputs_per_tree);
  long long* roots = (trees.offsets + (shape.first_tree + (output / shape.outputs_per_tree)));
  long long n_grouped = (shape.n_iterations - (shape.n_iterations % 4ll));
  for (long long __it = 0, __stop = n_grouped, __step = 4; __it < __stop; __it += __step) {
    iteration = __it;
    index0 = (int)(roots[(iteration * step)]);
    index1 = (int)(roots[((iteration + 1ll) * step)]);
    index2 = (int)(roots[((iteration + 2ll) * step)]);
    index3 = (int)(roots[((iteration + 3ll) * step)]);
    node0 = nodes[index0];
    node1 = nodes[index1];
    node2 = nodes[index2];
    node3 = nodes[index3];
    while (((long long)((((node0 | node1) | node2) | node3)) != 0ll)) {
      index0 = _descend_74(index0, node0, feature_bits, bins, stride, has_bitsets, trees.bitsets);
      index1 = _descend_74(index1, node1, feature_bits, bins, stride, has_bitsets, trees.bitsets);
      index2 = _descend_74(index2, node2, feature_bits, bins, stride, has_bitsets, trees.bitsets);
      index3 = _descend_74(index3, node3, feature_bits, bins, stride, has_bitsets, trees.bitsets);
      node0 = nodes[index0];
      node1 = nodes[index1];
      node2 = nodes[index2];
      node3 = nodes[index3];
    }
    total = ((total + leaf_values[index0]) + leaf_values[index1]);
    total = ((total + leaf_values[index2]) + leaf_values[index3]);
  }
  for (long long __it = n_grouped, __stop = shape.n_iterations, __step = 1; __it < __stop; __it += __step) {
    iteration = __it;
    index = (int)(roots[(iteration * step)]);
    node = nodes[index];
    while (((long long)(node) != 0ll)) {
      index = _descend_74(index, node, feature_bits, bins, stride, has_bitsets, trees.bitsets);
      node = nodes[index];
    }
    { double &_tmp_1 = total; _tmp_1 = (_tmp_1 + leaf_values[index]); }
  }
  return total;
}
extern "C" __global__ __launch_bounds__(256,2) void predict_many_rows(PredictionShape shape, long long n_cached_features, long long feature_bits, long long has_bitsets, int* nodes, long long* trees_nodes, double* trees_values, long long* trees_offsets, long long* trees_bitsets, unsigned char* X_binned, double* initial, double* raw_predictions) {
  FlatTrees trees = {trees_nodes, trees_values, trees_offsets, trees_bitsets};
  extern  __shared__ unsigned char predict_many_rows_shared1[];
  int feature;
  unsigned char* shared_bins = predict_many_rows_shared1;
  long long output = (get_block_index_2() % shape.n_outputs);
  long long row = (((get_block_index_2() / shape.n_outputs) * 256ll) + (long long)(get_thread_index_3()));
  if ((row >= shape.n_rows)) {
    return;
  }
  unsigned char* bins = (shared_bins + (((4 * get_lane_index_9()) + (get_warp_index_29() & 3)) + (((get_warp_index_29() >> 2) * 4) * 32)));
  for (int __it = 0, __stop = (int)(n_cached_features), __step = 1; __it < __stop; __it += __step) {
    feature = __it;
    bins[(feature * 256)] = X_binned[(((long long)(feature) * shape.n_rows) + row)];
  }
  double total = _load_initial_58(shape, initial, output, row);
  int width = (int)(feature_bits);
  if ((n_cached_features == 0ll)) {
    total = _sum_trees_70(shape, output, total, nodes, trees, width, (X_binned + row), shape.n_rows, true);
  }
  else {
    if ((has_bitsets != 0ll)) {
      total = _sum_trees_73(shape, output, total, nodes, trees, width, bins, 256, true);
    }
    else {
      total = _sum_trees_73(shape, output, total, nodes, trees, width, bins, 256, false);
    }
  }
  raw_predictions[((output * shape.n_rows) + row)] = total;
}
__device__ double where_78(bool condition, double if_true, double if_false) {
  return (condition ? if_true : if_false);
}
__device__ double clip_77(double x, double lower, double upper) {
  return where_78((x < lower), lower, where_78((x > upper), upper, x));
}
__device__ double power_of_two_79(long long n) {
  return __longlong_as_double(((n + 1023ll) << 52ll));
}
__device__ double exp_76(double x) {
  double bounded = clip_77(x, -700.0, 700.0);
  double exponent = rint((bounded * 1.4426950408889634));
  double r = ((bounded - (exponent * 0.693145751953125)) - (exponent * 1.4286068203094173e-06));
  double r2 = (r * r);
  double even = (665280.0 + (r2 * (75600.0 + (r2 * (840.0 + r2)))));
  double odd = (r * (332640.0 + (r2 * (10080.0 + (r2 * 42.0)))));
  return ((static_cast<double>((even + odd)) / static_cast<double>((even - odd))) * power_of_two_79((long long)(exponent)));
}
extern "C" __global__ __launch_bounds__(256,2) void apply_sigmoid(long long n_rows, double* raw_predictions, double* probabilities) {
  long long row = get_global_thread_index_11();
  if ((row < n_rows)) {
    probabilities[row] = (static_cast<double>(1.0) / static_cast<double>((1.0 + exp_76(raw_predictions[row]))));
    probabilities[(n_rows + row)] = (static_cast<double>(1.0) / static_cast<double>((1.0 + exp_76((-raw_predictions[row])))));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void apply_positive_sigmoid(long long size, double* raw_predictions, double* probabilities, double scale) {
  long long index = get_global_thread_index_11();
  if ((index < size)) {
    probabilities[index] = (static_cast<double>(1.0) / static_cast<double>((1.0 + exp_76(((-raw_predictions[index]) * scale)))));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void apply_softmax(long long n_classes, long long n_rows, double* raw_predictions, double* probabilities) {
  long long index;
  double exponential;
  long long row = get_global_thread_index_11();
  if ((row >= n_rows)) {
    return;
  }
  double maximum = raw_predictions[row];
  for (long long __it = (row + n_rows), __stop = (n_classes * n_rows), __step = n_rows; __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    index = __it;
    maximum = ((raw_predictions[index] > maximum) ? raw_predictions[index] : maximum);
  }
  double total = 0.0;
  for (long long __it = row, __stop = (n_classes * n_rows), __step = n_rows; __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    index = __it;
    exponential = exp_76((raw_predictions[index] - maximum));
    probabilities[index] = exponential;
    { double &_tmp_1 = total; _tmp_1 = (_tmp_1 + exponential); }
  }
  for (long long __it = row, __stop = (n_classes * n_rows), __step = n_rows; __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    index = __it;
    probabilities[index] = (static_cast<double>(probabilities[index]) / static_cast<double>(total));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void compute_exp(long long size, double* x, double* out) {
  long long index = get_global_thread_index_11();
  if ((index < size)) {
    out[index] = exp_76(x[index]);
  }
}
__device__ int load_weight_84(int* weights, long long row) {
  return (!(weights) ? 1 : weights[row]);
}
__device__ double softmax_gradient_86(double y, double probability, LossParams params) {
  return where_78((y == params.parameter), (probability - 1.0), probability);
}
__device__ double softmax_hessian_88(double y, double probability, LossParams params) {
  return (probability * (1.0 - probability));
}
__device__ double derive_hessian_87(long long encoding, double stored_value) {
  if ((encoding >= 3ll)) {
    return softmax_hessian_88(0.0, fabs(stored_value), (LossParams{0.0, 0.0}));
  }
  return ((encoding == 2ll) ? fabs(stored_value) : 1.0);
}
__device__ double apply_real_weight_89(GradientSource source, long long row, double value) {
  return (!(source.real_weights) ? value : (value * source.real_weights[row]));
}
__device__ double load_stat_85(GradientSource source, int stat_index, long long n_rows, long long row) {
  double value = 1.0;
  if (((long long)(stat_index) > 0ll)) {
    value = source.values[(((long long)((stat_index - 1)) * n_rows) + row)];
    if ((source.encoding == 4ll)) {
      value = softmax_gradient_86((double)((value < 0.0)), fabs(value), (LossParams{1.0, 0.0}));
    }
  }
  else {
    if ((source.encoding == 0ll)) {
      value = source.hessians[row];
    }
    else {
      if ((source.encoding != 1ll)) {
        value = derive_hessian_87(source.encoding, source.values[row]);
      }
    }
  }
  return apply_real_weight_89(source, row, value);
}
__device__ long long get_biased_exponent_91(double magnitude) {
  return (__double_as_longlong(magnitude) >> 52ll);
}
__device__ PartialRange extend_range_90(PartialRange partial, double value, int frequency) {
  long long exponent = get_biased_exponent_91(fabs(value));
  return (PartialRange{(max(partial.max_bits, __double_as_longlong(fabs(value)))), (partial.exponent_sum + (exponent * (long long)(frequency))), (partial.n_nonzero + (long long)(((exponent > 0ll) ? frequency : 0)))});
}
__device__ double load_stat_92(GradientSource source, long long stat_index, long long n_rows, long long row) {
  double value = 1.0;
  if ((stat_index > 0ll)) {
    value = source.values[(((stat_index - 1ll) * n_rows) + row)];
    if ((source.encoding == 4ll)) {
      value = softmax_gradient_86((double)((value < 0.0)), fabs(value), (LossParams{1.0, 0.0}));
    }
  }
  else {
    if ((source.encoding == 0ll)) {
      value = source.hessians[row];
    }
    else {
      if ((source.encoding != 1ll)) {
        value = derive_hessian_87(source.encoding, source.values[row]);
      }
    }
  }
  return apply_real_weight_89(source, row, value);
}
__device__ void store_warp_result_96(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_95(long long value, long long* warp_results) {
  int warp;
  store_warp_result_96(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_94(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_95(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
__device__ long long sum_warp_results_99(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_98(long long value, long long* warp_results) {
  store_warp_result_96(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_99(warp_results, 8);
}
__device__ void accumulate_sum_97(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_sum = reduce_block_sum_98(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicAdd(&totals[index], (unsigned long long)(block_sum));
  }
}
__device__ void accumulate_range_93(unsigned long long* totals, PartialRange partial, long long* warp_results) {
  accumulate_max_94(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_97(totals, 1, partial.exponent_sum, warp_results);
  accumulate_sum_97(totals, 2, partial.n_nonzero, warp_results);
}
extern "C" __global__ __launch_bounds__(256,2) void compute_gradient_range(long long n_rows, long long n_float_stats, double* source_values, double* source_hessians, double* source_real_weights, long long source_encoding, int* frequency_weights, unsigned long long* ranges) {
  GradientSource source = {source_values, source_hessians, source_real_weights, source_encoding};
   __shared__ long long compute_gradient_range_shared1[8];
  long long row;
  int frequency;
  long long stat_index;
  double gradient;
  long long* warp_results = compute_gradient_range_shared1;
  PartialRange hessian_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  PartialRange gradient_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    frequency = load_weight_84(frequency_weights, row);
    hessian_range = extend_range_90(hessian_range, load_stat_85(source, 0, n_rows, row), frequency);
    #pragma unroll 1
    for (long long __it = 1, __stop = n_float_stats, __step = 1; __it < __stop; __it += __step) {
      stat_index = __it;
      gradient = load_stat_92(source, stat_index, n_rows, row);
      gradient_range = extend_range_90(gradient_range, gradient, frequency);
    }
  }
  accumulate_range_93(ranges, hessian_range, warp_results);
  accumulate_range_93((ranges + 3), gradient_range, warp_results);
}
__device__ int load_node_index_101(NodeIndices indices, long long row) {
  if ((!!(indices.uint8s))) {
    return (int)(indices.uint8s[row]);
  }
  return (!(indices.int16s) ? indices.int32s[row] : (int)(indices.int16s[row]));
}
__device__ double load_target_102(Targets targets, long long row) {
  return (!(targets.labels) ? targets.values[row] : (double)(targets.labels[row]));
}
extern "C" __global__ __launch_bounds__(256,2) void compute_softmax(long long n_rows, long long n_classes, double* targets_values, unsigned char* targets_labels, double* raw_predictions, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, long long leaves_stride, double* leaf_values, long long n_nodes, double* signed_probabilities, double* true_class_probabilities) {
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  Targets targets = {targets_values, targets_labels};
  long long k;
  double prediction;
  int leaf;
  double exponential;
  double probability;
  long long row = get_global_thread_index_11();
  if ((row >= n_rows)) {
    return;
  }
  double max_prediction = 0.0;
  for (long long __it = 0, __stop = n_classes, __step = 1; __it < __stop; __it += __step) {
    k = __it;
    prediction = raw_predictions[((k * n_rows) + row)];
    if ((!!(leaf_values))) {
      leaf = load_node_index_101(leaves, ((k * leaves_stride) + row));
      { double &_tmp_1 = prediction; _tmp_1 = (_tmp_1 + leaf_values[((k * n_nodes) + (long long)(leaf))]); }
      raw_predictions[((k * n_rows) + row)] = prediction;
    }
    max_prediction = (((k == 0ll) || (prediction > max_prediction)) ? prediction : max_prediction);
  }
  double total = 0.0;
  for (long long __it = 0, __stop = n_classes, __step = 1; __it < __stop; __it += __step) {
    k = __it;
    exponential = exp_76((raw_predictions[((k * n_rows) + row)] - max_prediction));
    signed_probabilities[((k * n_rows) + row)] = exponential;
    { double &_tmp_2 = total; _tmp_2 = (_tmp_2 + exponential); }
  }
  long long true_class = (long long)(load_target_102(targets, row));
  for (long long __it = 0, __stop = n_classes, __step = 1; __it < __stop; __it += __step) {
    k = __it;
    probability = (static_cast<double>(signed_probabilities[((k * n_rows) + row)]) / static_cast<double>(total));
    signed_probabilities[((k * n_rows) + row)] = ((k == true_class) ? (-probability) : probability);
    if ((k == true_class)) {
      true_class_probabilities[row] = probability;
    }
  }
}
extern "C" __global__ __launch_bounds__(256,2) void update_normal_predictions(long long n_rows, double* y, double* raw_predictions, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, long long leaves_stride, double* leaf_values, long long n_nodes, double* residuals) {
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  int output;
  int leaf;
  long long row = get_global_thread_index_11();
  if ((row >= n_rows)) {
    return;
  }
  if ((!!(leaf_values))) {
    for (int __it = 0, __stop = 2, __step = 1; __it < __stop; __it += __step) {
      output = __it;
      leaf = load_node_index_101(leaves, (((long long)(output) * leaves_stride) + row));
      { double &_tmp_1 = raw_predictions[(((long long)(output) * n_rows) + row)]; _tmp_1 = (_tmp_1 + leaf_values[(((long long)(output) * n_nodes) + (long long)(leaf))]); }
    }
  }
  residuals[row] = (y[row] - raw_predictions[row]);
}
__device__ double absolute_107(double x) {
  return where_78((x < 0.0), (-x), x);
}
__device__ double pair_ndcg_delta_106(double gain_difference, double discount_difference, double score_difference) {
  return (static_cast<double>((gain_difference * absolute_107(discount_difference))) / static_cast<double>((0.01 + absolute_107(score_difference))));
}
__device__ double pair_hessian_108(double ndcg_delta, double exp_score, double other_exp_score) {
  double probability = (static_cast<double>(where_78((ndcg_delta > 0.0), other_exp_score, exp_score)) / static_cast<double>((exp_score + other_exp_score)));
  return ((absolute_107(ndcg_delta) * probability) * (1.0 - probability));
}
__device__ long long quantize_109(double value, double scale, int frequency_weights) {
  return ((long long)(rint((value * scale))) * (long long)(frequency_weights));
}
__device__ double pair_gradient_110(double ndcg_delta, double exp_score, double other_exp_score) {
  return ((-ndcg_delta) * (static_cast<double>(where_78((ndcg_delta > 0.0), other_exp_score, exp_score)) / static_cast<double>((exp_score + other_exp_score))));
}
__device__ void _sum_pairwise_gradients_105(long long rank, long long query_size, long long n_top, double* gains, double* scores, double* exp_scores, double* discounts, double* hessians, double* gradients, int row) {
  long long other_rank;
  double gain_difference;
  double ndcg_delta;
  long long hessian = 0ll;
  long long gradient = 0ll;
  for (long long __it = 0, __stop = ((rank < n_top) ? query_size : n_top), __step = 1; __it < __stop; __it += __step) {
    other_rank = __it;
    gain_difference = (gains[rank] - gains[other_rank]);
    ndcg_delta = pair_ndcg_delta_106(gain_difference, (discounts[rank] - discounts[other_rank]), (scores[rank] - scores[other_rank]));
    { long long &_tmp_1 = hessian; _tmp_1 = (_tmp_1 + quantize_109(pair_hessian_108(ndcg_delta, exp_scores[rank], exp_scores[other_rank]), 17179869184.0, 1)); }
    { long long &_tmp_2 = gradient; _tmp_2 = (_tmp_2 + quantize_109(pair_gradient_110(ndcg_delta, exp_scores[rank], exp_scores[other_rank]), 17179869184.0, 1)); }
  }
  hessians[row] = (static_cast<double>((double)(hessian)) / static_cast<double>(17179869184.0));
  gradients[row] = (static_cast<double>((double)(gradient)) / static_cast<double>(17179869184.0));
}
extern "C" __global__ __launch_bounds__(256,2) void compute_pairwise_gradients(long long n_rows, long long n_top, int* ranked_row_indices, long long* ranked_query_starts, long long* ranked_query_stops, double* ranked_gains, double* ranked_scores, double* ranked_discounts, double* exp_scores, double* gradient_stats) {
  RankedRows ranked = {ranked_row_indices, ranked_query_starts, ranked_query_stops, ranked_gains, ranked_scores, ranked_discounts};
  long long start;
  long long index = get_global_thread_index_11();
  if ((index < n_rows)) {
    start = ranked.query_starts[index];
    _sum_pairwise_gradients_105((index - start), (ranked.query_stops[index] - start), n_top, (ranked.gains + start), (ranked.scores + start), (exp_scores + start), (ranked.discounts + start), gradient_stats, (gradient_stats + n_rows), ranked.row_indices[index]);
  }
}
__device__ long long hash_random_112(long long seed, int index) {
  return mix_bits_15((((mix_bits_15(((long long)(index) ^ seed)) + seed) + 1013904242ll) & 4294967295ll));
}
extern "C" __global__ __launch_bounds__(256,2) void order_sketch_outputs(long long n_outputs, long long n_sums, long long* seed, long long* order) {
  long long sketch_seed;
  long long output_hash;
  long long position;
  long long other;
  long long output = get_global_thread_index_11();
  if ((output < n_outputs)) {
    sketch_seed = hash_random_112(seed[0], 2);
    output_hash = hash_random_14(sketch_seed, output);
    position = 0ll;
    for (long long __it = 0, __stop = n_outputs, __step = 1; __it < __stop; __it += __step) {
      other = __it;
      { long long &_tmp_1 = position; _tmp_1 = (_tmp_1 + (long long)((hash_random_14(sketch_seed, other) < output_hash))); }
    }
    order[((n_sums < n_outputs) ? position : output)] = ((2ll * output) + (output_hash & 1ll));
  }
}
__device__ GradientSource _select_output_114(GradientSource source, long long output, long long n_rows) {
  long long offset = (output * n_rows);
  return (GradientSource{(source.values + offset), (source.hessians + offset), source.real_weights, source.encoding});
}
extern "C" __global__ __launch_bounds__(256,2) void compute_sketch(long long n_rows, long long n_outputs, long long n_sums, long long* order, double* source_values, double* source_hessians, double* source_real_weights, long long source_encoding, double* sketch) {
  GradientSource source = {source_values, source_hessians, source_real_weights, source_encoding};
  long long position;
  long long sum_index;
  double total;
  double gradient;
  long long row = get_global_thread_index_11();
  if ((row >= n_rows)) {
    return;
  }
  double hessian = 0.0;
  for (long long __it = 0, __stop = n_outputs, __step = 1; __it < __stop; __it += __step) {
    position = __it;
    { double &_tmp_1 = hessian; _tmp_1 = (_tmp_1 + load_stat_85(_select_output_114(source, (order[position] >> 1ll), n_rows), 0, n_rows, row)); }
  }
  sketch[row] = (hessian * (static_cast<double>(1.0) / static_cast<double>((double)(n_outputs))));
  for (long long __it = 0, __stop = n_sums, __step = 1; __it < __stop; __it += __step) {
    sum_index = __it;
    total = 0.0;
    for (long long __it = sum_index, __stop = n_outputs, __step = n_sums; __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
      position = __it;
      gradient = load_stat_92(source, (1ll + (order[position] >> 1ll)), n_rows, row);
      { double &_tmp_2 = total; _tmp_2 = (_tmp_2 + ((bool)((order[position] & 1ll)) ? gradient : (-gradient))); }
    }
    sketch[(((1ll + sum_index) * n_rows) + row)] = total;
  }
}
__device__ long long get_column_key_117(long long tree_seed, long long column) {
  return hash_random_14(hash_random_14(tree_seed, 4294967295ll), column);
}
__device__ void store_warp_result_119(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long sum_warp_results_120(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_118(long long value, long long* warp_results) {
  store_warp_result_119(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_120(warp_results, 8);
}
__device__ long long _find_key_limit_116(long long seed, long long n_columns, long long n_sampled, long long* warp_results) {
  long long limit;
  long long count;
  long long column;
  long long lower = 0ll;
  long long upper = 4294967296ll;
  while ((lower < upper)) {
    limit = ((lower + upper) >> 1ll);
    count = 0ll;
    for (long long __it = (long long)(get_thread_index_3()), __stop = n_columns, __step = 256; __it < __stop; __it += __step) {
      column = __it;
      { long long &_tmp_1 = count; _tmp_1 = (_tmp_1 + (long long)((get_column_key_117(seed, column) < limit))); }
    }
    count = reduce_block_sum_118(count, warp_results);
    if ((count <= n_sampled)) {
      lower = limit;
    }
    if ((count >= n_sampled)) {
      upper = limit;
    }
  }
  return lower;
}
__device__ long long scan_block_sum_121(long long value, long long* warp_results) {
  value = scan_warp_sum_27(value, 0);
  store_warp_result_119(value, warp_results);
  return (value + sum_warp_results_120(warp_results, get_warp_index_29()));
}
extern "C" __global__ __launch_bounds__(256,2) void sample_columns(long long n_features, long long n_block_features, long long n_columns, long long n_sampled, long long* feature_to_column, long long* iteration_seed, long long seed_stream, int* block_features, int* feature_indices) {
   __shared__ long long sample_columns_shared1[8];
  long long first_feature;
  long long feature;
  bool is_sampled;
  long long index;
  long long unused;
  long long* warp_results = sample_columns_shared1;
  long long seed = hash_random_14(iteration_seed[0], seed_stream);
  long long key_limit = _find_key_limit_116(seed, n_columns, n_sampled, warp_results);
  long long n_listed = 0ll;
  for (long long __it = 0, __stop = n_features, __step = 256; __it < __stop; __it += __step) {
    first_feature = __it;
    feature = (first_feature + (long long)(get_thread_index_3()));
    is_sampled = ((feature < n_features) && (get_column_key_117(seed, feature_to_column[feature]) < key_limit));
    index = ((n_listed + scan_block_sum_121((long long)(is_sampled), warp_results)) - 1ll);
    { long long &_tmp_2 = n_listed; _tmp_2 = (_tmp_2 + sum_warp_results_120(warp_results, 8)); }
    if (is_sampled) {
      block_features[index] = (int)(feature);
    }
    if ((feature < n_features)) {
      feature_indices[feature] = (int)((is_sampled ? index : -1ll));
    }
  }
  for (long long __it = (n_listed + (long long)(get_thread_index_3())), __stop = n_block_features, __step = 256; __it < __stop; __it += __step) {
    unused = __it;
    block_features[unused] = (int)(n_features);
  }
}
__device__ double _load_copies_123(GradientSource source, int* frequency_weights, long long stat_index, long long n_rows, long long row) {
  double frequency = (double)(load_weight_84(frequency_weights, row));
  return (load_stat_92(source, stat_index, n_rows, row) * frequency);
}
__device__ double _sum_in_order_124(double value, double* partial_sums) {
  int index;
  __syncthreads();
  partial_sums[get_thread_index_3()] = value;
  __syncthreads();
  if (((long long)(get_thread_index_3()) == 0ll)) {
    for (int __it = 1, __stop = 256, __step = 1; __it < __stop; __it += __step) {
      index = __it;
      { double &_tmp_1 = value; _tmp_1 = (_tmp_1 + partial_sums[index]); }
    }
    partial_sums[0] = value;
  }
  __syncthreads();
  return partial_sums[0];
}
__device__ double _load_copies_125(GradientSource source, int* frequency_weights, int stat_index, long long n_rows, long long row) {
  double frequency = (double)(load_weight_84(frequency_weights, row));
  return (load_stat_85(source, stat_index, n_rows, row) * frequency);
}
__device__ double compute_squared_residual_126(double hessian, double gradient, double mean) {
  double residual = (gradient - (hessian * mean));
  return (residual * residual);
}
__device__ double convert_to_dispersion_127(double variance, double mean, long long use_entropy) {
  return (((use_entropy != 0ll) && (mean > 0.0)) ? (static_cast<double>(variance) / static_cast<double>((2.0 * mean))) : variance);
}
extern "C" __global__ __launch_bounds__(256,2) void estimate_dispersion(long long n_rows, long long n_float_stats, long long use_entropy, double* source_values, double* source_hessians, double* source_real_weights, long long source_encoding, int* frequency_weights, long long sample_size, long long* sampled_rows, double* dispersion) {
  GradientSource source = {source_values, source_hessians, source_real_weights, source_encoding};
   __shared__ double estimate_dispersion_shared1[256];
  long long stat_index;
  double total;
  long long index;
  double mean;
  long long row;
  double hessian;
  double gradient;
  double variance;
  double* partial_sums = estimate_dispersion_shared1;
  double total_hessian = 0.0;
  double result = 0.0;
  #pragma unroll 1
  for (long long __it = 0, __stop = n_float_stats, __step = 1; __it < __stop; __it += __step) {
    stat_index = __it;
    total = 0.0;
    for (long long __it = (long long)(get_thread_index_3()), __stop = sample_size, __step = 256; __it < __stop; __it += __step) {
      index = __it;
      { double &_tmp_2 = total; _tmp_2 = (_tmp_2 + _load_copies_123(source, frequency_weights, stat_index, n_rows, sampled_rows[index])); }
    }
    total = _sum_in_order_124(total, partial_sums);
    if ((stat_index == 0ll)) {
      total_hessian = total;
    }
    else {
      mean = (static_cast<double>(total) / static_cast<double>(total_hessian));
      total = 0.0;
      for (long long __it = (long long)(get_thread_index_3()), __stop = sample_size, __step = 256; __it < __stop; __it += __step) {
        index = __it;
        row = sampled_rows[index];
        hessian = _load_copies_125(source, frequency_weights, 0, n_rows, row);
        gradient = _load_copies_123(source, frequency_weights, stat_index, n_rows, row);
        { double &_tmp_3 = total; _tmp_3 = (_tmp_3 + compute_squared_residual_126(hessian, gradient, mean)); }
      }
      variance = (static_cast<double>(_sum_in_order_124(total, partial_sums)) / static_cast<double>(total_hessian));
      { double &_tmp_4 = result; _tmp_4 = (_tmp_4 + convert_to_dispersion_127(variance, mean, use_entropy)); }
    }
  }
  if (((long long)(get_thread_index_3()) == 0ll)) {
    dispersion[0] = ((total_hessian > 0.0) ? result : __longlong_as_double(9218868437227405312ll));
  }
}
__device__ GradientRange _load_range_129(long long* words) {
  return (GradientRange{__longlong_as_double(words[0]), words[1], words[2]});
}
__device__ int get_exponent_132(double magnitude) {
  return (int)((get_biased_exponent_91(magnitude) - 1022ll));
}
__device__ double ldexp_133(double x, int exponent) {
  return scalbn(x, exponent);
}
__device__ double _compute_dynamic_range_131(GradientRange gradient_range) {
  if ((gradient_range.n_nonzero == 0ll)) {
    return 0.0;
  }
  int exponent = get_exponent_132(gradient_range.max_abs);
  double fraction = ldexp_133(gradient_range.max_abs, (-exponent));
  double mean_exponent = ((static_cast<double>((double)(gradient_range.exponent_sum)) / static_cast<double>((double)(gradient_range.n_nonzero))) - 1022.5);
  return ((((double)(exponent) + (2.0 * fraction)) - 2.0) - mean_exponent);
}
__device__ int select_split_bits_130(GradientRange hessian_range, GradientRange gradient_range, WeightBounds bounds) {
  double dynamic_range = max((double)(_compute_dynamic_range_131(hessian_range)), (double)(_compute_dynamic_range_131(gradient_range)));
  if ((bounds.total_frequency >= 4096ll)) {
    if (((15.0 - dynamic_range) >= 5.0)) {
      return 15;
    }
    if (((30.0 - dynamic_range) >= 10.0)) {
      return 30;
    }
  }
  return 46;
}
__device__ QuantizationScales compute_scales_134(int bits, double max_hessian, double max_gradient, WeightBounds bounds) {
  long long max_integer = ((1ll << (min((long long)(bits), bounds.headroom_bits))) - 1ll);
  return (QuantizationScales{(static_cast<double>((double)(max_integer)) / static_cast<double>(max((double)(max_hessian), (double)((static_cast<double>((double)(max_integer)) / static_cast<double>(1e+280)))))), (static_cast<double>((double)(max_integer)) / static_cast<double>(max((double)(max_gradient), (double)((static_cast<double>((double)(max_integer)) / static_cast<double>(1e+280)))))), (max_integer * bounds.max_frequency)});
}
__device__ void _clear_ranges_135(long long* ranges) {
  int index;
  for (int __it = 0, __stop = 6, __step = 1; __it < __stop; __it += __step) {
    index = __it;
    ranges[index] = (long long)(0);
  }
}
__device__ LimbLayout create_limb_layout_136(long long max_value, long long n_float_stats, long long n_stats) {
  long long limbs_per_stat = (((1ll + (long long)((max_value > 32767ll))) + (long long)((max_value > 2147450879ll))) + (long long)((max_value > 140735340838911ll)));
  long long n_limbs = ((n_float_stats * (limbs_per_stat - 1ll)) + n_stats);
  return (LimbLayout{n_float_stats, limbs_per_stat, ((n_limbs + 1ll) / 2ll)});
}
__device__ double compute_gain_scale_138(SplitLimits limits, QuantizationScales scales) {
  return (scales.gradient * ((bool)(limits.use_entropy) ? 1.0 : (static_cast<double>(scales.gradient) / static_cast<double>(scales.hessian))));
}
__device__ SplitParams build_split_params_137(SplitLimits limits, QuantizationScales scales, double max_gradient, double dispersion) {
  long long count_per_row = ((bool)(limits.hessian_is_count) ? scales.max_row_value : 1ll);
  long long max_rows = (4611686018427387904ll / count_per_row);
  int root_policy = (((max_gradient > 0.0) && (limits.l1 == 0.0)) ? 1 : 0);
  double penalty = ((limits.category_penalty * dispersion) * compute_gain_scale_138(limits, scales));
  return (SplitParams{min((double)((limits.l1 * scales.gradient)), (double)(1e+100)), min((double)((limits.l2 * scales.hessian)), (double)(1e+100)), (max(1ll, (long long)(min((double)((limits.min_hessian * scales.hessian)), (double)(4.611686018427388e+18))))), limits.count_stat, ((min(limits.min_samples_leaf, max_rows)) * count_per_row), ((min(limits.min_samples_split, max_rows)) * count_per_row), (long long)(0), (long long)(0), 0.0, limits.use_entropy, (long long)(((bool)(limits.has_classes) ? 2 : root_policy)), 0.0, 0.0, limits.first_penalized_feature, ((dispersion > 0.0) ? min((double)(1e+100), (double)(penalty)) : 0.0)});
}
__device__ FeatureSampler derive_level_sampler_139(FeatureSampler tree_sampler, long long depth) {
  return (FeatureSampler{hash_random_14(tree_sampler.seed, depth), tree_sampler.n_sampled, tree_sampler.prime, tree_sampler.shuffle_features});
}
__device__ RandomThresholds sample_threshold_params_141(long long level_seed, double probability) {
  double phase;
  if ((probability > 0.0)) {
    phase = (static_cast<double>(((double)(hash_random_14(level_seed, 4294967295ll)) * 2.3283064365386963e-10)) / static_cast<double>(probability));
    if ((phase < 1.0)) {
      return (RandomThresholds{8.0, phase});
    }
  }
  return (RandomThresholds{0.0, 0.0});
}
__device__ long long get_level_zero_gain_policy_142(long long root_policy, long long depth) {
  return (((depth > 0ll) && (root_policy == 1ll)) ? 0ll : root_policy);
}
__device__ SplitParams derive_level_params_140(SplitParams root_params, long long depth, long long level_seed, double random_thresholds) {
  RandomThresholds thresholds = sample_threshold_params_141(level_seed, random_thresholds);
  return (SplitParams{root_params.l1, root_params.l2, root_params.min_hessian, root_params.count_stat, root_params.min_leaf_count, root_params.min_split_count, root_params.weight_stat, root_params.min_weight, root_params.min_gain, root_params.use_entropy, get_level_zero_gain_policy_142(root_params.zero_gain_policy, depth), thresholds.n_thresholds, thresholds.phase, root_params.first_penalized_feature, root_params.category_penalty});
}
extern "C" __global__ __launch_bounds__(256,2) void prepare_tree(TreeSetup setup, SplitLimits limits, WeightBounds bounds, FeatureSampler sampler, long long* iteration_seed, long long* ranges, double* dispersion, QuantizationScales* params_scales, LimbLayout* params_limb_layout, SplitParams* params_split_params, FeatureSampler* params_samplers, QuantizationScales* leaf_scales) {
  TreeParamArrays params = {params_scales, params_limb_layout, params_split_params, params_samplers};
  long long depth;
  FeatureSampler level_sampler;
  GradientRange hessians = _load_range_129(ranges);
  GradientRange gradients = _load_range_129((ranges + 3));
  __syncthreads();
  int bits = ((bool)(limits.is_exact) ? 46 : select_split_bits_130(hessians, gradients, bounds));
  QuantizationScales scales = compute_scales_134(bits, hessians.max_abs, gradients.max_abs, bounds);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    _clear_ranges_135(ranges);
    params.scales[0] = scales;
    params.limb_layout[0] = create_limb_layout_136(scales.max_row_value, setup.n_float_stats, setup.n_stats);
    leaf_scales[0] = compute_scales_134(46, hessians.max_abs, gradients.max_abs, bounds);
  }
  SplitParams root_params = build_split_params_137(limits, scales, gradients.max_abs, (!(dispersion) ? 0.0 : dispersion[0]));
  long long seed = iteration_seed[0];
  if ((setup.seed_stream >= 0ll)) {
    seed = hash_random_14(seed, setup.seed_stream);
  }
  for (long long __it = (long long)(get_thread_index_3()), __stop = setup.n_levels, __step = 256; __it < __stop; __it += __step) {
    depth = __it;
    level_sampler = derive_level_sampler_139((FeatureSampler{seed, sampler.n_sampled, sampler.prime, sampler.shuffle_features}), depth);
    params.samplers[depth] = level_sampler;
    params.split_params[depth] = derive_level_params_140(root_params, depth, level_sampler.seed, setup.random_thresholds);
  }
}
extern "C" __global__ __launch_bounds__(256,2) void prepare_leaf_scales(WeightBounds bounds, long long* ranges, QuantizationScales* leaf_scales) {
  double max_hessian;
  double max_gradient;
  if (((long long)(get_thread_index_3()) == 0ll)) {
    max_hessian = _load_range_129(ranges).max_abs;
    max_gradient = _load_range_129((ranges + 3)).max_abs;
    leaf_scales[0] = compute_scales_134(46, max_hessian, max_gradient, bounds);
    _clear_ranges_135(ranges);
  }
}
__device__ long long subsample_frequency_weight_145(int frequency_weights, long long row, long long seed, long long cutoff) {
  return ((long long)(frequency_weights) * (long long)((hash_random_14(seed, row) < cutoff)));
}
extern "C" __global__ __launch_bounds__(256,2) void sample_iteration_rows(long long n_rows, int* frequency_weights, long long* iteration_seed, long long cutoff, int* out) {
  long long seed;
  long long row = get_global_thread_index_11();
  if ((row < n_rows)) {
    seed = hash_random_112(iteration_seed[0], 0);
    out[row] = (int)(subsample_frequency_weight_145(load_weight_84(frequency_weights, row), row, seed, cutoff));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void subsample_rows(long long n_rows, int* frequency_weights, long long first_row, long long seed, long long cutoff, int* out) {
  long long row = get_global_thread_index_11();
  if ((row < n_rows)) {
    out[row] = (int)(subsample_frequency_weight_145(frequency_weights[row], (first_row + row), seed, cutoff));
  }
}
__device__ long long _get_limb_offset_148(long long limb_index, long long n_rows, long long row) {
  return (((((limb_index >> 1ll) * n_rows) + row) * 2ll) + (limb_index & 1ll));
}
extern "C" __global__ __launch_bounds__(256,2) void initialize_root(HistogramLayout layout, QuantizationScales* scales, LimbLayout* limb_layout_ptr, double* source_values, double* source_hessians, double* source_real_weights, long long source_encoding, int* frequency_weights, short* limbs, long long* nodes) {
  GradientSource source = {source_values, source_hessians, source_real_weights, source_encoding};
  long long stat_index;
  double scale;
  long long remainder;
  long long power;
  short limb;
  long long limb_index;
  long long row = get_global_thread_index_11();
  long long n_rows = layout.n_rows;
  if ((row < layout.max_nodes)) {
    nodes[row] = (long long)(0);
  }
  if ((row >= n_rows)) {
    return;
  }
  LimbLayout limb_layout = limb_layout_ptr[0];
  int frequency = load_weight_84(frequency_weights, row);
  #pragma unroll 1
  for (long long __it = 0, __stop = limb_layout.n_float_stats, __step = 1; __it < __stop; __it += __step) {
    stat_index = __it;
    scale = ((stat_index > 0ll) ? scales[0].gradient : scales[0].hessian);
    remainder = quantize_109(load_stat_92(source, stat_index, n_rows, row), scale, frequency);
    for (long long __it = 0, __stop = limb_layout.limbs_per_stat, __step = 1; __it < __stop; __it += __step) {
      power = __it;
      limb = (short)(remainder);
      limbs[_get_limb_offset_148(((power * limb_layout.n_float_stats) + stat_index), n_rows, row)] = limb;
      remainder = ((remainder - (long long)(limb)) >> 16ll);
    }
  }
  long long count_limb = (limb_layout.limbs_per_stat * limb_layout.n_float_stats);
  bool is_counted = ((layout.n_stats > limb_layout.n_float_stats) && ((long long)(frequency) > 0ll));
  for (long long __it = count_limb, __stop = (2ll * limb_layout.n_pairs), __step = 1; __it < __stop; __it += __step) {
    limb_index = __it;
    limbs[_get_limb_offset_148(limb_index, n_rows, row)] = (short)((is_counted && (limb_index == count_limb)));
  }
}
__device__ bool has_node_indices_151(NodeIndices indices) {
  return (!((!(indices.uint8s) && !(indices.int16s)) && !(indices.int32s)));
}
__device__ int load_parent_150(RowRouter router, NodeIndices parents, long long row) {
  if ((has_node_indices_151(parents) && (router.nodes[0] != 0ll))) {
    return load_node_index_101(parents, row);
  }
  return 0;
}
__device__ long long get_bitset_index_153(long long node, int node_index, long long bin_index) {
  return (((long long)((4 * node_index)) * (long long)((get_bin_threshold_61(node) == 255ll))) + (bin_index >> 6ll));
}
__device__ int find_child_152(RowRouter router, int node_index, long long node, long long row) {
  long long bin_index = (long long)(router.X_binned[((get_feature_60(node) * router.n_rows) + row)]);
  bool is_categorical = (get_bin_threshold_61(node) == 255ll);
  long long word = (is_categorical ? router.bitsets[get_bitset_index_153(node, node_index, bin_index)] : 0ll);
  return (int)(select_child_63(node, bin_index, word));
}
extern "C" __global__ __launch_bounds__(256,2) void estimate_balances(long long sample_size, long long* router_nodes, long long* router_bitsets, unsigned char* router_X_binned, long long router_n_rows, unsigned char* parents_uint8s, short* parents_int16s, int* parents_int32s, int* balances) {
  NodeIndices parents = {parents_uint8s, parents_int16s, parents_int32s};
  RowRouter router = {router_nodes, router_bitsets, router_X_binned, router_n_rows};
  long long offset;
  long long row;
  int parent;
  long long node;
  bool is_left;
  long long index = get_global_thread_index_11();
  if ((index < sample_size)) {
    offset = (index % 16ll);
    row = ((((index - offset) * router.n_rows) / sample_size) + offset);
    parent = load_parent_150(router, parents, row);
    node = router.nodes[parent];
    if ((node != 0ll)) {
      is_left = ((long long)(find_child_152(router, parent, node, row)) == get_left_child_66(node));
      atomicAdd(&balances[get_left_child_66(node)], (is_left ? 1 : -1));
    }
  }
}
__device__ void store_node_index_155(NodeIndices indices, long long row, int node_index) {
  if ((!!(indices.uint8s))) {
    indices.uint8s[row] = (unsigned char)(node_index);
  }
  else {
    if ((!!(indices.int16s))) {
      indices.int16s[row] = (short)(node_index);
    }
    else {
      indices.int32s[row] = node_index;
    }
  }
}
__device__ long long select_smaller_child_156(int* balances, long long left_child) {
  return (left_child + (long long)(((long long)(balances[left_child]) > 0ll)));
}
__device__ int _reserve_rows_157(NodeRanges ranges, int child, int row_count) {
  if ((child & 1)) {
    return atomicAdd(&ranges.stops[child], row_count);
  }
  return (atomicAdd(&ranges.starts[child], (-row_count)) - row_count);
}
extern "C" __global__ __launch_bounds__(256,2) void partition_rows(long long depth, long long rows_per_thread, long long* router_nodes, long long* router_bitsets, unsigned char* router_X_binned, long long router_n_rows, unsigned char* parents_uint8s, short* parents_int16s, int* parents_int32s, unsigned char* row_nodes_uint8s, short* row_nodes_int16s, int* row_nodes_int32s, int* balances, int* ranges_level_offsets, int* ranges_starts, int* ranges_stops, int* row_indices) {
  NodeRanges ranges = {ranges_level_offsets, ranges_starts, ranges_stops};
  NodeIndices row_nodes = {row_nodes_uint8s, row_nodes_int16s, row_nodes_int32s};
  NodeIndices parents = {parents_uint8s, parents_int16s, parents_int32s};
  RowRouter router = {router_nodes, router_bitsets, router_X_binned, router_n_rows};
   __shared__ int partition_rows_shared1[1024];
   __shared__ int partition_rows_shared2[2048];
  int position;
  int index;
  long long row;
  int parent;
  long long node;
  int child;
  int rank;
  int entry;
  int* counts = partition_rows_shared1;
  int* entries = partition_rows_shared2;
  int first_child = ranges.level_offsets[depth];
  int n_children = (ranges.level_offsets[(depth + 1ll)] - first_child);
  if (((long long)(n_children) == 0ll)) {
    return;
  }
  int n_counts = (((long long)(n_children) <= 1024ll) ? n_children : 0);
  for (int __it = get_thread_index_3(), __stop = n_counts, __step = 256; __it < __stop; __it += __step) {
    position = __it;
    counts[position] = 0;
  }
  __syncthreads();
  long long first_row = ((get_block_index_2() * rows_per_thread) * 256ll);
  int n_block_rows = (int)((min((rows_per_thread * 256ll), (router.n_rows - first_row))));
  for (int __it = get_thread_index_3(), __stop = n_block_rows, __step = 256; __it < __stop; __it += __step) {
    index = __it;
    row = (first_row + (long long)(index));
    parent = load_parent_150(router, parents, row);
    node = router.nodes[parent];
    entries[index] = -1;
    if ((node != 0ll)) {
      child = find_child_152(router, parent, node, row);
      store_node_index_155(row_nodes, row, child);
      if ((!(balances) || ((long long)(child) == select_smaller_child_156(balances, get_left_child_66(node))))) {
        if (((long long)(n_counts) > 0ll)) {
          rank = atomicAdd(&counts[(child - first_child)], 1);
          entries[index] = (((child - first_child) << 16) | rank);
        }
        else {
          row_indices[_reserve_rows_157(ranges, child, 1)] = (int)(row);
        }
      }
    }
  }
  __syncthreads();
  for (int __it = get_thread_index_3(), __stop = n_counts, __step = 256; __it < __stop; __it += __step) {
    position = __it;
    if (((long long)(counts[position]) > 0ll)) {
      counts[position] = _reserve_rows_157(ranges, (first_child + position), counts[position]);
    }
  }
  __syncthreads();
  for (int __it = get_thread_index_3(), __stop = n_block_rows, __step = 256; __it < __stop; __it += __step) {
    index = __it;
    entry = entries[index];
    if (((long long)(entry) >= 0ll)) {
      row_indices[(counts[(entry >> 16)] + (entry & 65535))] = (int)((first_row + (long long)(index)));
    }
  }
}
__device__ long long _get_first_node_159(HistogramBatch batch, int* level_offsets, int group) {
  return ((long long)(level_offsets[batch.depth]) + ((batch.first_node + (long long)(group)) << batch.subtract));
}
__device__ long long _get_first_node_161(HistogramBatch batch, int* level_offsets, long long group) {
  return ((long long)(level_offsets[batch.depth]) + ((batch.first_node + group) << batch.subtract));
}
__device__ bool _is_group_in_level_160(HistogramBatch batch, int* level_offsets, long long group) {
  return (_get_first_node_161(batch, level_offsets, group) < (long long)(level_offsets[(batch.depth + 1ll)]));
}
__device__ long long count_node_rows_163(NodeRanges ranges, long long node) {
  return (long long)((ranges.stops[node] - ranges.starts[node]));
}
__device__ long long _select_sibling_to_build_162(long long left, NodeRanges ranges, int* balances) {
  if (!(balances)) {
    return (left + (long long)((count_node_rows_163(ranges, (left + 1ll)) < count_node_rows_163(ranges, left))));
  }
  long long node = select_smaller_child_156(balances, left);
  if ((node == left)) {
    ranges.starts[(left + 1ll)] = ranges.stops[left];
  }
  else {
    ranges.stops[left] = ranges.starts[(left + 1ll)];
  }
  return node;
}
__device__ long long _get_sibling_164(long long node) {
  return (((node - 1ll) ^ 1ll) + 1ll);
}
__device__ void store_warp_result_166(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long sum_warp_results_167(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long scan_block_sum_165(long long value, long long* warp_results) {
  value = scan_warp_sum_27(value, 0);
  store_warp_result_166(value, warp_results);
  return (value + sum_warp_results_167(warp_results, get_warp_index_29()));
}
extern "C" __global__ __launch_bounds__(256,2) void prepare_histograms(HistogramBatch batch, int* ranges_level_offsets, int* ranges_starts, int* ranges_stops, int* balances, long long sibling_slot, int* node_slots, int* built_nodes, int* parent_slots, int* work_offsets, long long slot_size, long long* histograms) {
  NodeRanges ranges = {ranges_level_offsets, ranges_starts, ranges_stops};
   __shared__ long long prepare_histograms_shared1[8];
  long long index;
  long long first_group;
  long long group;
  long long row_count;
  long long node;
  long long prefix_sum;
  long long* warp_results = prepare_histograms_shared1;
  long long n_nodes = ((long long)(ranges.level_offsets[(batch.depth + 1ll)]) - _get_first_node_159(batch, ranges.level_offsets, 0));
  long long n_elements = ((min(((max(n_nodes, 0ll)) >> batch.subtract), batch.n_node_groups)) * slot_size);
  for (long long __it = get_global_thread_index_11(), __stop = n_elements, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    index = __it;
    histograms[index] = (long long)(0);
  }
  if ((get_block_index_2() > 0ll)) {
    return;
  }
  long long n_earlier_rows = 0ll;
  for (long long __it = 0, __stop = batch.n_node_groups, __step = 256; __it < __stop; __it += __step) {
    first_group = __it;
    group = (first_group + (long long)(get_thread_index_3()));
    row_count = 0ll;
    if (((group < batch.n_node_groups) && _is_group_in_level_160(batch, ranges.level_offsets, group))) {
      node = _get_first_node_161(batch, ranges.level_offsets, group);
      if ((batch.subtract != 0ll)) {
        node = _select_sibling_to_build_162(node, ranges, balances);
        parent_slots[group] = node_slots[node];
        if ((sibling_slot >= 0ll)) {
          node_slots[_get_sibling_164(node)] = (int)((sibling_slot + group));
        }
      }
      built_nodes[group] = (int)(node);
      node_slots[node] = (int)((batch.slot + group));
      row_count = count_node_rows_163(ranges, node);
    }
    prefix_sum = scan_block_sum_165(row_count, warp_results);
    if ((group < batch.n_node_groups)) {
      work_offsets[(group + 1ll)] = (int)((n_earlier_rows + prefix_sum));
    }
    { long long &_tmp_2 = n_earlier_rows; _tmp_2 = (_tmp_2 + sum_warp_results_167(warp_results, 8)); }
  }
}
__device__ long long find_interval_169(int* sorted_offsets, long long start, long long stop, long long value) {
  long long middle;
  while (((stop - start) > 1ll)) {
    middle = (start + ((stop - start) >> 1ll));
    if (((long long)(sorted_offsets[middle]) <= value)) {
      start = middle;
    }
    else {
      stop = middle;
    }
  }
  return start;
}
__device__ long long _get_stat_offset_171(long long limb_index, HistogramLayout layout, LimbLayout limb_layout) {
  bool is_count = (limb_index >= (limb_layout.limbs_per_stat * limb_layout.n_float_stats));
  long long stat_index = (is_count ? (layout.n_stats - 1ll) : (limb_index % limb_layout.n_float_stats));
  return ((stat_index * layout.n_bins) * layout.feature_block_width);
}
__device__ unsigned long long _get_limb_multiplier_172(long long limb_index, LimbLayout limb_layout) {
  return (1ull << (unsigned long long)((16ll * ((limb_index / limb_layout.n_float_stats) % limb_layout.limbs_per_stat))));
}
__device__ void _add_rows_to_global_170(int* rows, int row_count, unsigned int* bin_words, long long log2_row_words, int* pairs, HistogramLayout layout, LimbLayout limb_layout, long long pair_index, unsigned long long* histogram) {
  int half;
  unsigned long long* sums;
  unsigned long long multiplier;
  int i;
  long long row;
  unsigned int bin_index;
  short limb;
  int feature = get_lane_index_9();
  if (((long long)(feature) >= layout.feature_block_width)) {
    return;
  }
  for (int __it = 0, __stop = 2, __step = 1; __it < __stop; __it += __step) {
    half = __it;
    sums = (histogram + _get_stat_offset_171(((2ll * pair_index) + (long long)(half)), layout, limb_layout));
    multiplier = _get_limb_multiplier_172(((2ll * pair_index) + (long long)(half)), limb_layout);
    for (int __it = get_warp_index_29(), __stop = row_count, __step = 16; __it < __stop; __it += __step) {
      i = __it;
      row = (long long)(rows[i]);
      bin_index = ((bin_words[((row << log2_row_words) + (long long)((feature >> 2)))] >> (unsigned int)((8 * (feature & 3)))) & 255u);
      limb = (short)((pairs[row] >> (16 * half)));
      if (((long long)(limb) != 0ll)) {
        atomicAdd(&sums[(((long long)(bin_index) * layout.feature_block_width) + (long long)(feature))], ((unsigned long long)(limb) * multiplier));
      }
    }
  }
}
__device__ long long _load_row_174(int* rows, int first_row, int index) {
  return (long long)((((long long)(first_row) < 0ll) ? rows[index] : (first_row + index)));
}
__device__ void _add_word_to_shared_175(unsigned int word, int pair, int* shared_histogram, int limb_stride) {
  int step;
  int byte;
  int index;
  if (((long long)(pair) != 0ll)) {
    #pragma unroll
    for (int __it = 0, __stop = 4, __step = 1; __it < __stop; __it += __step) {
      step = __it;
      byte = ((step + (get_lane_index_9() >> 3)) & 3);
      index = ((((int)(((word >> (unsigned int)((8 * byte))) & 255u)) * 32) + (4 * (get_lane_index_9() & 7))) + byte);
      atomicAdd(&shared_histogram[index], (int)((short)(pair)));
      if (((long long)((pair >> 16)) != 0ll)) {
        atomicAdd(&shared_histogram[(limb_stride + index)], (pair >> 16));
      }
    }
  }
}
__device__ void _add_rows_to_shared_173(int* rows, int first_row, int row_count, unsigned int* bin_words, int log2_row_words, int* pairs, int* shared_histogram, int limb_stride) {
  int i;
  long long row_0;
  long long row_1;
  long long row_2;
  long long row_3;
  unsigned int word_0;
  unsigned int word_1;
  unsigned int word_2;
  unsigned int word_3;
  int pair_0;
  int pair_1;
  int pair_2;
  int pair_3;
  unsigned int* thread_words = (bin_words + (get_thread_index_3() & ((1 << log2_row_words) - 1)));
  int step = (512 >> log2_row_words);
  for (int __it = (get_thread_index_3() >> log2_row_words), __stop = row_count, __step = (4 * step); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    i = __it;
    row_0 = _load_row_174(rows, first_row, i);
    row_1 = _load_row_174(rows, first_row, (min((i + step), (row_count - 1))));
    row_2 = _load_row_174(rows, first_row, (min((i + (2 * step)), (row_count - 1))));
    row_3 = _load_row_174(rows, first_row, (min((i + (3 * step)), (row_count - 1))));
    word_0 = thread_words[(row_0 << (long long)(log2_row_words))];
    word_1 = thread_words[(row_1 << (long long)(log2_row_words))];
    word_2 = thread_words[(row_2 << (long long)(log2_row_words))];
    word_3 = thread_words[(row_3 << (long long)(log2_row_words))];
    pair_0 = pairs[row_0];
    pair_1 = (((long long)((i + step)) < (long long)(row_count)) ? pairs[row_1] : 0);
    pair_2 = (((long long)((i + (2 * step))) < (long long)(row_count)) ? pairs[row_2] : 0);
    pair_3 = (((long long)((i + (3 * step))) < (long long)(row_count)) ? pairs[row_3] : 0);
    _add_word_to_shared_175(word_0, pair_0, shared_histogram, limb_stride);
    _add_word_to_shared_175(word_1, pair_1, shared_histogram, limb_stride);
    _add_word_to_shared_175(word_2, pair_2, shared_histogram, limb_stride);
    _add_word_to_shared_175(word_3, pair_3, shared_histogram, limb_stride);
  }
}
__device__ void _flush_shared_histogram_176(int* shared_histogram, int limb_stride, long long log2_row_words, HistogramLayout layout, LimbLayout limb_layout, long long pair_index, unsigned long long* histogram) {
  int half;
  unsigned long long* sums;
  unsigned long long multiplier;
  int index;
  int total;
  long long feature = ((long long)(get_lane_index_9()) & ((4ll << log2_row_words) - 1ll));
  for (int __it = 0, __stop = 2, __step = 1; __it < __stop; __it += __step) {
    half = __it;
    sums = (histogram + _get_stat_offset_171(((2ll * pair_index) + (long long)(half)), layout, limb_layout));
    multiplier = _get_limb_multiplier_172(((2ll * pair_index) + (long long)(half)), limb_layout);
    for (int __it = get_thread_index_3(), __stop = limb_stride, __step = 512; __it < __stop; __it += __step) {
      index = __it;
      total = shared_histogram[((half * limb_stride) + index)];
      shared_histogram[((half * limb_stride) + index)] = 0;
      if ((((long long)(total) != 0ll) && (feature < layout.feature_block_width))) {
        atomicAdd(&sums[(((long long)((index >> 5)) * layout.feature_block_width) + feature)], ((unsigned long long)(total) * multiplier));
      }
    }
  }
}
extern "C" __global__ __launch_bounds__(512,2) void build_histograms(HistogramBatch batch, HistogramLayout layout, LimbLayout* limb_layout_ptr, long long log2_row_words, long long min_segment_rows, int* built_nodes, int* node_starts, int* work_offsets, int* row_indices, unsigned int* packed_bins, int* limb_pairs, unsigned long long* pool) {
  extern  __shared__ int build_histograms_shared1[];
  int index;
  int task;
  long long pair_index;
  int* pairs;
  long long cursor;
  long long stop;
  long long group;
  int row_count;
  int* rows;
  unsigned long long* histogram;
  int* shared_histogram = build_histograms_shared1;
  LimbLayout limb_layout = limb_layout_ptr[0];
  long long feature_block = (get_block_index_2() % batch.n_feature_blocks);
  long long worker = (get_block_index_2() / batch.n_feature_blocks);
  long long n_workers = ((long long)(gridDim.x) / batch.n_feature_blocks);
  long long n_segments = (max((n_workers / limb_layout.n_pairs), 1ll));
  int n_rows = work_offsets[batch.n_node_groups];
  long long segment_rows = (max(((((long long)(n_rows) + n_segments) - 1ll) / n_segments), min_segment_rows));
  long long n_tasks = (((((long long)(n_rows) + segment_rows) - 1ll) / segment_rows) * limb_layout.n_pairs);
  if ((worker >= n_tasks)) {
    return;
  }
  int limb_stride = ((int)(layout.n_bins) * 32);
  for (int __it = get_thread_index_3(), __stop = (2 * limb_stride), __step = 512; __it < __stop; __it += __step) {
    index = __it;
    shared_histogram[index] = 0;
  }
  unsigned int* bin_words = (packed_bins + (((batch.first_feature_block + feature_block) * layout.n_rows) << log2_row_words));
  long long histogram_size = ((layout.n_stats * layout.n_bins) * layout.feature_block_width);
  for (int __it = (int)(worker), __stop = (int)(n_tasks), __step = (int)(n_workers); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    task = __it;
    pair_index = ((long long)(task) % limb_layout.n_pairs);
    pairs = (limb_pairs + (pair_index * layout.n_rows));
    cursor = (((long long)(task) / limb_layout.n_pairs) * segment_rows);
    stop = (min((cursor + segment_rows), (long long)(n_rows)));
    group = find_interval_169(work_offsets, 0ll, batch.n_node_groups, cursor);
    while ((cursor < stop)) {
      while (((long long)(work_offsets[(group + 1ll)]) <= cursor)) {
        { long long &_tmp_2 = group; _tmp_2 = (_tmp_2 + (long long)(1)); }
      }
      row_count = (int)(((min((min(stop, (long long)(work_offsets[(group + 1ll)]))), (cursor + 65535ll))) - cursor));
      rows = (row_indices + (((long long)(node_starts[built_nodes[group]]) + cursor) - (long long)(work_offsets[group])));
      histogram = (pool + ((((batch.slot + group) * batch.n_feature_blocks) + feature_block) * histogram_size));
      if (((long long)(row_count) < 64ll)) {
        _add_rows_to_global_170(rows, row_count, bin_words, log2_row_words, pairs, layout, limb_layout, pair_index, histogram);
      }
      else {
        __syncthreads();
        _add_rows_to_shared_173(rows, ((batch.depth == 0ll) ? (int)(cursor) : -1), row_count, bin_words, (int)(log2_row_words), pairs, shared_histogram, limb_stride);
        __syncthreads();
        _flush_shared_histogram_176(shared_histogram, limb_stride, log2_row_words, layout, limb_layout, pair_index, histogram);
      }
      { long long &_tmp_3 = cursor; _tmp_3 = (_tmp_3 + (long long)(row_count)); }
    }
  }
}
__device__ int _get_sibling_178(int node) {
  return (((node - 1) ^ 1) + 1);
}
extern "C" __global__ __launch_bounds__(256,2) void compute_prefix_sums(HistogramBatch batch, HistogramLayout layout, int* level_offsets, int* built_nodes, int* parent_slots, int* node_slots, long long* pool) {
   __shared__ long long compute_prefix_sums_shared1[32];
  long long slot_size;
  int step;
  int warp;
  int bin_index;
  long long index;
  long long* warp_results = compute_prefix_sums_shared1;
  int n_quads = ((int)(layout.feature_block_width) >> 2);
  int planes_per_slot = (int)((batch.n_feature_blocks * layout.n_stats));
  int plane_index = ((int)(get_block_index_2()) / n_quads);
  long long group = (long long)((plane_index / planes_per_slot));
  if ((!_is_group_in_level_160(batch, level_offsets, group))) {
    return;
  }
  long long plane_size = (layout.n_bins * layout.feature_block_width);
  int feature_in_quad = (get_thread_index_3() & 3);
  int first_bin = (get_thread_index_3() - feature_in_quad);
  long long offset = ((((long long)((plane_index % planes_per_slot)) * plane_size) + (long long)((4 * ((int)(get_block_index_2()) % n_quads)))) + (long long)(feature_in_quad));
  long long* histogram = (pool + ((((batch.slot + group) * (long long)(planes_per_slot)) * plane_size) + offset));
  long long* parent_histogram = histogram;
  long long* sibling_histogram = histogram;
  if ((batch.subtract != 0ll)) {
    slot_size = ((long long)(planes_per_slot) * plane_size);
    parent_histogram = (pool + (((long long)(parent_slots[group]) * slot_size) + offset));
    sibling_histogram = (pool + (((long long)(node_slots[_get_sibling_178(built_nodes[group])]) * slot_size) + offset));
  }
  long long thread_sum = 0ll;
  #pragma unroll
  for (int __it = 0, __stop = 4, __step = 1; __it < __stop; __it += __step) {
    step = __it;
    { long long &_tmp_2 = thread_sum; _tmp_2 = (_tmp_2 + (((long long)((first_bin + step)) < layout.n_bins) ? histogram[((long long)((first_bin + step)) * layout.feature_block_width)] : 0ll)); }
  }
  long long prefix_sum = scan_warp_sum_27(thread_sum, 2);
  if (((long long)(get_lane_index_9()) >= 28ll)) {
    warp_results[((4 * get_warp_index_29()) + feature_in_quad)] = prefix_sum;
  }
  __syncthreads();
  { long long &_tmp_3 = prefix_sum; _tmp_3 = (_tmp_3 - thread_sum); }
  for (int __it = 0, __stop = get_warp_index_29(), __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_4 = prefix_sum; _tmp_4 = (_tmp_4 + warp_results[((4 * warp) + feature_in_quad)]); }
  }
  for (int __it = first_bin, __stop = (min((first_bin + 4), (int)(layout.n_bins))), __step = 1; __it < __stop; __it += __step) {
    bin_index = __it;
    { long long &_tmp_5 = prefix_sum; _tmp_5 = (_tmp_5 + histogram[((long long)(bin_index) * layout.feature_block_width)]); }
    histogram[((long long)(bin_index) * layout.feature_block_width)] = prefix_sum;
    if ((batch.subtract != 0ll)) {
      index = ((long long)(bin_index) * layout.feature_block_width);
      sibling_histogram[index] = (parent_histogram[index] - prefix_sum);
    }
  }
}
__device__ long long get_permutation_start_182(long long seed, long long position, long long prime) {
  return (hash_random_112(hash_random_14(seed, position), 0) % prime);
}
__device__ long long get_permutation_stride_183(long long seed, long long position, long long prime) {
  return ((hash_random_112(hash_random_14(seed, position), 1) % (prime - 1ll)) + 1ll);
}
__device__ int _get_lane_feature_181(FeatureSampler sampler, long long stream) {
  long long start = get_permutation_start_182(sampler.seed, stream, sampler.prime);
  long long stride = get_permutation_stride_183(sampler.seed, stream, sampler.prime);
  return (int)(((start + ((long long)((get_lane_index_9() + 1)) * stride)) % sampler.prime));
}
__device__ int _get_warp_stride_184(FeatureSampler sampler, long long stream) {
  long long stride = get_permutation_stride_183(sampler.seed, stream, sampler.prime);
  return (int)(((32ll * stride) % sampler.prime));
}
__device__ void _keep_first_features_180(FeatureSampler sampler, long long stream, long long n_kept, bool is_constrained, long long n_features, bool* mask) {
  int first_step;
  bool is_feature;
  bool is_allowed;
  unsigned int lanes;
  int prime = (int)(sampler.prime);
  int feature = _get_lane_feature_181(sampler, stream);
  int stride = _get_warp_stride_184(sampler, stream);
  unsigned int lower_lanes = ((1u << (unsigned int)(get_lane_index_9())) - 1u);
  int n_visited = 0;
  for (int __it = 0, __stop = prime, __step = 32; __it < __stop; __it += __step) {
    first_step = __it;
    is_feature = (((long long)((first_step + get_lane_index_9())) < (long long)(prime)) && ((long long)(feature) < n_features));
    is_allowed = (is_feature && ((!is_constrained) || mask[feature]));
    lanes = __ballot_sync(4294967295u, is_allowed);
    if (is_feature) {
      mask[feature] = (is_allowed && ((long long)((n_visited + __popc((lanes & lower_lanes)))) < n_kept));
    }
    { int &_tmp_1 = n_visited; _tmp_1 = (_tmp_1 + __popc(lanes)); }
    { int &_tmp_2 = feature; _tmp_2 = (_tmp_2 + (((long long)((feature + stride)) < (long long)(prime)) ? stride : (stride - prime))); }
  }
}
extern "C" __global__ __launch_bounds__(256,2) void sample_features(FeatureSampler* sampler, long long first_node, long long n_nodes, long long n_features, bool* mask) {
  bool* node_mask;
  long long n_kept;
  long long index = (get_global_thread_index_11() >> 5ll);
  if ((index < n_nodes)) {
    node_mask = (mask + (index * n_features));
    n_kept = sampler[0].n_sampled;
    _keep_first_features_180(sampler[0], (first_node + index), n_kept, false, n_features, node_mask);
  }
}
__device__ int reduce_warp_sum_187(int value) {
  int step;
  #pragma unroll
  for (int __it = 0, __stop = 5, __step = 1; __it < __stop; __it += __step) {
    step = __it;
    { int &_tmp_1 = value; _tmp_1 = (_tmp_1 + __shfl_sync(4294967295u, value, (get_lane_index_9() ^ (1 << step)))); }
  }
  return value;
}
__device__ long long _count_allowed_features_186(FeatureSampler sampler, long long stream, long long n_features, bool* mask) {
  int _step;
  int prime = (int)(sampler.prime);
  int feature = _get_lane_feature_181(sampler, stream);
  int stride = _get_warp_stride_184(sampler, stream);
  int n_allowed = 0;
  for (int __it = get_lane_index_9(), __stop = prime, __step = 32; __it < __stop; __it += __step) {
    _step = __it;
    { int &_tmp_1 = n_allowed; _tmp_1 = (_tmp_1 + (int)((((long long)(feature) < n_features) && mask[feature]))); }
    { int &_tmp_2 = feature; _tmp_2 = (_tmp_2 + (((long long)((feature + stride)) < (long long)(prime)) ? stride : (stride - prime))); }
  }
  return (long long)(reduce_warp_sum_187(n_allowed));
}
__device__ long long count_kept_features_188(long long n_allowed, long long n_sampled, long long n_features) {
  return ((((n_allowed * n_sampled) + n_features) - 1ll) / n_features);
}
extern "C" __global__ __launch_bounds__(256,2) void sample_path_features(long long depth, long long n_sampled, long long n_features, long long is_constrained, FeatureSampler* sampler, int* level_offsets, int* node_parents, long long* path_ids, bool* mask) {
  long long n_allowed;
  long long position = (get_global_thread_index_11() >> 5ll);
  long long node = ((long long)(level_offsets[depth]) + position);
  if ((node >= (long long)(level_offsets[(depth + 1ll)]))) {
    return;
  }
  long long stream = position;
  if ((!!(path_ids))) {
    if ((depth > 0ll)) {
      stream = (((2ll * path_ids[node_parents[node]]) + ((~node) & 1ll)) & 4294967295ll);
    }
    if (((long long)(get_lane_index_9()) == 0ll)) {
      path_ids[node] = stream;
    }
  }
  bool* node_mask = (mask + (position * n_features));
  long long n_kept = n_sampled;
  if ((is_constrained != 0ll)) {
    n_allowed = _count_allowed_features_186(sampler[0], stream, n_features, node_mask);
    n_kept = count_kept_features_188(n_allowed, n_sampled, n_features);
  }
  _keep_first_features_180(sampler[0], stream, n_kept, (is_constrained != 0ll), n_features, node_mask);
}
__device__ bool _contains_path_190(FeatureGroups groups, long long group, bool* parent_groups, long long split_feature, long long n_features) {
  return ((split_feature < 0ll) || (parent_groups[group] && groups.masks[((group * n_features) + split_feature)]));
}
extern "C" __global__ __launch_bounds__(256,2) void mark_allowed_features(long long depth, long long n_features, long long groups_n_groups, long long groups_max_columns, bool* groups_masks, long long* groups_feature_to_column, long long* groups_group_offsets, long long* groups_group_indices, int* feature_indices, int* level_offsets, int* node_parents, long long* nodes, bool* parent_states_is_on_path, bool* parent_states_contains_path, int* parent_states_column_counts, bool* states_is_on_path, bool* states_contains_path, int* states_column_counts, bool* mask) {
  PathStates states = {states_is_on_path, states_contains_path, states_column_counts};
  PathStates parent_states = {parent_states_is_on_path, parent_states_contains_path, parent_states_column_counts};
  FeatureGroups groups = {groups_n_groups, groups_max_columns, groups_masks, groups_feature_to_column, groups_group_offsets, groups_group_indices};
  bool is_repeated;
  bool is_allowed;
  long long entry;
  long long group;
  bool is_sampled;
  long long width = (max(n_features, groups.n_groups));
  long long position = (get_global_thread_index_11() / width);
  long long index = (get_global_thread_index_11() % width);
  long long node = ((long long)(level_offsets[depth]) + position);
  if ((node >= (long long)(level_offsets[(depth + 1ll)]))) {
    return;
  }
  long long parent_position = 0ll;
  long long split_feature = -1ll;
  int n_columns = 0;
  if ((depth > 0ll)) {
    parent_position = (long long)((node_parents[node] - level_offsets[(depth - 1ll)]));
    split_feature = get_feature_60(nodes[node_parents[node]]);
    is_repeated = parent_states.is_on_path[((parent_position * n_features) + split_feature)];
    n_columns = (parent_states.column_counts[parent_position] + (int)((!is_repeated)));
  }
  bool* parent_groups = (parent_states.contains_path + (parent_position * groups.n_groups));
  if ((index == 0ll)) {
    states.column_counts[position] = n_columns;
  }
  if ((index < groups.n_groups)) {
    states.contains_path[((position * groups.n_groups) + index)] = _contains_path_190(groups, index, parent_groups, split_feature, n_features);
  }
  if ((index < n_features)) {
    is_allowed = ((depth > 0ll) && (parent_states.is_on_path[((parent_position * n_features) + index)] || (groups.feature_to_column[index] == groups.feature_to_column[split_feature])));
    states.is_on_path[((position * n_features) + index)] = is_allowed;
    for (long long __it = groups.group_offsets[index], __stop = groups.group_offsets[(index + 1ll)], __step = 1; __it < __stop; __it += __step) {
      entry = __it;
      if ((is_allowed || ((long long)(n_columns) >= groups.max_columns))) {
        break;
      }
      group = groups.group_indices[entry];
      is_allowed = _contains_path_190(groups, group, parent_groups, split_feature, n_features);
    }
    is_sampled = (!(feature_indices) || ((long long)(feature_indices[index]) >= 0ll));
    mask[((position * n_features) + index)] = (is_allowed && is_sampled);
  }
}
__device__ long long _map_index_192(int* mapping, long long index) {
  return (!(mapping) ? index : (long long)(mapping[index]));
}
__device__ bool has_missing_193(long long* histogram, long long stat_stride, HistogramLayout layout) {
  long long stat_index;
  bool found = false;
  #pragma unroll 1
  for (long long __it = 0, __stop = layout.n_stats, __step = 1; __it < __stop; __it += __step) {
    stat_index = __it;
    found = (found || (histogram[(stat_index * stat_stride)] != 0ll));
  }
  return found;
}
__device__ double compute_quantile_scale_196(long long hessian, double n_quantiles) {
  return (static_cast<double>(n_quantiles) / static_cast<double>(where_78((hessian > 0ll), (double)(hessian), 1.0)));
}
__device__ double count_quantiles_197(long long hessian_prefix, double scale, double phase) {
  return rint((((double)(hessian_prefix) * scale) + phase));
}
__device__ bool contains_quantile_195(long long hessian_before, long long hessian_through, long long hessian, double n_quantiles, double phase) {
  double scale = compute_quantile_scale_196(hessian, n_quantiles);
  double count_before = count_quantiles_197(hessian_before, scale, phase);
  return (count_before != count_quantiles_197(hessian_through, scale, phase));
}
__device__ long long _get_left_sum_198(long long* histogram, int stat_offset, long long offset, long long missing_go_right) {
  return (histogram[((long long)(stat_offset) + offset)] - (histogram[stat_offset] * missing_go_right));
}
__device__ long long _get_left_sum_199(long long* histogram, long long stat_offset, long long offset, long long missing_go_right) {
  return (histogram[(stat_offset + offset)] - (histogram[stat_offset] * missing_go_right));
}
__device__ long long get_monotonic_sign_200(long long monotonic_sign, long long missing_hessian, long long hessian_through, long long hessian) {
  return (monotonic_sign * (long long)(((hessian_through > missing_hessian) & (hessian_through < hessian))));
}
__device__ double soft_threshold_202(double gradient, double l1) {
  return (gradient - where_78((gradient > l1), l1, where_78((gradient < (-l1)), (-l1), gradient)));
}
__device__ bool violates_monotonicity_201(long long left_gradient, long long gradient, long long left_hessian, long long hessian, long long monotonic_sign, double l1, double l2) {
  double left = (double)(left_gradient);
  double right = (double)((gradient - left_gradient));
  if ((l1 > 0.0)) {
    left = soft_threshold_202(left, l1);
    right = soft_threshold_202(right, l1);
  }
  double left_term = (left * ((double)((hessian - left_hessian)) + l2));
  double right_term = (right * ((double)(left_hessian) + l2));
  return (((double)(monotonic_sign) * (left_term - right_term)) < 0.0);
}
__device__ long long equalize_left_gradient_203(long long gradient, long long left_hessian, long long hessian, double l2) {
  double left_fraction = (static_cast<double>(((double)(left_hessian) + l2)) / static_cast<double>((((double)(hessian) + (2.0 * l2)) + 1.0)));
  return (long long)(((double)(gradient) * left_fraction));
}
__device__ double log_206(double x) {
  double bounded = clip_77(x, 1e-300, 1e+300);
  long long exponent = (get_biased_exponent_91((bounded * 1.4142135623730951)) - 1023ll);
  double mantissa = (bounded * power_of_two_79((-exponent)));
  double s = (static_cast<double>((mantissa - 1.0)) / static_cast<double>((mantissa + 1.0)));
  double z = (s * s);
  double tail = (0.18181818181818182 + (z * (0.15384615384615385 + (z * (0.13333333333333333 + (z * (0.11764705882352941 + (z * 0.10526315789473684))))))));
  double series = (s * (2.0 + (z * (0.6666666666666666 + (z * (0.4 + (z * (0.2857142857142857 + (z * (0.2222222222222222 + (z * tail)))))))))));
  return (((double)(exponent) * 0.693145751953125) + (((double)(exponent) * 1.4286068203094173e-06) + series));
}
__device__ double compute_entropy_term_205(long long gradient, long long hessian) {
  double ratio = (static_cast<double>((double)(gradient)) / static_cast<double>(where_78((hessian > 0ll), (double)(hessian), 1.0)));
  return ((double)(gradient) * (log_206(ratio) + 64.0));
}
__device__ double square_thresholded_207(long long total, double l1) {
  double thresholded = soft_threshold_202((double)(total), l1);
  return (thresholded * thresholded);
}
__device__ double square_208(long long total) {
  return ((double)(total) * (double)(total));
}
__device__ double _compute_score_term_204(long long gradient, long long hessian, SplitParams params) {
  if ((params.use_entropy != 0ll)) {
    return compute_entropy_term_205(gradient, hessian);
  }
  if ((params.l1 > 0.0)) {
    return square_thresholded_207(gradient, params.l1);
  }
  return square_208(gradient);
}
__device__ bool satisfies_min_child_209(long long left, long long total, long long minimum) {
  return ((left >= minimum) & ((total - left) >= minimum));
}
__device__ double compute_entropy_score_210(double left_terms, double right_terms, bool allowed) {
  bool is_valid = ((allowed & (left_terms > 0.0)) & (right_terms > 0.0));
  return where_78(is_valid, (left_terms + right_terms), -1.0);
}
__device__ double compute_split_score_211(double left_squares, double right_squares, long long left_hessian, long long hessian, bool allowed, double l2) {
  double left = ((double)(left_hessian) + l2);
  double right = ((double)((hessian - left_hessian)) + l2);
  double score = (static_cast<double>(((left_squares * right) + (right_squares * left))) / static_cast<double>(where_78(allowed, (left * right), 1.0)));
  return where_78(allowed, score, -1.0);
}
__device__ double score_bin_194(long long* histogram, long long offset, long long missing_go_right, long long bin_stride, long long last_offset, long long stat_stride, long long monotonic_sign, HistogramLayout layout, SplitParams params) {
  long long stat_index;
  long long left_gradient;
  long long gradient;
  long long sign;
  long long weight_offset;
  long long left_weight;
  if ((((params.n_thresholds > 0.0) && (offset > 0ll)) && (!contains_quantile_195(histogram[(offset - bin_stride)], histogram[offset], histogram[last_offset], params.n_thresholds, params.phase)))) {
    return -1.0;
  }
  long long left_hessian = _get_left_sum_198(histogram, 0, offset, missing_go_right);
  double left_terms = 0.0;
  double right_terms = 0.0;
  long long n_violations = 0ll;
  #pragma unroll 1
  for (long long __it = 1, __stop = (layout.n_gradients + 1ll), __step = 1; __it < __stop; __it += __step) {
    stat_index = __it;
    left_gradient = _get_left_sum_199(histogram, (stat_index * stat_stride), offset, missing_go_right);
    gradient = histogram[((stat_index * stat_stride) + last_offset)];
    if ((monotonic_sign != 0ll)) {
      sign = get_monotonic_sign_200(monotonic_sign, histogram[0], histogram[offset], histogram[last_offset]);
      if (violates_monotonicity_201(left_gradient, gradient, left_hessian, histogram[last_offset], sign, params.l1, params.l2)) {
        left_gradient = equalize_left_gradient_203(gradient, left_hessian, histogram[last_offset], params.l2);
        { long long &_tmp_1 = n_violations; _tmp_1 = (_tmp_1 + (long long)(1)); }
      }
    }
    { double &_tmp_2 = left_terms; _tmp_2 = (_tmp_2 + _compute_score_term_204(left_gradient, left_hessian, params)); }
    { double &_tmp_3 = right_terms; _tmp_3 = (_tmp_3 + _compute_score_term_204((gradient - left_gradient), (histogram[last_offset] - left_hessian), params)); }
  }
  bool allowed = satisfies_min_child_209(left_hessian, histogram[last_offset], params.min_hessian);
  { bool &_tmp_4 = allowed; _tmp_4 = (_tmp_4 & (n_violations < layout.n_gradients)); }
  long long count_offset = (params.count_stat * stat_stride);
  { bool &_tmp_5 = allowed; _tmp_5 = (_tmp_5 & satisfies_min_child_209(_get_left_sum_199(histogram, count_offset, offset, missing_go_right), histogram[(count_offset + last_offset)], params.min_leaf_count)); }
  if ((params.weight_stat > 0ll)) {
    weight_offset = (params.weight_stat * stat_stride);
    left_weight = _get_left_sum_199(histogram, weight_offset, offset, missing_go_right);
    { bool &_tmp_6 = allowed; _tmp_6 = (_tmp_6 & satisfies_min_child_209(left_weight, histogram[(weight_offset + last_offset)], params.min_weight)); }
  }
  if ((params.use_entropy != 0ll)) {
    return compute_entropy_score_210(left_terms, right_terms, allowed);
  }
  return compute_split_score_211(left_terms, right_terms, left_hessian, histogram[last_offset], allowed, params.l2);
}
__device__ long long pack_split_212(long long feature, long long bin_threshold, long long missing_go_right) {
  return (((feature << 9ll) | (bin_threshold << 1ll)) | missing_go_right);
}
__device__ bool is_better_split_213(double score, int split, double other_score, int other_split) {
  return ((score > other_score) | ((score == other_score) & ((long long)(split) < (long long)(other_split))));
}
__device__ void store_warp_result_216(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_215(long long value, long long* warp_results) {
  int warp;
  store_warp_result_216(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ double reduce_block_score_214(double score, long long* warp_results) {
  return __longlong_as_double(reduce_block_max_215(__double_as_longlong(score), warp_results));
}
__device__ long long reduce_block_split_217(long long split, bool has_best_score, long long* warp_results) {
  return (-reduce_block_max_215((has_best_score ? (-split) : -4294967296ll), warp_results));
}
__device__ void store_candidate_219(double score, long long split, double required_score, double* scores, long long* splits, long long candidate_index) {
  scores[(2ll * candidate_index)] = score;
  scores[((2ll * candidate_index) + 1ll)] = (score - required_score);
  splits[candidate_index] = split;
}
__device__ void reset_candidate_218(double* scores, long long* splits, long long candidate_index) {
  store_candidate_219(-1.0, -1ll, 0.0, scores, splits, candidate_index);
}
__device__ bool is_impure_221(long long gradient, long long hessian, long long n_gradients) {
  return ((gradient != hessian) & (gradient != ((n_gradients == 1ll) ? (-hessian) : 0ll)));
}
__device__ double compute_node_score_222(double squared_gradients, long long hessian, double l2) {
  return (static_cast<double>(squared_gradients) / static_cast<double>(where_78((hessian > 0ll), ((double)(hessian) + l2), 1.0)));
}
__device__ double add_min_gain_223(double node_score, bool can_split, bool allows_zero_gain, double min_gain) {
  double required_score = where_78(allows_zero_gain, ((node_score * 0.9999999999999964) - 0.5), (node_score * 1.0000000000000036));
  return where_78(can_split, (required_score + min_gain), 1e+300);
}
__device__ double compute_required_score_220(long long* histogram, long long last_offset, long long stat_stride, HistogramLayout layout, SplitParams params) {
  long long stat_index;
  long long gradient;
  long long hessian = histogram[last_offset];
  double terms = 0.0;
  bool has_impurity = false;
  #pragma unroll 1
  for (long long __it = 1, __stop = (layout.n_gradients + 1ll), __step = 1; __it < __stop; __it += __step) {
    stat_index = __it;
    gradient = histogram[(last_offset + (stat_index * stat_stride))];
    { double &_tmp_1 = terms; _tmp_1 = (_tmp_1 + _compute_score_term_204(gradient, hessian, params)); }
    has_impurity = (has_impurity || is_impure_221(gradient, hessian, layout.n_gradients));
  }
  double node_score = ((params.use_entropy != 0ll) ? terms : compute_node_score_222(terms, hessian, params.l2));
  bool can_split = (histogram[(last_offset + (params.count_stat * stat_stride))] >= params.min_split_count);
  can_split = (can_split && (has_impurity || (params.zero_gain_policy != 2ll)));
  return add_min_gain_223(node_score, can_split, (params.zero_gain_policy != 0ll), params.min_gain);
}
__device__ bool is_better_split_225(double score, long long split, double other_score, long long other_split) {
  return ((score > other_score) | ((score == other_score) & (split < other_split)));
}
__device__ bool improves_candidate_224(double score, long long split, double required_score, double* scores, long long* splits, long long candidate_index) {
  bool is_allowed = ((score >= 0.0) && (score > required_score));
  return (is_allowed && is_better_split_225(score, split, scores[(2ll * candidate_index)], splits[candidate_index]));
}
__device__ long long find_next_nonempty_bin_227(long long* histogram, long long bin_threshold, long long bin_stride, long long last_offset, long long stat_stride, HistogramLayout layout) {
  long long stat_index;
  long long next_bin = (bin_threshold + 1ll);
  while (((next_bin * bin_stride) < last_offset)) {
    #pragma unroll 1
    for (long long __it = 0, __stop = layout.n_stats, __step = 1; __it < __stop; __it += __step) {
      stat_index = __it;
      if ((histogram[((stat_index * stat_stride) + (next_bin * bin_stride))] != histogram[((stat_index * stat_stride) + (bin_threshold * bin_stride))])) {
        return next_bin;
      }
    }
    { long long &_tmp_1 = next_bin; _tmp_1 = (_tmp_1 + (long long)(1)); }
  }
  return next_bin;
}
__device__ long long send_missing_to_heavier_child_229(long long split, long long left_hessian, long long hessian) {
  return (split | (long long)((left_hessian < (hessian - left_hessian))));
}
__device__ long long assign_missing_direction_228(long long* histogram, long long bin_stride, long long last_offset, long long stat_stride, HistogramLayout layout, long long split) {
  if (has_missing_193(histogram, stat_stride, layout)) {
    return split;
  }
  return send_missing_to_heavier_child_229(split, histogram[(get_bin_threshold_61(split) * bin_stride)], histogram[last_offset]);
}
__device__ long long center_threshold_230(long long split, long long bin_threshold, long long next_nonempty_bin) {
  long long middle = where_68((bin_threshold > 0ll), (((bin_threshold + next_nonempty_bin) - 1ll) >> 1ll), bin_threshold);
  return (split + ((middle - get_bin_threshold_61(split)) << 1ll));
}
__device__ long long finalize_split_226(long long* histogram, long long bin_stride, long long last_offset, long long stat_stride, HistogramLayout layout, long long split) {
  long long next_bin = find_next_nonempty_bin_227(histogram, get_bin_threshold_61(split), bin_stride, last_offset, stat_stride, layout);
  return center_threshold_230(assign_missing_direction_228(histogram, bin_stride, last_offset, stat_stride, layout, split), get_bin_threshold_61(split), next_bin);
}
__device__ long long pack_split_231(long long feature, int bin_threshold, int missing_go_right) {
  return (((feature << 9ll) | (long long)((bin_threshold << 1))) | (long long)(missing_go_right));
}
extern "C" __global__ __launch_bounds__(256,2) void find_numerical_splits(HistogramBatch batch, HistogramLayout layout, SplitParams* params, long long n_parts, int* block_features, long long candidates_per_node, int* level_offsets, int* node_slots, bool* features_mask, long long features_mask_stride, bool* features_is_categorical, long long* features_monotonic_cst, long long* pool, double* candidates_scores, long long* candidates_splits, long long* candidates_bitsets) {
  SplitCandidates candidates = {candidates_scores, candidates_splits, candidates_bitsets};
  FeatureConstraints features = {features_mask, features_mask_stride, features_is_categorical, features_monotonic_cst};
   __shared__ long long find_numerical_splits_shared1[8];
  long long* histogram;
  long long monotonic_sign;
  int first_bin;
  int side;
  int bin_index;
  long long missing_go_right;
  long long bin_threshold;
  long long offset;
  double score;
  int split;
  double required_score;
  long long best_lane;
  long long best_feature;
  long long* warp_results = find_numerical_splits_shared1;
  long long part = (get_block_index_2() % n_parts);
  long long feature_block = ((get_block_index_2() / n_parts) % batch.n_feature_blocks);
  long long index_in_batch = ((get_block_index_2() / n_parts) / batch.n_feature_blocks);
  long long node = (((long long)(level_offsets[batch.depth]) + batch.first_node) + index_in_batch);
  if ((node >= (long long)(level_offsets[(batch.depth + 1ll)]))) {
    return;
  }
  long long stat_stride = (layout.n_bins * layout.feature_block_width);
  long long* histogram_block = (pool + (((((long long)(node_slots[node]) * batch.n_feature_blocks) + feature_block) * layout.n_stats) * stat_stride));
  int first_feature = (int)(((batch.first_feature_block + feature_block) * layout.feature_block_width));
  long long candidate = ((batch.first_node + index_in_batch) * candidates_per_node);
  { long long &_tmp_2 = candidate; _tmp_2 = (_tmp_2 + (((batch.first_feature_block + feature_block) * n_parts) + part)); }
  long long lane = (long long)(get_lane_index_9());
  long long last_offset = (stat_stride - layout.feature_block_width);
  double thread_score = -1.0;
  int thread_split = 0;
  long long feature = layout.n_features;
  if ((lane < layout.feature_block_width)) {
    feature = _map_index_192(block_features, ((long long)(first_feature) + lane));
  }
  bool is_numerical = ((feature < layout.n_features) && (!features.is_categorical[feature]));
  if ((is_numerical && features.mask[((index_in_batch * features.mask_stride) + feature)])) {
    histogram = (histogram_block + lane);
    monotonic_sign = features.monotonic_cst[feature];
    first_bin = (((int)(part) * 8) + get_warp_index_29());
    for (int __it = 0, __stop = (1 + (int)(has_missing_193(histogram, stat_stride, layout))), __step = 1; __it < __stop; __it += __step) {
      side = __it;
      for (int __it = first_bin, __stop = (int)(layout.n_bins), __step = ((int)(n_parts) * 8); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
        bin_index = __it;
        missing_go_right = (long long)(side);
        bin_threshold = (long long)(bin_index);
        offset = (bin_threshold * layout.feature_block_width);
        score = score_bin_194(histogram, offset, missing_go_right, layout.feature_block_width, last_offset, stat_stride, monotonic_sign, layout, params[0]);
        split = (int)(pack_split_212(lane, bin_threshold, missing_go_right));
        if (is_better_split_213(score, split, thread_score, thread_split)) {
          thread_score = score;
          thread_split = split;
        }
      }
    }
  }
  double best_score = reduce_block_score_214(thread_score, warp_results);
  long long best_split = reduce_block_split_217((long long)(thread_split), (thread_score == best_score), warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    reset_candidate_218(candidates.scores, candidates.splits, candidate);
    required_score = compute_required_score_220(histogram_block, last_offset, stat_stride, layout, params[0]);
    if (improves_candidate_224(best_score, best_split, required_score, candidates.scores, candidates.splits, candidate)) {
      best_split = finalize_split_226((histogram_block + get_feature_60(best_split)), layout.feature_block_width, last_offset, stat_stride, layout, best_split);
      best_lane = get_feature_60(best_split);
      best_feature = _map_index_192(block_features, ((long long)(first_feature) + best_lane));
      { long long &_tmp_3 = best_split; _tmp_3 = (_tmp_3 + pack_split_231((best_feature - best_lane), 0, 0)); }
      store_candidate_219(best_score, best_split, required_score, candidates.scores, candidates.splits, candidate);
    }
  }
}
__device__ long long get_bin_sum_235(long long* histogram, long long offset, long long bin_stride) {
  return (histogram[offset] - histogram[(offset - bin_stride)]);
}
__device__ double compute_gradient_deviation_237(long long gradient, long long hessian, long long node_gradient, long long node_hessian) {
  double mean = (static_cast<double>((double)(node_gradient)) / static_cast<double>(where_78((node_hessian > 0ll), (double)(node_hessian), 1.0)));
  return ((double)(gradient) - (mean * (double)(hessian)));
}
__device__ double compute_bin_deviation_236(long long* histogram, long long offset, long long bin_stride, long long last_offset, long long stat_offset) {
  long long bin_gradient = get_bin_sum_235(histogram, (stat_offset + offset), bin_stride);
  return compute_gradient_deviation_237(bin_gradient, get_bin_sum_235(histogram, offset, bin_stride), histogram[(stat_offset + last_offset)], histogram[last_offset]);
}
__device__ void store_warp_result_240(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_239(long long value, long long* warp_results) {
  int warp;
  store_warp_result_240(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ double reduce_block_score_238(double score, long long* warp_results) {
  return __longlong_as_double(reduce_block_max_239(__double_as_longlong(score), warp_results));
}
__device__ long long reduce_block_split_241(long long split, bool has_best_score, long long* warp_results) {
  return (-reduce_block_max_239((has_best_score ? (-split) : -4294967296ll), warp_results));
}
__device__ long long sum_warp_results_243(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long scan_block_sum_242(long long value, long long* warp_results) {
  value = scan_warp_sum_27(value, 0);
  store_warp_result_240(value, warp_results);
  return (value + sum_warp_results_243(warp_results, get_warp_index_29()));
}
__device__ long long compute_category_sort_key_244(double deviation, long long hessian, int position) {
  double mean = (static_cast<double>(deviation) / static_cast<double>(((double)(hessian) + 1.0)));
  double bounded = (static_cast<double>(mean) / static_cast<double>((1.0 + where_78((mean < 0.0), (-mean), mean))));
  return (((long long)(rint((bounded * 4503599627370496.0))) * 256ll) + (long long)(position));
}
__device__ int _sort_categories_234(long long* histogram, long long bin_stride, long long stat_stride, HistogramLayout layout, long long* keys, long long* warp_results) {
  long long stat_index;
  long long bin_sum;
  double max_deviation;
  double deviation;
  bool has_maximum;
  long long hessian;
  int index;
  long long offset = ((long long)(get_thread_index_3()) * bin_stride);
  bool is_nonempty = false;
  if ((((long long)(get_thread_index_3()) > 0ll) && ((long long)(get_thread_index_3()) < layout.n_bins))) {
    #pragma unroll 1
    for (long long __it = 0, __stop = layout.n_stats, __step = 1; __it < __stop; __it += __step) {
      stat_index = __it;
      bin_sum = get_bin_sum_235(histogram, ((stat_index * stat_stride) + offset), bin_stride);
      is_nonempty = (is_nonempty || (bin_sum != 0ll));
    }
  }
  long long last_offset = ((layout.n_bins - 1ll) * bin_stride);
  long long sort_stat = 1ll;
  if ((layout.n_gradients > 1ll)) {
    max_deviation = 0.0;
    #pragma unroll 1
    for (long long __it = 1, __stop = (is_nonempty ? (layout.n_gradients + 1ll) : 0ll), __step = 1; __it < __stop; __it += __step) {
      stat_index = __it;
      deviation = compute_bin_deviation_236(histogram, offset, bin_stride, last_offset, (stat_index * stat_stride));
      if ((fabs(deviation) > max_deviation)) {
        max_deviation = fabs(deviation);
        sort_stat = stat_index;
      }
    }
    has_maximum = (reduce_block_score_238(max_deviation, warp_results) == max_deviation);
    sort_stat = reduce_block_split_241(sort_stat, has_maximum, warp_results);
  }
  long long n_through = scan_block_sum_242((long long)(is_nonempty), warp_results);
  long long key = 0ll;
  int rank = -1;
  if (is_nonempty) {
    deviation = compute_bin_deviation_236(histogram, offset, bin_stride, last_offset, (sort_stat * stat_stride));
    hessian = get_bin_sum_235(histogram, offset, bin_stride);
    key = compute_category_sort_key_244(deviation, hessian, get_thread_index_3());
    keys[(n_through - 1ll)] = key;
  }
  __syncthreads();
  if (is_nonempty) {
    rank = 0;
    for (int __it = 0, __stop = (int)(sum_warp_results_243(warp_results, 8)), __step = 1; __it < __stop; __it += __step) {
      index = __it;
      { int &_tmp_1 = rank; _tmp_1 = (_tmp_1 + (int)((keys[index] < key))); }
    }
  }
  __syncthreads();
  if (is_nonempty) {
    keys[rank] = key;
  }
  __syncthreads();
  return rank;
}
__device__ bool has_missing_245(long long* histogram, int stat_stride, HistogramLayout layout) {
  long long stat_index;
  bool found = false;
  #pragma unroll 1
  for (long long __it = 0, __stop = layout.n_stats, __step = 1; __it < __stop; __it += __step) {
    stat_index = __it;
    found = (found || (histogram[(stat_index * (long long)(stat_stride))] != 0ll));
  }
  return found;
}
__device__ long long get_monotonic_sign_247(int monotonic_sign, long long missing_hessian, long long hessian_through, long long hessian) {
  return ((long long)(monotonic_sign) * (long long)(((hessian_through > missing_hessian) & (hessian_through < hessian))));
}
__device__ double score_bin_246(long long* histogram, long long offset, long long missing_go_right, int bin_stride, long long last_offset, int stat_stride, int monotonic_sign, HistogramLayout layout, SplitParams params) {
  long long stat_index;
  long long left_gradient;
  long long gradient;
  long long sign;
  long long weight_offset;
  long long left_weight;
  if ((((params.n_thresholds > 0.0) && (offset > 0ll)) && (!contains_quantile_195(histogram[(offset - (long long)(bin_stride))], histogram[offset], histogram[last_offset], params.n_thresholds, params.phase)))) {
    return -1.0;
  }
  long long left_hessian = _get_left_sum_198(histogram, 0, offset, missing_go_right);
  double left_terms = 0.0;
  double right_terms = 0.0;
  long long n_violations = 0ll;
  #pragma unroll 1
  for (long long __it = 1, __stop = (layout.n_gradients + 1ll), __step = 1; __it < __stop; __it += __step) {
    stat_index = __it;
    left_gradient = _get_left_sum_199(histogram, (stat_index * (long long)(stat_stride)), offset, missing_go_right);
    gradient = histogram[((stat_index * (long long)(stat_stride)) + last_offset)];
    if (((long long)(monotonic_sign) != 0ll)) {
      sign = get_monotonic_sign_247(monotonic_sign, histogram[0], histogram[offset], histogram[last_offset]);
      if (violates_monotonicity_201(left_gradient, gradient, left_hessian, histogram[last_offset], sign, params.l1, params.l2)) {
        left_gradient = equalize_left_gradient_203(gradient, left_hessian, histogram[last_offset], params.l2);
        { long long &_tmp_1 = n_violations; _tmp_1 = (_tmp_1 + (long long)(1)); }
      }
    }
    { double &_tmp_2 = left_terms; _tmp_2 = (_tmp_2 + _compute_score_term_204(left_gradient, left_hessian, params)); }
    { double &_tmp_3 = right_terms; _tmp_3 = (_tmp_3 + _compute_score_term_204((gradient - left_gradient), (histogram[last_offset] - left_hessian), params)); }
  }
  bool allowed = satisfies_min_child_209(left_hessian, histogram[last_offset], params.min_hessian);
  { bool &_tmp_4 = allowed; _tmp_4 = (_tmp_4 & (n_violations < layout.n_gradients)); }
  long long count_offset = (params.count_stat * (long long)(stat_stride));
  { bool &_tmp_5 = allowed; _tmp_5 = (_tmp_5 & satisfies_min_child_209(_get_left_sum_199(histogram, count_offset, offset, missing_go_right), histogram[(count_offset + last_offset)], params.min_leaf_count)); }
  if ((params.weight_stat > 0ll)) {
    weight_offset = (params.weight_stat * (long long)(stat_stride));
    left_weight = _get_left_sum_199(histogram, weight_offset, offset, missing_go_right);
    { bool &_tmp_6 = allowed; _tmp_6 = (_tmp_6 & satisfies_min_child_209(left_weight, histogram[(weight_offset + last_offset)], params.min_weight)); }
  }
  if ((params.use_entropy != 0ll)) {
    return compute_entropy_score_210(left_terms, right_terms, allowed);
  }
  return compute_split_score_211(left_terms, right_terms, left_hessian, histogram[last_offset], allowed, params.l2);
}
__device__ long long pack_split_248(int feature, long long bin_threshold, long long missing_go_right) {
  return (((long long)((feature << 9)) | (bin_threshold << 1ll)) | missing_go_right);
}
__device__ double compute_required_score_249(long long* histogram, long long last_offset, int stat_stride, HistogramLayout layout, SplitParams params) {
  long long stat_index;
  long long gradient;
  long long hessian = histogram[last_offset];
  double terms = 0.0;
  bool has_impurity = false;
  #pragma unroll 1
  for (long long __it = 1, __stop = (layout.n_gradients + 1ll), __step = 1; __it < __stop; __it += __step) {
    stat_index = __it;
    gradient = histogram[(last_offset + (stat_index * (long long)(stat_stride)))];
    { double &_tmp_1 = terms; _tmp_1 = (_tmp_1 + _compute_score_term_204(gradient, hessian, params)); }
    has_impurity = (has_impurity || is_impure_221(gradient, hessian, layout.n_gradients));
  }
  double node_score = ((params.use_entropy != 0ll) ? terms : compute_node_score_222(terms, hessian, params.l2));
  bool can_split = (histogram[(last_offset + (params.count_stat * (long long)(stat_stride)))] >= params.min_split_count);
  can_split = (can_split && (has_impurity || (params.zero_gain_policy != 2ll)));
  return add_min_gain_223(node_score, can_split, (params.zero_gain_policy != 0ll), params.min_gain);
}
__device__ double compute_category_penalty_250(long long feature, long long n_categories, long long first_penalized_feature, double penalty) {
  return where_78((feature >= first_penalized_feature), ((double)(n_categories) * penalty), 0.0);
}
__device__ long long assign_missing_direction_251(long long* histogram, int bin_stride, long long last_offset, int stat_stride, HistogramLayout layout, long long split) {
  if (has_missing_245(histogram, stat_stride, layout)) {
    return split;
  }
  return send_missing_to_heavier_child_229(split, histogram[(get_bin_threshold_61(split) * (long long)(bin_stride))], histogram[last_offset]);
}
__device__ void _store_bitset_252(int rank, long long split, long long* warp_results, long long* bitset) {
  unsigned long long high_bits;
  bool is_left = (((long long)(rank) >= 0ll) ? ((long long)(rank) < get_bin_threshold_61(split)) : (get_missing_go_right_64(split) == 0ll));
  store_warp_result_240((long long)(__ballot_sync(4294967295u, is_left)), warp_results);
  int word = get_thread_index_3();
  if (((long long)(word) < 4ll)) {
    high_bits = ((unsigned long long)(warp_results[((2 * word) + 1)]) << 32ull);
    bitset[word] = ((long long)(high_bits) | warp_results[(2 * word)]);
  }
}
__device__ long long pack_split_253(int feature, int bin_threshold, long long missing_go_right) {
  return ((long long)(((feature << 9) | (bin_threshold << 1))) | missing_go_right);
}
__device__ void search_categories_233(long long* histogram, long long bin_stride, long long stat_stride, long long feature_tag, HistogramLayout layout, SplitParams* params, long long* sorted_histogram, long long* keys, long long* warp_results, SplitCandidates candidates, long long candidate) {
  long long stat_index;
  long long bin_sum;
  long long offset;
  long long prefix_sum;
  long long missing_go_right;
  double score;
  int rank = _sort_categories_234(histogram, bin_stride, stat_stride, layout, keys, warp_results);
  long long n_categories = sum_warp_results_243(warp_results, 8);
  long long index = (long long)(get_thread_index_3());
  #pragma unroll 1
  for (long long __it = 0, __stop = layout.n_stats, __step = 1; __it < __stop; __it += __step) {
    stat_index = __it;
    bin_sum = ((index == 0ll) ? histogram[(stat_index * stat_stride)] : 0ll);
    if (((index > 0ll) && (index <= n_categories))) {
      offset = ((stat_index * stat_stride) + ((keys[(index - 1ll)] & 255ll) * bin_stride));
      bin_sum = get_bin_sum_235(histogram, offset, bin_stride);
    }
    prefix_sum = scan_block_sum_242(bin_sum, warp_results);
    sorted_histogram[((stat_index * 256ll) + index)] = prefix_sum;
  }
  __syncthreads();
  double thread_score = -1.0;
  long long split = 4294967296ll;
  long long n_sides = (1ll + (long long)(has_missing_245(sorted_histogram, 256, layout)));
  for (long long __it = 0, __stop = ((index < n_categories) ? n_sides : 0ll), __step = 1; __it < __stop; __it += __step) {
    missing_go_right = __it;
    score = score_bin_246(sorted_histogram, index, missing_go_right, 1, n_categories, 256, 0, layout, params[0]);
    if ((score > thread_score)) {
      thread_score = score;
      split = pack_split_248(0, index, missing_go_right);
    }
  }
  double best_score = reduce_block_score_238(thread_score, warp_results);
  split = reduce_block_split_241(split, (thread_score == best_score), warp_results);
  double required_score = (compute_required_score_249(sorted_histogram, n_categories, 256, layout, params[0]) + compute_category_penalty_250(get_feature_60(feature_tag), n_categories, params[0].first_penalized_feature, params[0].category_penalty));
  if (((required_score < 1e+300) && improves_candidate_224(best_score, feature_tag, required_score, candidates.scores, candidates.splits, candidate))) {
    split = assign_missing_direction_251(sorted_histogram, 1, n_categories, 256, layout, split);
    _store_bitset_252(rank, split, warp_results, (candidates.bitsets + (4ll * candidate)));
    if ((index == 0ll)) {
      split = (feature_tag | pack_split_253(0, 255, get_missing_go_right_64(split)));
      store_candidate_219(best_score, split, required_score, candidates.scores, candidates.splits, candidate);
    }
  }
}
extern "C" __global__ __launch_bounds__(256,2) void find_categorical_splits(HistogramBatch batch, HistogramLayout layout, SplitParams* params, long long n_categorical, int* categorical_features, int* feature_indices, long long first_candidate, long long candidates_per_node, int* level_offsets, int* node_slots, bool* features_mask, long long features_mask_stride, bool* features_is_categorical, long long* features_monotonic_cst, long long* pool, long long* scratch, double* candidates_scores, long long* candidates_splits, long long* candidates_bitsets) {
  SplitCandidates candidates = {candidates_scores, candidates_splits, candidates_bitsets};
  FeatureConstraints features = {features_mask, features_mask_stride, features_is_categorical, features_monotonic_cst};
   __shared__ long long find_categorical_splits_shared1[8];
   __shared__ long long find_categorical_splits_shared2[256];
  long long task;
  long long index_in_batch;
  long long feature;
  long long candidate;
  long long index;
  bool is_in_batch;
  long long pool_index;
  long long offset;
  long long* warp_results = find_categorical_splits_shared1;
  long long* sort_keys = find_categorical_splits_shared2;
  long long stat_stride = (layout.n_bins * layout.feature_block_width);
  long long first_node = ((long long)(level_offsets[batch.depth]) + batch.first_node);
  long long n_nodes = (min((batch.n_node_groups << batch.subtract), ((long long)(level_offsets[(batch.depth + 1ll)]) - first_node)));
  for (long long __it = get_block_index_2(), __stop = (n_nodes * n_categorical), __step = (long long)(gridDim.x); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    task = __it;
    index_in_batch = (task / n_categorical);
    feature = (long long)(categorical_features[(task % n_categorical)]);
    candidate = ((batch.first_node + index_in_batch) * candidates_per_node);
    { long long &_tmp_3 = candidate; _tmp_3 = (_tmp_3 + (first_candidate + (task % n_categorical))); }
    if ((((long long)(get_thread_index_3()) == 0ll) && (!(feature_indices) || (batch.first_feature_block == 0ll)))) {
      reset_candidate_218(candidates.scores, candidates.splits, candidate);
    }
    index = _map_index_192(feature_indices, feature);
    { long long &_tmp_4 = index; _tmp_4 = (_tmp_4 - (batch.first_feature_block * layout.feature_block_width)); }
    is_in_batch = ((index >= 0ll) && (index < (batch.n_feature_blocks * layout.feature_block_width)));
    if ((is_in_batch && features.mask[((index_in_batch * features.mask_stride) + feature)])) {
      pool_index = ((long long)(node_slots[(first_node + index_in_batch)]) * batch.n_feature_blocks);
      { long long &_tmp_5 = pool_index; _tmp_5 = (_tmp_5 + (index / layout.feature_block_width)); }
      offset = (((pool_index * layout.n_stats) * stat_stride) + (index % layout.feature_block_width));
      search_categories_233((pool + offset), layout.feature_block_width, stat_stride, pack_split_231(feature, 0, 0), layout, params, (scratch + ((get_block_index_2() * layout.n_stats) * 256ll)), sort_keys, warp_results, candidates, candidate);
    }
  }
}
__device__ long long get_next_feature_256(long long feature, long long stride, long long n_features, FeatureSampler sampler) {
  while (true) {
    { long long &_tmp_1 = feature; _tmp_1 = (_tmp_1 + (((feature + stride) < sampler.prime) ? stride : (stride - sampler.prime))); }
    if ((feature < n_features)) {
      return feature;
    }
  }
}
__device__ long long _get_sampled_feature_255(long long rank, long long position, HistogramLayout layout, FeatureSampler sampler) {
  long long _step;
  long long feature = get_permutation_start_182(sampler.seed, position, sampler.prime);
  long long stride = get_permutation_stride_183(sampler.seed, position, sampler.prime);
  for (long long __it = 0, __stop = (rank + 1ll), __step = 1; __it < __stop; __it += __step) {
    _step = __it;
    feature = get_next_feature_256(feature, stride, layout.n_features, sampler);
  }
  return feature;
}
__device__ long long _get_chunk_offset_257(long long chunk, int side, long long rank, HistogramLayout layout, FeatureSampler sampler) {
  return ((((((2ll * chunk) + (long long)(side)) * sampler.n_sampled) + rank) * layout.n_stats) * 256ll);
}
__device__ long long _get_limb_offset_260(long long limb_index, long long n_rows, int row) {
  return (((((limb_index >> 1ll) * n_rows) + (long long)(row)) * 2ll) + (limb_index & 1ll));
}
__device__ long long load_quantized_stat_259(RowData rows, HistogramLayout layout, long long stat_index, int row) {
  long long power;
  short limb;
  LimbLayout limb_layout = rows.limb_layout[0];
  if ((stat_index == limb_layout.n_float_stats)) {
    return (long long)(rows.limbs[_get_limb_offset_260((limb_layout.limbs_per_stat * stat_index), layout.n_rows, row)]);
  }
  long long value = 0ll;
  for (long long __it = 0, __stop = limb_layout.limbs_per_stat, __step = 1; __it < __stop; __it += __step) {
    power = __it;
    limb = rows.limbs[_get_limb_offset_260(((power * limb_layout.n_float_stats) + stat_index), layout.n_rows, row)];
    { long long &_tmp_1 = value; _tmp_1 = (_tmp_1 + ((long long)(limb) * (1ll << (16ll * power)))); }
  }
  return value;
}
__device__ void add_shared_uint64_261(unsigned int* words, int high_offset, unsigned long long addend) {
  unsigned int low = (unsigned int)(addend);
  bool carry = ((long long)((atomicAdd(&words[0], low) + low)) < (long long)(low));
  atomicAdd(&words[high_offset], ((unsigned int)((addend >> 32ull)) + (unsigned int)(carry)));
}
__device__ unsigned long long load_shared_uint64_262(unsigned int* words, int high_offset) {
  return (((unsigned long long)(words[high_offset]) << 32ull) | (unsigned long long)(words[0]));
}
__device__ void build_feature_histogram_258(RowData rows, long long start, long long row_count, long long feature, HistogramLayout layout, unsigned int* shared_sums, long long* histogram) {
  long long stat_index;
  long long i;
  long long value;
  int* row_indices = (rows.row_indices + start);
  unsigned char* bins = (rows.X_binned + (feature * layout.n_rows));
  #pragma unroll 1
  for (long long __it = 0, __stop = layout.n_stats, __step = 1; __it < __stop; __it += __step) {
    stat_index = __it;
    shared_sums[get_thread_index_3()] = (unsigned int)(0);
    shared_sums[(256 + get_thread_index_3())] = (unsigned int)(0);
    __syncthreads();
    for (long long __it = get_thread_index_3(), __stop = row_count, __step = 256; __it < __stop; __it += __step) {
      i = __it;
      value = load_quantized_stat_259(rows, layout, stat_index, row_indices[i]);
      if ((value != 0ll)) {
        add_shared_uint64_261((shared_sums + bins[row_indices[i]]), 256, (unsigned long long)(value));
      }
    }
    __syncthreads();
    histogram[((stat_index * 256ll) + (long long)(get_thread_index_3()))] = (long long)(load_shared_uint64_262((shared_sums + get_thread_index_3()), 256));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void build_chunk_histograms(RowSearchParams search, HistogramLayout layout, FeatureSampler* sampler_ptr, int* ranges_level_offsets, int* ranges_starts, int* ranges_stops, int* rows_row_indices, unsigned char* rows_X_binned, short* rows_limbs, LimbLayout* rows_limb_layout, long long* chunk_histograms) {
  RowData rows = {rows_row_indices, rows_X_binned, rows_limbs, rows_limb_layout};
  NodeRanges ranges = {ranges_level_offsets, ranges_starts, ranges_stops};
   __shared__ unsigned int build_chunk_histograms_shared1[512];
  int side;
  long long boundary;
  long long node;
  long long start;
  long long row_count;
  bool is_large;
  long long feature;
  long long* histogram;
  unsigned int* shared_sums = build_chunk_histograms_shared1;
  FeatureSampler sampler = sampler_ptr[0];
  long long chunk = (get_block_index_2() / sampler.n_sampled);
  long long rank = (get_block_index_2() % sampler.n_sampled);
  long long chunk_start = (chunk * search.rows_per_chunk);
  long long chunk_stop = (min((chunk_start + search.rows_per_chunk), layout.n_rows));
  long long first_node = (long long)(ranges.level_offsets[search.depth]);
  long long stop_node = (long long)(ranges.level_offsets[(search.depth + 1ll)]);
  for (int __it = 0, __stop = ((first_node < stop_node) ? 2 : 0), __step = 1; __it < __stop; __it += __step) {
    side = __it;
    boundary = (((long long)(side) == 1ll) ? (chunk_stop - 1ll) : chunk_start);
    node = find_interval_169(ranges.starts, first_node, stop_node, boundary);
    start = (max(chunk_start, (long long)(ranges.starts[node])));
    row_count = ((min(chunk_stop, (long long)(ranges.stops[node]))) - start);
    is_large = (count_node_rows_163(ranges, node) > search.rows_per_chunk);
    if (((is_large && (row_count > 0ll)) && ((long long)((start > chunk_start)) == (long long)(side)))) {
      feature = _get_sampled_feature_255(rank, (node - first_node), layout, sampler);
      histogram = (chunk_histograms + _get_chunk_offset_257(chunk, side, rank, layout, sampler));
      build_feature_histogram_258(rows, start, row_count, feature, layout, shared_sums, histogram);
    }
  }
}
__device__ void _build_compact_histogram_264(RowData rows, int start, long long row_count, long long feature, HistogramLayout layout, long long* histogram) {
  long long offset;
  long long stat_index;
  long long i;
  unsigned char bin_index;
  long long j;
  int* row_indices = (rows.row_indices + start);
  unsigned char* bins = (rows.X_binned + (feature * layout.n_rows));
  for (long long __it = 0, __stop = ((row_count + 1ll) * 32ll), __step = 32; __it < __stop; __it += __step) {
    offset = __it;
    #pragma unroll 1
    for (long long __it = 0, __stop = (layout.n_stats + 1ll), __step = 1; __it < __stop; __it += __step) {
      stat_index = __it;
      histogram[((stat_index * 800ll) + offset)] = (long long)(0);
    }
  }
  for (long long __it = 0, __stop = row_count, __step = 1; __it < __stop; __it += __step) {
    i = __it;
    bin_index = bins[row_indices[i]];
    offset = (long long)((((long long)(bin_index) > 0ll) ? 32 : 0));
    for (long long __it = 0, __stop = row_count, __step = 1; __it < __stop; __it += __step) {
      j = __it;
      { long long &_tmp_1 = offset; _tmp_1 = (_tmp_1 + (long long)((((long long)(bins[row_indices[j]]) < (long long)(bin_index)) ? 32 : 0))); }
    }
    histogram[((layout.n_stats * 800ll) + offset)] = (long long)(bin_index);
    #pragma unroll 1
    for (long long __it = 0, __stop = layout.n_stats, __step = 1; __it < __stop; __it += __step) {
      stat_index = __it;
      { long long &_tmp_2 = histogram[((stat_index * 800ll) + offset)]; _tmp_2 = (_tmp_2 + load_quantized_stat_259(rows, layout, stat_index, row_indices[i])); }
    }
  }
  for (long long __it = 0, __stop = (row_count * 32ll), __step = 32; __it < __stop; __it += __step) {
    offset = __it;
    #pragma unroll 1
    for (long long __it = 0, __stop = layout.n_stats, __step = 1; __it < __stop; __it += __step) {
      stat_index = __it;
      { long long &_tmp_3 = histogram[(((stat_index * 800ll) + offset) + 32ll)]; _tmp_3 = (_tmp_3 + histogram[((stat_index * 800ll) + offset)]); }
    }
  }
}
__device__ long long pack_feature_rank_266(long long split, long long rank, long long n_sampled) {
  return ((split | (rank << 32ll)) | ((long long)((rank >= n_sampled)) << 62ll));
}
__device__ long long pack_feature_tag_265(long long feature, long long rank, FeatureSampler sampler) {
  long long split = pack_split_231(feature, 0, 0);
  return ((sampler.shuffle_features != 0ll) ? pack_feature_rank_266(split, rank, sampler.n_sampled) : split);
}
__device__ long long get_bin_sum_271(long long* histogram, long long offset, int bin_stride) {
  return (histogram[offset] - histogram[(offset - (long long)(bin_stride))]);
}
__device__ double compute_bin_deviation_270(long long* histogram, long long offset, int bin_stride, long long last_offset, long long stat_offset) {
  long long bin_gradient = get_bin_sum_271(histogram, (stat_offset + offset), bin_stride);
  return compute_gradient_deviation_237(bin_gradient, get_bin_sum_271(histogram, offset, bin_stride), histogram[(stat_offset + last_offset)], histogram[last_offset]);
}
__device__ long long select_sort_stat_269(long long* histogram, long long last_offset, int bin_stride, int stat_stride, HistogramLayout layout) {
  long long stat_index;
  long long offset;
  double deviation;
  long long best_stat = 1ll;
  double max_deviation = 0.0;
  #pragma unroll 1
  for (long long __it = 1, __stop = ((layout.n_gradients > 1ll) ? (layout.n_gradients + 1ll) : 0ll), __step = 1; __it < __stop; __it += __step) {
    stat_index = __it;
    for (long long __it = bin_stride, __stop = (last_offset + 1ll), __step = bin_stride; __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
      offset = __it;
      deviation = absolute_107(compute_bin_deviation_270(histogram, offset, bin_stride, last_offset, (stat_index * (long long)(stat_stride))));
      if ((deviation > max_deviation)) {
        max_deviation = deviation;
        best_stat = stat_index;
      }
    }
  }
  return best_stat;
}
__device__ long long compute_category_sort_key_272(double deviation, long long hessian, long long position) {
  double mean = (static_cast<double>(deviation) / static_cast<double>(((double)(hessian) + 1.0)));
  double bounded = (static_cast<double>(mean) / static_cast<double>((1.0 + where_78((mean < 0.0), (-mean), mean))));
  return (((long long)(rint((bounded * 4503599627370496.0))) * 256ll) + position);
}
__device__ long long _list_category_keys_268(long long* histogram, long long n_bins, int bin_stride, int stat_stride, long long* keys, HistogramLayout layout) {
  long long position;
  long long offset;
  bool is_nonempty;
  long long stat_index;
  double deviation;
  long long last_offset = ((n_bins - 1ll) * (long long)(bin_stride));
  long long stat_offset = (select_sort_stat_269(histogram, last_offset, bin_stride, stat_stride, layout) * (long long)(stat_stride));
  long long n_categories = 0ll;
  for (long long __it = 1, __stop = n_bins, __step = 1; __it < __stop; __it += __step) {
    position = __it;
    offset = (position * (long long)(bin_stride));
    is_nonempty = false;
    #pragma unroll 1
    for (long long __it = 0, __stop = layout.n_stats, __step = 1; __it < __stop; __it += __step) {
      stat_index = __it;
      is_nonempty = (is_nonempty || (get_bin_sum_271(histogram, ((stat_index * (long long)(stat_stride)) + offset), bin_stride) != 0ll));
    }
    if (is_nonempty) {
      deviation = compute_bin_deviation_270(histogram, offset, bin_stride, last_offset, stat_offset);
      keys[(n_categories * (long long)(bin_stride))] = compute_category_sort_key_272(deviation, get_bin_sum_271(histogram, offset, bin_stride), position);
      { long long &_tmp_1 = n_categories; _tmp_1 = (_tmp_1 + (long long)(1)); }
    }
  }
  return n_categories;
}
__device__ void _sort_keys_273(long long* keys, long long count, int bin_stride) {
  long long i;
  long long key;
  long long hole;
  long long gap = 1ll;
  while ((gap < (count / 3ll))) {
    gap = ((3ll * gap) + 1ll);
  }
  while ((gap > 0ll)) {
    for (long long __it = gap, __stop = count, __step = 1; __it < __stop; __it += __step) {
      i = __it;
      key = keys[(i * (long long)(bin_stride))];
      hole = i;
      while (((hole >= gap) && (keys[((hole - gap) * (long long)(bin_stride))] > key))) {
        keys[(hole * (long long)(bin_stride))] = keys[((hole - gap) * (long long)(bin_stride))];
        { long long &_tmp_1 = hole; _tmp_1 = (_tmp_1 - gap); }
      }
      keys[(hole * (long long)(bin_stride))] = key;
    }
    gap = (gap / 3ll);
  }
}
__device__ void compute_sorted_prefix_sums_274(long long* histogram, long long* keys, long long n_categories, int bin_stride, int stat_stride, long long* sorted_histogram, int sorted_stat_stride, HistogramLayout layout) {
  long long stat_index;
  long long prefix_sum;
  long long rank;
  #pragma unroll 1
  for (long long __it = 0, __stop = layout.n_stats, __step = 1; __it < __stop; __it += __step) {
    stat_index = __it;
    prefix_sum = histogram[(stat_index * (long long)(stat_stride))];
    sorted_histogram[(stat_index * (long long)(sorted_stat_stride))] = prefix_sum;
    for (long long __it = 0, __stop = n_categories, __step = 1; __it < __stop; __it += __step) {
      rank = __it;
      { long long &_tmp_1 = prefix_sum; _tmp_1 = (_tmp_1 + get_bin_sum_271(histogram, ((stat_index * (long long)(stat_stride)) + ((keys[(rank * (long long)(bin_stride))] & 255ll) * (long long)(bin_stride))), bin_stride)); }
      sorted_histogram[((stat_index * (long long)(sorted_stat_stride)) + ((rank + 1ll) * (long long)(bin_stride)))] = prefix_sum;
    }
  }
}
__device__ double score_bin_276(long long* histogram, long long offset, long long missing_go_right, int bin_stride, long long last_offset, int stat_stride, long long monotonic_sign, HistogramLayout layout, SplitParams params) {
  long long stat_index;
  long long left_gradient;
  long long gradient;
  long long sign;
  long long weight_offset;
  long long left_weight;
  if ((((params.n_thresholds > 0.0) && (offset > 0ll)) && (!contains_quantile_195(histogram[(offset - (long long)(bin_stride))], histogram[offset], histogram[last_offset], params.n_thresholds, params.phase)))) {
    return -1.0;
  }
  long long left_hessian = _get_left_sum_198(histogram, 0, offset, missing_go_right);
  double left_terms = 0.0;
  double right_terms = 0.0;
  long long n_violations = 0ll;
  #pragma unroll 1
  for (long long __it = 1, __stop = (layout.n_gradients + 1ll), __step = 1; __it < __stop; __it += __step) {
    stat_index = __it;
    left_gradient = _get_left_sum_199(histogram, (stat_index * (long long)(stat_stride)), offset, missing_go_right);
    gradient = histogram[((stat_index * (long long)(stat_stride)) + last_offset)];
    if ((monotonic_sign != 0ll)) {
      sign = get_monotonic_sign_200(monotonic_sign, histogram[0], histogram[offset], histogram[last_offset]);
      if (violates_monotonicity_201(left_gradient, gradient, left_hessian, histogram[last_offset], sign, params.l1, params.l2)) {
        left_gradient = equalize_left_gradient_203(gradient, left_hessian, histogram[last_offset], params.l2);
        { long long &_tmp_1 = n_violations; _tmp_1 = (_tmp_1 + (long long)(1)); }
      }
    }
    { double &_tmp_2 = left_terms; _tmp_2 = (_tmp_2 + _compute_score_term_204(left_gradient, left_hessian, params)); }
    { double &_tmp_3 = right_terms; _tmp_3 = (_tmp_3 + _compute_score_term_204((gradient - left_gradient), (histogram[last_offset] - left_hessian), params)); }
  }
  bool allowed = satisfies_min_child_209(left_hessian, histogram[last_offset], params.min_hessian);
  { bool &_tmp_4 = allowed; _tmp_4 = (_tmp_4 & (n_violations < layout.n_gradients)); }
  long long count_offset = (params.count_stat * (long long)(stat_stride));
  { bool &_tmp_5 = allowed; _tmp_5 = (_tmp_5 & satisfies_min_child_209(_get_left_sum_199(histogram, count_offset, offset, missing_go_right), histogram[(count_offset + last_offset)], params.min_leaf_count)); }
  if ((params.weight_stat > 0ll)) {
    weight_offset = (params.weight_stat * (long long)(stat_stride));
    left_weight = _get_left_sum_199(histogram, weight_offset, offset, missing_go_right);
    { bool &_tmp_6 = allowed; _tmp_6 = (_tmp_6 & satisfies_min_child_209(left_weight, histogram[(weight_offset + last_offset)], params.min_weight)); }
  }
  if ((params.use_entropy != 0ll)) {
    return compute_entropy_score_210(left_terms, right_terms, allowed);
  }
  return compute_split_score_211(left_terms, right_terms, left_hessian, histogram[last_offset], allowed, params.l2);
}
__device__ long long find_best_threshold_275(long long* histogram, long long n_bins, int bin_stride, int stat_stride, long long feature_tag, long long monotonic_sign, double penalty, HistogramLayout layout, SplitParams params, double* scores, long long* splits, long long candidate_index) {
  long long missing_go_right;
  long long position;
  long long offset;
  long long last_offset = ((n_bins - 1ll) * (long long)(bin_stride));
  double required_score = (compute_required_score_249(histogram, last_offset, stat_stride, layout, params) + penalty);
  if ((required_score >= 1e+300)) {
    return -2ll;
  }
  double score = -1.0;
  double bin_score = score;
  long long best_split = 0ll;
  for (long long __it = 0, __stop = (1ll + (long long)(has_missing_245(histogram, stat_stride, layout))), __step = 1; __it < __stop; __it += __step) {
    missing_go_right = __it;
    for (long long __it = 0, __stop = (n_bins - 1ll), __step = 1; __it < __stop; __it += __step) {
      position = __it;
      offset = (position * (long long)(bin_stride));
      if ((monotonic_sign == 0ll)) {
        bin_score = score_bin_276(histogram, offset, missing_go_right, bin_stride, last_offset, stat_stride, 0ll, layout, params);
      }
      else {
        bin_score = score_bin_276(histogram, offset, missing_go_right, bin_stride, last_offset, stat_stride, monotonic_sign, layout, params);
      }
      if (is_better_split_225(bin_score, pack_split_248(0, position, missing_go_right), score, best_split)) {
        score = bin_score;
        best_split = pack_split_248(0, position, missing_go_right);
      }
    }
  }
  if ((!improves_candidate_224(score, feature_tag, required_score, scores, splits, candidate_index))) {
    return -1ll;
  }
  store_candidate_219(score, feature_tag, required_score, scores, splits, candidate_index);
  return assign_missing_direction_251(histogram, bin_stride, last_offset, stat_stride, layout, best_split);
}
__device__ long long write_category_bitset_277(long long feature_tag, long long best_split, long long* keys, long long n_categories, long long* bin_indices, bool is_compact, int bin_stride, long long* bitsets, long long candidate_index) {
  int word;
  long long rank;
  long long position;
  long long bin_index;
  for (int __it = 0, __stop = 4, __step = 1; __it < __stop; __it += __step) {
    word = __it;
    bitsets[((4ll * candidate_index) + (long long)(word))] = (get_missing_go_right_64(best_split) - 1ll);
  }
  for (long long __it = 0, __stop = n_categories, __step = 1; __it < __stop; __it += __step) {
    rank = __it;
    if (((rank < get_bin_threshold_61(best_split)) == (get_missing_go_right_64(best_split) == 1ll))) {
      position = (keys[(rank * (long long)(bin_stride))] & 255ll);
      bin_index = (is_compact ? bin_indices[(position * (long long)(bin_stride))] : position);
      { long long &_tmp_1 = bitsets[((4ll * candidate_index) + (bin_index >> 6ll))]; _tmp_1 = (_tmp_1 ^ (1ll << (bin_index & 63ll))); }
    }
  }
  return (feature_tag | pack_split_253(0, 255, get_missing_go_right_64(best_split)));
}
__device__ bool search_categorical_histogram_267(long long* histogram, long long* bin_indices, long long n_bins, bool is_compact, int bin_stride, int stat_stride, long long* sorted_histogram, long long* keys, long long feature_tag, HistogramLayout layout, SplitParams params, double* scores, long long* splits, long long* bitsets, long long candidate_index) {
  long long n_categories = _list_category_keys_268(histogram, n_bins, bin_stride, stat_stride, keys, layout);
  _sort_keys_273(keys, n_categories, bin_stride);
  compute_sorted_prefix_sums_274(histogram, keys, n_categories, bin_stride, stat_stride, sorted_histogram, stat_stride, layout);
  long long best_split = find_best_threshold_275(sorted_histogram, (n_categories + 1ll), bin_stride, stat_stride, feature_tag, 0ll, compute_category_penalty_250(get_feature_60(feature_tag), n_categories, params.first_penalized_feature, params.category_penalty), layout, params, scores, splits, candidate_index);
  if ((best_split >= 0ll)) {
    splits[candidate_index] = write_category_bitset_277(feature_tag, best_split, keys, n_categories, bin_indices, is_compact, bin_stride, bitsets, candidate_index);
  }
  return (best_split != -2ll);
}
__device__ long long find_next_nonempty_bin_279(long long* histogram, long long bin_threshold, int bin_stride, long long last_offset, int stat_stride, HistogramLayout layout) {
  long long stat_index;
  long long next_bin = (bin_threshold + 1ll);
  while (((next_bin * (long long)(bin_stride)) < last_offset)) {
    #pragma unroll 1
    for (long long __it = 0, __stop = layout.n_stats, __step = 1; __it < __stop; __it += __step) {
      stat_index = __it;
      if ((histogram[((stat_index * (long long)(stat_stride)) + (next_bin * (long long)(bin_stride)))] != histogram[((stat_index * (long long)(stat_stride)) + (bin_threshold * (long long)(bin_stride)))])) {
        return next_bin;
      }
    }
    { long long &_tmp_1 = next_bin; _tmp_1 = (_tmp_1 + (long long)(1)); }
  }
  return next_bin;
}
__device__ bool search_compact_histogram_278(long long* histogram, long long* bin_indices, long long n_bins, int bin_stride, int stat_stride, long long feature_tag, long long monotonic_sign, HistogramLayout layout, SplitParams params, double* scores, long long* splits, long long candidate_index) {
  long long next_bin;
  long long bin_threshold;
  long long best_split = find_best_threshold_275(histogram, n_bins, bin_stride, stat_stride, feature_tag, monotonic_sign, 0.0, layout, params, scores, splits, candidate_index);
  if ((best_split >= 0ll)) {
    next_bin = find_next_nonempty_bin_279(histogram, get_bin_threshold_61(best_split), bin_stride, ((n_bins - 1ll) * (long long)(bin_stride)), stat_stride, layout);
    bin_threshold = bin_indices[(get_bin_threshold_61(best_split) * (long long)(bin_stride))];
    splits[candidate_index] = center_threshold_230((feature_tag | get_missing_go_right_64(best_split)), bin_threshold, bin_indices[(next_bin * (long long)(bin_stride))]);
  }
  return (best_split != -2ll);
}
__device__ bool is_search_finished_280(long long rank, double score, FeatureSampler sampler) {
  return ((rank >= sampler.n_sampled) && ((score >= 0.0) || (sampler.shuffle_features == 0ll)));
}
extern "C" __global__ __launch_bounds__(256,1) void find_small_node_splits(RowSearchParams search, HistogramLayout layout, FeatureSampler* sampler_ptr, int* ranges_level_offsets, int* ranges_starts, int* ranges_stops, int* rows_row_indices, unsigned char* rows_X_binned, short* rows_limbs, LimbLayout* rows_limb_layout, SplitParams* params, bool* features_mask, long long features_mask_stride, bool* features_is_categorical, long long* features_monotonic_cst, long long* scratch, double* candidates_scores, long long* candidates_splits, long long* candidates_bitsets) {
  SplitCandidates candidates = {candidates_scores, candidates_splits, candidates_bitsets};
  FeatureConstraints features = {features_mask, features_mask_stride, features_is_categorical, features_monotonic_cst};
  RowData rows = {rows_row_indices, rows_X_binned, rows_limbs, rows_limb_layout};
  NodeRanges ranges = {ranges_level_offsets, ranges_starts, ranges_stops};
  long long candidate;
  long long position;
  long long node;
  long long row_count;
  long long feature;
  long long stride;
  bool is_active;
  long long rank;
  bool is_in_part;
  long long feature_tag;
  FeatureSampler sampler = sampler_ptr[0];
  long long half_size = ((layout.n_stats + 1ll) * 800ll);
  long long* histogram = (scratch + ((((get_global_thread_index_11() >> 5ll) * 2ll) * half_size) + (long long)(get_lane_index_9())));
  long long* bin_indices = (histogram + (layout.n_stats * 800ll));
  long long n_candidates = ((long long)((ranges.level_offsets[(search.depth + 1ll)] - ranges.level_offsets[search.depth])) * search.n_parts);
  for (long long __it = get_global_thread_index_11(), __stop = n_candidates, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    candidate = __it;
    position = (candidate / search.n_parts);
    node = ((long long)(ranges.level_offsets[search.depth]) + position);
    row_count = count_node_rows_163(ranges, node);
    reset_candidate_218(candidates.scores, candidates.splits, candidate);
    feature = get_permutation_start_182(sampler.seed, position, sampler.prime);
    stride = get_permutation_stride_183(sampler.seed, position, sampler.prime);
    is_active = ((row_count > 1ll) && (row_count <= 24ll));
    rank = 0ll;
    while ((is_active && (rank < layout.n_features))) {
      feature = get_next_feature_256(feature, stride, layout.n_features, sampler);
      is_in_part = ((rank % search.n_parts) == (candidate % search.n_parts));
      if ((is_in_part && features.mask[((position * features.mask_stride) + feature)])) {
        _build_compact_histogram_264(rows, ranges.starts[node], row_count, feature, layout, histogram);
        feature_tag = pack_feature_tag_265(feature, rank, sampler);
        if (features.is_categorical[feature]) {
          is_active = search_categorical_histogram_267(histogram, bin_indices, (row_count + 1ll), true, 32, 800, (histogram + half_size), (bin_indices + half_size), feature_tag, layout, params[0], candidates.scores, candidates.splits, candidates.bitsets, candidate);
        }
        else {
          is_active = search_compact_histogram_278(histogram, bin_indices, (row_count + 1ll), 32, 800, feature_tag, features.monotonic_cst[feature], layout, params[0], candidates.scores, candidates.splits, candidate);
        }
      }
      { long long &_tmp_1 = rank; _tmp_1 = (_tmp_1 + (long long)(1)); }
      is_active = (is_active && (!is_search_finished_280(rank, candidates.scores[(2ll * candidate)], sampler)));
    }
  }
}
__device__ long long _get_chunk_offset_283(long long chunk, long long side, long long rank, HistogramLayout layout, FeatureSampler sampler) {
  return ((((((2ll * chunk) + side) * sampler.n_sampled) + rank) * layout.n_stats) * 256ll);
}
__device__ void merge_chunk_histograms_282(long long start, long long stop, long long rank, RowSearchParams search, HistogramLayout layout, FeatureSampler sampler, long long* chunk_histograms, long long* histogram) {
  long long stat_index;
  long long index;
  long long total;
  long long chunk;
  long long side;
  #pragma unroll 1
  for (long long __it = 0, __stop = layout.n_stats, __step = 1; __it < __stop; __it += __step) {
    stat_index = __it;
    index = ((stat_index * 256ll) + (long long)(get_thread_index_3()));
    total = 0ll;
    for (long long __it = (start / search.rows_per_chunk), __stop = (((stop - 1ll) / search.rows_per_chunk) + 1ll), __step = 1; __it < __stop; __it += __step) {
      chunk = __it;
      side = (long long)((start > (chunk * search.rows_per_chunk)));
      { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + chunk_histograms[(_get_chunk_offset_283(chunk, side, rank, layout, sampler) + index)]); }
    }
    histogram[index] = total;
  }
}
__device__ void add_shared_uint64_285(unsigned int* words, int high_offset, unsigned long long addend) {
  unsigned int low = (unsigned int)(addend);
  bool carry = ((long long)((atomicAdd(&words[0], low) + low)) < (long long)(low));
  atomicAdd(&words[high_offset], ((unsigned int)((addend >> 32ull)) + (unsigned int)(carry)));
}
__device__ unsigned long long load_shared_uint64_286(unsigned int* words, int high_offset) {
  return (((unsigned long long)(words[high_offset]) << 32ull) | (unsigned long long)(words[0]));
}
__device__ void build_feature_histogram_284(RowData rows, long long start, long long row_count, long long feature, HistogramLayout layout, unsigned int* shared_sums, long long* histogram) {
  long long stat_index;
  long long i;
  long long value;
  int* row_indices = (rows.row_indices + start);
  unsigned char* bins = (rows.X_binned + (feature * layout.n_rows));
  #pragma unroll 1
  for (long long __it = 0, __stop = layout.n_stats, __step = 1; __it < __stop; __it += __step) {
    stat_index = __it;
    shared_sums[get_thread_index_3()] = (unsigned int)(0);
    shared_sums[(256 + get_thread_index_3())] = (unsigned int)(0);
    __syncthreads();
    for (long long __it = get_thread_index_3(), __stop = row_count, __step = 256; __it < __stop; __it += __step) {
      i = __it;
      value = load_quantized_stat_259(rows, layout, stat_index, row_indices[i]);
      if ((value != 0ll)) {
        add_shared_uint64_285((shared_sums + bins[row_indices[i]]), 256, (unsigned long long)(value));
      }
    }
    __syncthreads();
    histogram[((stat_index * 256ll) + (long long)(get_thread_index_3()))] = (long long)(load_shared_uint64_286((shared_sums + get_thread_index_3()), 256));
  }
}
__device__ void store_warp_result_289(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long sum_warp_results_290(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long scan_block_sum_288(long long value, long long* warp_results) {
  value = scan_warp_sum_27(value, 0);
  store_warp_result_289(value, warp_results);
  return (value + sum_warp_results_290(warp_results, get_warp_index_29()));
}
__device__ void _scan_histogram_287(long long* histogram, HistogramLayout layout, long long* warp_results) {
  long long stat_index;
  long long index;
  long long prefix_sum;
  #pragma unroll 1
  for (long long __it = 0, __stop = layout.n_stats, __step = 1; __it < __stop; __it += __step) {
    stat_index = __it;
    index = ((stat_index * 256ll) + (long long)(get_thread_index_3()));
    prefix_sum = scan_block_sum_288(histogram[index], warp_results);
    histogram[index] = prefix_sum;
  }
  __syncthreads();
}
__device__ double compute_required_score_291(long long* histogram, int last_offset, int stat_stride, HistogramLayout layout, SplitParams params) {
  long long stat_index;
  long long gradient;
  long long hessian = histogram[last_offset];
  double terms = 0.0;
  bool has_impurity = false;
  #pragma unroll 1
  for (long long __it = 1, __stop = (layout.n_gradients + 1ll), __step = 1; __it < __stop; __it += __step) {
    stat_index = __it;
    gradient = histogram[((long long)(last_offset) + (stat_index * (long long)(stat_stride)))];
    { double &_tmp_1 = terms; _tmp_1 = (_tmp_1 + _compute_score_term_204(gradient, hessian, params)); }
    has_impurity = (has_impurity || is_impure_221(gradient, hessian, layout.n_gradients));
  }
  double node_score = ((params.use_entropy != 0ll) ? terms : compute_node_score_222(terms, hessian, params.l2));
  bool can_split = (histogram[((long long)(last_offset) + (params.count_stat * (long long)(stat_stride)))] >= params.min_split_count);
  can_split = (can_split && (has_impurity || (params.zero_gain_policy != 2ll)));
  return add_min_gain_223(node_score, can_split, (params.zero_gain_policy != 0ll), params.min_gain);
}
__device__ double score_bin_293(long long* histogram, long long offset, long long missing_go_right, int bin_stride, int last_offset, int stat_stride, long long monotonic_sign, HistogramLayout layout, SplitParams params) {
  long long stat_index;
  long long left_gradient;
  long long gradient;
  long long sign;
  long long weight_offset;
  long long left_weight;
  if ((((params.n_thresholds > 0.0) && (offset > 0ll)) && (!contains_quantile_195(histogram[(offset - (long long)(bin_stride))], histogram[offset], histogram[last_offset], params.n_thresholds, params.phase)))) {
    return -1.0;
  }
  long long left_hessian = _get_left_sum_198(histogram, 0, offset, missing_go_right);
  double left_terms = 0.0;
  double right_terms = 0.0;
  long long n_violations = 0ll;
  #pragma unroll 1
  for (long long __it = 1, __stop = (layout.n_gradients + 1ll), __step = 1; __it < __stop; __it += __step) {
    stat_index = __it;
    left_gradient = _get_left_sum_199(histogram, (stat_index * (long long)(stat_stride)), offset, missing_go_right);
    gradient = histogram[((stat_index * (long long)(stat_stride)) + (long long)(last_offset))];
    if ((monotonic_sign != 0ll)) {
      sign = get_monotonic_sign_200(monotonic_sign, histogram[0], histogram[offset], histogram[last_offset]);
      if (violates_monotonicity_201(left_gradient, gradient, left_hessian, histogram[last_offset], sign, params.l1, params.l2)) {
        left_gradient = equalize_left_gradient_203(gradient, left_hessian, histogram[last_offset], params.l2);
        { long long &_tmp_1 = n_violations; _tmp_1 = (_tmp_1 + (long long)(1)); }
      }
    }
    { double &_tmp_2 = left_terms; _tmp_2 = (_tmp_2 + _compute_score_term_204(left_gradient, left_hessian, params)); }
    { double &_tmp_3 = right_terms; _tmp_3 = (_tmp_3 + _compute_score_term_204((gradient - left_gradient), (histogram[last_offset] - left_hessian), params)); }
  }
  bool allowed = satisfies_min_child_209(left_hessian, histogram[last_offset], params.min_hessian);
  { bool &_tmp_4 = allowed; _tmp_4 = (_tmp_4 & (n_violations < layout.n_gradients)); }
  long long count_offset = (params.count_stat * (long long)(stat_stride));
  { bool &_tmp_5 = allowed; _tmp_5 = (_tmp_5 & satisfies_min_child_209(_get_left_sum_199(histogram, count_offset, offset, missing_go_right), histogram[(count_offset + (long long)(last_offset))], params.min_leaf_count)); }
  if ((params.weight_stat > 0ll)) {
    weight_offset = (params.weight_stat * (long long)(stat_stride));
    left_weight = _get_left_sum_199(histogram, weight_offset, offset, missing_go_right);
    { bool &_tmp_6 = allowed; _tmp_6 = (_tmp_6 & satisfies_min_child_209(left_weight, histogram[(weight_offset + (long long)(last_offset))], params.min_weight)); }
  }
  if ((params.use_entropy != 0ll)) {
    return compute_entropy_score_210(left_terms, right_terms, allowed);
  }
  return compute_split_score_211(left_terms, right_terms, left_hessian, histogram[last_offset], allowed, params.l2);
}
__device__ long long reduce_block_max_295(long long value, long long* warp_results) {
  int warp;
  store_warp_result_289(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ double reduce_block_score_294(double score, long long* warp_results) {
  return __longlong_as_double(reduce_block_max_295(__double_as_longlong(score), warp_results));
}
__device__ long long reduce_block_split_296(long long split, bool has_best_score, long long* warp_results) {
  return (-reduce_block_max_295((has_best_score ? (-split) : -4294967296ll), warp_results));
}
__device__ long long finalize_split_297(long long* histogram, int bin_stride, long long last_offset, int stat_stride, HistogramLayout layout, long long split) {
  long long next_bin = find_next_nonempty_bin_279(histogram, get_bin_threshold_61(split), bin_stride, last_offset, stat_stride, layout);
  return center_threshold_230(assign_missing_direction_251(histogram, bin_stride, last_offset, stat_stride, layout, split), get_bin_threshold_61(split), next_bin);
}
__device__ void _search_numerical_histogram_292(long long* histogram, long long feature_tag, long long monotonic_sign, HistogramLayout layout, SplitParams* params, long long* warp_results, SplitCandidates candidates, long long candidate) {
  long long missing_go_right;
  double score;
  long long bin_threshold = (long long)(get_thread_index_3());
  double thread_score = -1.0;
  long long split = 4294967296ll;
  for (long long __it = 0, __stop = (1ll + (long long)(has_missing_245(histogram, 256, layout))), __step = 1; __it < __stop; __it += __step) {
    missing_go_right = __it;
    score = score_bin_293(histogram, bin_threshold, missing_go_right, 1, 255, 256, monotonic_sign, layout, params[0]);
    if ((score > thread_score)) {
      thread_score = score;
      split = pack_split_248(0, bin_threshold, missing_go_right);
    }
  }
  double best_score = reduce_block_score_294(thread_score, warp_results);
  split = reduce_block_split_296(split, (thread_score == best_score), warp_results);
  double required_score = compute_required_score_291(histogram, 255, 256, layout, params[0]);
  if ((((long long)(get_thread_index_3()) == 0ll) && improves_candidate_224(best_score, feature_tag, required_score, candidates.scores, candidates.splits, candidate))) {
    split = finalize_split_297(histogram, 1, (layout.n_bins - 1ll), 256, layout, split);
    store_candidate_219(best_score, (feature_tag | split), required_score, candidates.scores, candidates.splits, candidate);
  }
}
__device__ long long get_bin_sum_301(long long* histogram, int offset, int bin_stride) {
  return (histogram[offset] - histogram[(offset - bin_stride)]);
}
__device__ double compute_bin_deviation_300(long long* histogram, int offset, int bin_stride, long long last_offset, long long stat_offset) {
  long long bin_gradient = get_bin_sum_271(histogram, (stat_offset + (long long)(offset)), bin_stride);
  return compute_gradient_deviation_237(bin_gradient, get_bin_sum_301(histogram, offset, bin_stride), histogram[(stat_offset + last_offset)], histogram[last_offset]);
}
__device__ int _sort_categories_299(long long* histogram, int bin_stride, int stat_stride, HistogramLayout layout, long long* keys, long long* warp_results) {
  long long stat_index;
  long long bin_sum;
  double max_deviation;
  double deviation;
  bool has_maximum;
  long long hessian;
  int index;
  int offset = (get_thread_index_3() * bin_stride);
  bool is_nonempty = false;
  if ((((long long)(get_thread_index_3()) > 0ll) && ((long long)(get_thread_index_3()) < layout.n_bins))) {
    #pragma unroll 1
    for (long long __it = 0, __stop = layout.n_stats, __step = 1; __it < __stop; __it += __step) {
      stat_index = __it;
      bin_sum = get_bin_sum_271(histogram, ((stat_index * (long long)(stat_stride)) + (long long)(offset)), bin_stride);
      is_nonempty = (is_nonempty || (bin_sum != 0ll));
    }
  }
  long long last_offset = ((layout.n_bins - 1ll) * (long long)(bin_stride));
  long long sort_stat = 1ll;
  if ((layout.n_gradients > 1ll)) {
    max_deviation = 0.0;
    #pragma unroll 1
    for (long long __it = 1, __stop = (is_nonempty ? (layout.n_gradients + 1ll) : 0ll), __step = 1; __it < __stop; __it += __step) {
      stat_index = __it;
      deviation = compute_bin_deviation_300(histogram, offset, bin_stride, last_offset, (stat_index * (long long)(stat_stride)));
      if ((fabs(deviation) > max_deviation)) {
        max_deviation = fabs(deviation);
        sort_stat = stat_index;
      }
    }
    has_maximum = (reduce_block_score_294(max_deviation, warp_results) == max_deviation);
    sort_stat = reduce_block_split_296(sort_stat, has_maximum, warp_results);
  }
  long long n_through = scan_block_sum_288((long long)(is_nonempty), warp_results);
  long long key = 0ll;
  int rank = -1;
  if (is_nonempty) {
    deviation = compute_bin_deviation_300(histogram, offset, bin_stride, last_offset, (sort_stat * (long long)(stat_stride)));
    hessian = get_bin_sum_301(histogram, offset, bin_stride);
    key = compute_category_sort_key_244(deviation, hessian, get_thread_index_3());
    keys[(n_through - 1ll)] = key;
  }
  __syncthreads();
  if (is_nonempty) {
    rank = 0;
    for (int __it = 0, __stop = (int)(sum_warp_results_290(warp_results, 8)), __step = 1; __it < __stop; __it += __step) {
      index = __it;
      { int &_tmp_1 = rank; _tmp_1 = (_tmp_1 + (int)((keys[index] < key))); }
    }
  }
  __syncthreads();
  if (is_nonempty) {
    keys[rank] = key;
  }
  __syncthreads();
  return rank;
}
__device__ void _store_bitset_302(int rank, long long split, long long* warp_results, long long* bitset) {
  unsigned long long high_bits;
  bool is_left = (((long long)(rank) >= 0ll) ? ((long long)(rank) < get_bin_threshold_61(split)) : (get_missing_go_right_64(split) == 0ll));
  store_warp_result_289((long long)(__ballot_sync(4294967295u, is_left)), warp_results);
  int word = get_thread_index_3();
  if (((long long)(word) < 4ll)) {
    high_bits = ((unsigned long long)(warp_results[((2 * word) + 1)]) << 32ull);
    bitset[word] = ((long long)(high_bits) | warp_results[(2 * word)]);
  }
}
__device__ void search_categories_298(long long* histogram, int bin_stride, int stat_stride, long long feature_tag, HistogramLayout layout, SplitParams* params, long long* sorted_histogram, long long* keys, long long* warp_results, SplitCandidates candidates, long long candidate) {
  long long stat_index;
  long long bin_sum;
  long long offset;
  long long prefix_sum;
  long long missing_go_right;
  double score;
  int rank = _sort_categories_299(histogram, bin_stride, stat_stride, layout, keys, warp_results);
  long long n_categories = sum_warp_results_290(warp_results, 8);
  long long index = (long long)(get_thread_index_3());
  #pragma unroll 1
  for (long long __it = 0, __stop = layout.n_stats, __step = 1; __it < __stop; __it += __step) {
    stat_index = __it;
    bin_sum = ((index == 0ll) ? histogram[(stat_index * (long long)(stat_stride))] : 0ll);
    if (((index > 0ll) && (index <= n_categories))) {
      offset = ((stat_index * (long long)(stat_stride)) + ((keys[(index - 1ll)] & 255ll) * (long long)(bin_stride)));
      bin_sum = get_bin_sum_271(histogram, offset, bin_stride);
    }
    prefix_sum = scan_block_sum_288(bin_sum, warp_results);
    sorted_histogram[((stat_index * 256ll) + index)] = prefix_sum;
  }
  __syncthreads();
  double thread_score = -1.0;
  long long split = 4294967296ll;
  long long n_sides = (1ll + (long long)(has_missing_245(sorted_histogram, 256, layout)));
  for (long long __it = 0, __stop = ((index < n_categories) ? n_sides : 0ll), __step = 1; __it < __stop; __it += __step) {
    missing_go_right = __it;
    score = score_bin_246(sorted_histogram, index, missing_go_right, 1, n_categories, 256, 0, layout, params[0]);
    if ((score > thread_score)) {
      thread_score = score;
      split = pack_split_248(0, index, missing_go_right);
    }
  }
  double best_score = reduce_block_score_294(thread_score, warp_results);
  split = reduce_block_split_296(split, (thread_score == best_score), warp_results);
  double required_score = (compute_required_score_249(sorted_histogram, n_categories, 256, layout, params[0]) + compute_category_penalty_250(get_feature_60(feature_tag), n_categories, params[0].first_penalized_feature, params[0].category_penalty));
  if (((required_score < 1e+300) && improves_candidate_224(best_score, feature_tag, required_score, candidates.scores, candidates.splits, candidate))) {
    split = assign_missing_direction_251(sorted_histogram, 1, n_categories, 256, layout, split);
    _store_bitset_302(rank, split, warp_results, (candidates.bitsets + (4ll * candidate)));
    if ((index == 0ll)) {
      split = (feature_tag | pack_split_253(0, 255, get_missing_go_right_64(split)));
      store_candidate_219(best_score, split, required_score, candidates.scores, candidates.splits, candidate);
    }
  }
}
extern "C" __global__ __launch_bounds__(256,1) void find_large_node_splits(RowSearchParams search, HistogramLayout layout, FeatureSampler* sampler_ptr, int* ranges_level_offsets, int* ranges_starts, int* ranges_stops, int* rows_row_indices, unsigned char* rows_X_binned, short* rows_limbs, LimbLayout* rows_limb_layout, SplitParams* params, bool* features_mask, long long features_mask_stride, bool* features_is_categorical, long long* features_monotonic_cst, long long* scratch, double* candidates_scores, long long* candidates_splits, long long* candidates_bitsets, long long* chunk_histograms) {
  SplitCandidates candidates = {candidates_scores, candidates_splits, candidates_bitsets};
  FeatureConstraints features = {features_mask, features_mask_stride, features_is_categorical, features_monotonic_cst};
  RowData rows = {rows_row_indices, rows_X_binned, rows_limbs, rows_limb_layout};
  NodeRanges ranges = {ranges_level_offsets, ranges_starts, ranges_stops};
   __shared__ long long find_large_node_splits_shared1[8];
   __shared__ unsigned int find_large_node_splits_shared2[512];
   __shared__ long long find_large_node_splits_shared3[256];
  long long candidate;
  long long position;
  long long node;
  long long row_count;
  long long feature;
  long long stride;
  bool is_active;
  long long rank;
  double best_score;
  bool is_in_part;
  long long start;
  long long stop;
  long long feature_tag;
  long long monotonic_sign;
  long long* warp_results = find_large_node_splits_shared1;
  unsigned int* shared_sums = find_large_node_splits_shared2;
  long long* sort_keys = find_large_node_splits_shared3;
  FeatureSampler sampler = sampler_ptr[0];
  long long histogram_size = (layout.n_stats * 256ll);
  long long* histogram = (scratch + ((get_block_index_2() * 2ll) * histogram_size));
  long long n_candidates = ((long long)((ranges.level_offsets[(search.depth + 1ll)] - ranges.level_offsets[search.depth])) * search.n_parts);
  for (long long __it = get_block_index_2(), __stop = n_candidates, __step = (long long)(gridDim.x); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    candidate = __it;
    position = (candidate / search.n_parts);
    node = ((long long)(ranges.level_offsets[search.depth]) + position);
    row_count = count_node_rows_163(ranges, node);
    feature = get_permutation_start_182(sampler.seed, position, sampler.prime);
    stride = get_permutation_stride_183(sampler.seed, position, sampler.prime);
    is_active = (row_count > 24ll);
    rank = 0ll;
    best_score = -1.0;
    while ((is_active && (rank < layout.n_features))) {
      feature = get_next_feature_256(feature, stride, layout.n_features, sampler);
      is_in_part = ((rank % search.n_parts) == (candidate % search.n_parts));
      if ((is_in_part && features.mask[((position * features.mask_stride) + feature)])) {
        start = (long long)(ranges.starts[node]);
        if (((row_count > search.rows_per_chunk) && (rank < sampler.n_sampled))) {
          stop = (start + row_count);
          merge_chunk_histograms_282(start, stop, rank, search, layout, sampler, chunk_histograms, histogram);
        }
        else {
          build_feature_histogram_284(rows, start, row_count, feature, layout, shared_sums, histogram);
        }
        _scan_histogram_287(histogram, layout, warp_results);
        feature_tag = pack_feature_tag_265(feature, rank, sampler);
        is_active = (compute_required_score_291(histogram, 255, 256, layout, params[0]) < 1e+300);
        if ((!features.is_categorical[feature])) {
          monotonic_sign = features.monotonic_cst[feature];
          _search_numerical_histogram_292(histogram, feature_tag, monotonic_sign, layout, params, warp_results, candidates, candidate);
        }
        else {
          search_categories_298(histogram, 1, 256, feature_tag, layout, params, (histogram + histogram_size), sort_keys, warp_results, candidates, candidate);
        }
        __syncthreads();
        best_score = candidates.scores[(2ll * candidate)];
      }
      { long long &_tmp_4 = rank; _tmp_4 = (_tmp_4 + (long long)(1)); }
      is_active = (is_active && (!is_search_finished_280(rank, best_score, sampler)));
    }
  }
}
__device__ double get_comparison_score_306(double score, long long split) {
  return where_78((split >= 4611686018427387904ll), 0.0, score);
}
__device__ long long find_best_candidate_305(double* scores, long long* splits, long long first, long long n_candidates) {
  long long candidate_index;
  double best_score;
  long long best = first;
  for (long long __it = (first + 1ll), __stop = (first + n_candidates), __step = 1; __it < __stop; __it += __step) {
    candidate_index = __it;
    best_score = get_comparison_score_306(scores[(2ll * best)], splits[best]);
    if (is_better_split_225(get_comparison_score_306(scores[(2ll * candidate_index)], splits[candidate_index]), splits[candidate_index], best_score, splits[best])) {
      best = candidate_index;
    }
  }
  return best;
}
__device__ long long reduce_candidates_304(SplitCandidates candidates, long long start, long long n_candidates, long long log2_lanes) {
  int step;
  int other_lane;
  long long other_best;
  long long other_split;
  double other_score;
  long long per_lane = (((n_candidates - 1ll) >> log2_lanes) + 1ll);
  long long offset = (min((((long long)(get_lane_index_9()) & ((1ll << log2_lanes) - 1ll)) * per_lane), (n_candidates - per_lane)));
  long long best = find_best_candidate_305(candidates.scores, candidates.splits, (start + offset), per_lane);
  long long split = candidates.splits[best];
  double score = get_comparison_score_306(candidates.scores[(2ll * best)], split);
  for (int __it = 0, __stop = (int)(log2_lanes), __step = 1; __it < __stop; __it += __step) {
    step = __it;
    other_lane = (get_lane_index_9() ^ (1 << step));
    other_best = __shfl_sync(4294967295u, best, other_lane);
    other_split = __shfl_sync(4294967295u, split, other_lane);
    other_score = __shfl_sync(4294967295u, score, other_lane);
    if (is_better_split_225(other_score, other_split, score, split)) {
      best = other_best;
      split = other_split;
      score = other_score;
    }
  }
  return best;
}
__device__ long long accept_candidate_307(long long* splits, long long* bitsets, long long candidate_index, long long* node_bitsets, long long node) {
  int word;
  if ((get_bin_threshold_61(splits[candidate_index]) == 255ll)) {
    for (int __it = 0, __stop = 4, __step = 1; __it < __stop; __it += __step) {
      word = __it;
      node_bitsets[((4ll * node) + (long long)(word))] = bitsets[((4ll * candidate_index) + (long long)(word))];
    }
  }
  return splits[candidate_index];
}
__device__ void store_warp_result_309(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long sum_warp_results_310(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long scan_block_sum_308(long long value, long long* warp_results) {
  value = scan_warp_sum_27(value, 0);
  store_warp_result_309(value, warp_results);
  return (value + sum_warp_results_310(warp_results, get_warp_index_29()));
}
__device__ long long pack_node_311(long long split, long long left_child) {
  return ((split & 4294967295ll) | (left_child << 32ll));
}
extern "C" __global__ __launch_bounds__(256,2) void apply_splits(long long depth, long long candidates_per_node, long long log2_lanes_per_node, double* candidates_scores, long long* candidates_splits, long long* candidates_bitsets, int* ranges_level_offsets, int* ranges_starts, int* ranges_stops, long long* nodes, long long* bitsets, int* node_slots, int* balances, bool* split_mask, long long split_mask_stride, double* gains, int* node_parents) {
  NodeRanges ranges = {ranges_level_offsets, ranges_starts, ranges_stops};
  SplitCandidates candidates = {candidates_scores, candidates_splits, candidates_bitsets};
   __shared__ long long apply_splits_shared1[8];
  long long first_node;
  long long node;
  long long best;
  long long split;
  long long left_child;
  int side;
  int boundary;
  long long* warp_results = apply_splits_shared1;
  long long start = (long long)(ranges.level_offsets[depth]);
  long long stop = (long long)(ranges.level_offsets[(depth + 1ll)]);
  long long n_nodes = stop;
  for (long long __it = start, __stop = stop, __step = (256ll >> log2_lanes_per_node); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    first_node = __it;
    node = (first_node + ((long long)(get_thread_index_3()) >> log2_lanes_per_node));
    best = reduce_candidates_304(candidates, (((min(node, (stop - 1ll))) - start) * candidates_per_node), candidates_per_node, log2_lanes_per_node);
    split = -1ll;
    if (((node < stop) && (((long long)(get_lane_index_9()) & ((1ll << log2_lanes_per_node) - 1ll)) == 0ll))) {
      gains[(node - start)] = candidates.scores[((2ll * best) + 1ll)];
      nodes[node] = (long long)(0);
      if (((candidates.splits[best] >= 0ll) && split_mask[((node - start) * split_mask_stride)])) {
        split = accept_candidate_307(candidates.splits, candidates.bitsets, best, bitsets, node);
      }
    }
    left_child = (n_nodes + (2ll * (scan_block_sum_308((long long)((split >= 0ll)), warp_results) - 1ll)));
    { long long &_tmp_2 = n_nodes; _tmp_2 = (_tmp_2 + (2ll * sum_warp_results_310(warp_results, 8))); }
    if ((split >= 0ll)) {
      nodes[node] = pack_node_311(split, left_child);
      balances[left_child] = 0;
      for (int __it = 0, __stop = 2, __step = 1; __it < __stop; __it += __step) {
        side = __it;
        boundary = (((long long)(side) == 1ll) ? ranges.stops[node] : ranges.starts[node]);
        ranges.starts[(left_child + (long long)(side))] = boundary;
        ranges.stops[(left_child + (long long)(side))] = boundary;
        node_slots[(left_child + (long long)(side))] = node_slots[node];
        if ((!!(node_parents))) {
          node_parents[(left_child + (long long)(side))] = (int)(node);
        }
      }
    }
  }
  if (((long long)(get_thread_index_3()) == 0ll)) {
    ranges.level_offsets[(depth + 2ll)] = (int)(n_nodes);
  }
}
__device__ long long reduce_candidates_313(SplitCandidates candidates, long long start, long long n_candidates, int log2_lanes) {
  int step;
  int other_lane;
  long long other_best;
  long long other_split;
  double other_score;
  long long per_lane = (((n_candidates - 1ll) >> (long long)(log2_lanes)) + 1ll);
  long long offset = (min(((long long)((get_lane_index_9() & ((1 << log2_lanes) - 1))) * per_lane), (n_candidates - per_lane)));
  long long best = find_best_candidate_305(candidates.scores, candidates.splits, (start + offset), per_lane);
  long long split = candidates.splits[best];
  double score = get_comparison_score_306(candidates.scores[(2ll * best)], split);
  for (int __it = 0, __stop = log2_lanes, __step = 1; __it < __stop; __it += __step) {
    step = __it;
    other_lane = (get_lane_index_9() ^ (1 << step));
    other_best = __shfl_sync(4294967295u, best, other_lane);
    other_split = __shfl_sync(4294967295u, split, other_lane);
    other_score = __shfl_sync(4294967295u, score, other_lane);
    if (is_better_split_225(other_score, other_split, score, split)) {
      best = other_best;
      split = other_split;
      score = other_score;
    }
  }
  return best;
}
__device__ bool is_leaf_splittable_314(double gain) {
  return (gain > 0.0);
}
__device__ long long _find_lower_gain_315(long long* gains, int start, long long stop, long long gain) {
  long long first_index;
  long long index;
  unsigned int lanes;
  for (long long __it = (long long)(start), __stop = stop, __step = 32; __it < __stop; __it += __step) {
    first_index = __it;
    index = (first_index + (long long)(get_lane_index_9()));
    lanes = __ballot_sync(4294967295u, ((index < stop) && (gains[index] < gain)));
    if (((long long)(lanes) != 0ll)) {
      return (first_index + (long long)(__popc(((~lanes) & (lanes - 1u)))));
    }
  }
  return stop;
}
extern "C" __global__ __launch_bounds__(256,2) void find_insertion_points(long long depth, long long max_splits, long long candidates_per_node, double* candidates_scores, long long* candidates_splits, long long* candidates_bitsets, int* level_offsets, int* node_parents, int* ranks, int* order_nodes, long long* order_gains, double* best_candidates_scores, long long* best_candidates_splits, long long* best_candidates_bitsets, int* insertion_points) {
  SplitCandidates best_candidates = {best_candidates_scores, best_candidates_splits, best_candidates_bitsets};
  SplitOrder order = {order_nodes, order_gains};
  SplitCandidates candidates = {candidates_scores, candidates_splits, candidates_bitsets};
  long long index;
  int start;
  long long n_cleared = ((depth == 0ll) ? max_splits : 0ll);
  for (long long __it = get_global_thread_index_11(), __stop = n_cleared, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    index = __it;
    order.gains[index] = (long long)(0);
  }
  long long position = (get_global_thread_index_11() >> 5ll);
  long long node = ((long long)(level_offsets[depth]) + position);
  if ((node >= (long long)(level_offsets[(depth + 1ll)]))) {
    return;
  }
  long long best = reduce_candidates_313(candidates, (position * candidates_per_node), candidates_per_node, 5);
  double gain = candidates.scores[((2ll * best) + 1ll)];
  long long point = max_splits;
  if (is_leaf_splittable_314(gain)) {
    point = 0ll;
    if ((depth > 0ll)) {
      start = (ranks[node_parents[node]] + 1);
      point = _find_lower_gain_315(order.gains, start, max_splits, __double_as_longlong(gain));
    }
  }
  if (((long long)(get_lane_index_9()) == 0ll)) {
    insertion_points[position] = (int)(point);
    best_candidates.scores[(2ll * position)] = candidates.scores[(2ll * best)];
    best_candidates.scores[((2ll * position) + 1ll)] = gain;
    best_candidates.splits[position] = (long long)(-1);
    if ((candidates.splits[best] >= 0ll)) {
      best_candidates.splits[position] = accept_candidate_307(candidates.splits, candidates.bitsets, best, best_candidates.bitsets, position);
    }
  }
}
extern "C" __global__ __launch_bounds__(256,2) void merge_split_order(long long depth, long long max_splits, int* level_offsets, double* best_scores, int* insertion_points, bool* has_overflowed, int* order_nodes, long long* order_gains, int* merged_order_nodes, long long* merged_order_gains, int* ranks, bool* split_mask) {
  SplitOrder merged_order = {merged_order_nodes, merged_order_gains};
  SplitOrder order = {order_nodes, order_gains};
  int other;
  bool is_earlier;
  long long other_gain;
  int n_level_nodes = (level_offsets[(depth + 1ll)] - level_offsets[depth]);
  long long entry = (get_global_thread_index_11() >> 5ll);
  long long position = (entry - max_splits);
  if ((((long long)(n_level_nodes) == 0ll) || (position >= (long long)(n_level_nodes)))) {
    return;
  }
  long long point = entry;
  long long node = ((long long)(level_offsets[depth]) + position);
  long long gain = 0ll;
  if ((position >= 0ll)) {
    point = (long long)(insertion_points[position]);
    gain = __double_as_longlong(best_scores[((2ll * position) + 1ll)]);
  }
  else {
    if ((order.gains[entry] > 0ll)) {
      node = (long long)(order.nodes[entry]);
      gain = order.gains[entry];
    }
  }
  int n_earlier = 0;
  for (int __it = get_lane_index_9(), __stop = n_level_nodes, __step = 32; __it < __stop; __it += __step) {
    other = __it;
    is_earlier = ((long long)(insertion_points[other]) <= point);
    if (((position >= 0ll) && ((long long)(insertion_points[other]) == point))) {
      other_gain = __double_as_longlong(best_scores[((2 * other) + 1)]);
      is_earlier = ((other_gain > gain) || ((other_gain == gain) && ((long long)(other) < position)));
    }
    { int &_tmp_1 = n_earlier; _tmp_1 = (_tmp_1 + (int)(is_earlier)); }
  }
  long long rank = (point + (long long)(reduce_warp_sum_187(n_earlier)));
  if (((long long)(get_lane_index_9()) == 0ll)) {
    if ((gain != 0ll)) {
      ranks[node] = (int)(rank);
    }
    if ((rank < max_splits)) {
      merged_order.nodes[rank] = (int)(node);
      merged_order.gains[rank] = gain;
    }
    if ((position >= 0ll)) {
      split_mask[position] = ((rank < max_splits) && (!has_overflowed[0]));
    }
  }
}
__device__ void store_warp_result_319(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long sum_warp_results_320(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long scan_block_sum_318(long long value, long long* warp_results) {
  value = scan_warp_sum_27(value, 0);
  store_warp_result_319(value, warp_results);
  return (value + sum_warp_results_320(warp_results, get_warp_index_29()));
}
__device__ int _find_kept_ancestor_321(int node, int* node_parents, int* ranks, long long max_splits) {
  while ((((long long)(node) > 0ll) && ((long long)(ranks[node_parents[node]]) >= max_splits))) {
    node = node_parents[node];
  }
  return node;
}
extern "C" __global__ __launch_bounds__(256,2) void prune_tree(long long n_levels, long long max_depth, long long max_splits, int* node_parents, int* ranks, int* split_counts, int* level_offsets, long long* nodes, long long* bitsets, int* node_map, bool* has_overflowed, long long* n_required_levels) {
   __shared__ long long prune_tree_shared1[8];
  int first_node;
  int node;
  bool is_selected;
  long long n_earlier;
  int new_index;
  long long new_node;
  int kept;
  int word;
  long long bits;
  long long depth;
  int first_depth;
  int offset;
  long long* warp_results = prune_tree_shared1;
  int n_nodes = level_offsets[(n_levels + 1ll)];
  long long n_splits = 0ll;
  for (int __it = 0, __stop = (n_nodes + 1), __step = 256; __it < __stop; __it += __step) {
    first_node = __it;
    node = (first_node + get_thread_index_3());
    is_selected = ((((long long)(node) < (long long)(n_nodes)) && (nodes[node] != 0ll)) && ((long long)(ranks[node]) < max_splits));
    n_earlier = ((n_splits + scan_block_sum_318((long long)(is_selected), warp_results)) - (long long)(is_selected));
    { long long &_tmp_2 = n_splits; _tmp_2 = (_tmp_2 + sum_warp_results_320(warp_results, 8)); }
    if (((long long)(node) <= (long long)(n_nodes))) {
      split_counts[node] = (int)(n_earlier);
    }
  }
  __syncthreads();
  for (int __it = 0, __stop = n_nodes, __step = 256; __it < __stop; __it += __step) {
    first_node = __it;
    node = (first_node + get_thread_index_3());
    new_index = -1;
    new_node = 0ll;
    if (((long long)(node) < (long long)(n_nodes))) {
      kept = _find_kept_ancestor_321(node, node_parents, ranks, max_splits);
      new_index = (((long long)(kept) > 0ll) ? (((2 * split_counts[node_parents[kept]]) + 2) - (kept & 1)) : 0);
      node_map[node] = new_index;
      if (((long long)(kept) != (long long)(node))) {
        new_index = -1;
      }
      if (((long long)(split_counts[(node + 1)]) > (long long)(split_counts[node]))) {
        new_node = pack_node_311(nodes[node], (long long)(((2 * split_counts[node]) + 1)));
      }
    }
    __syncthreads();
    if (((long long)(new_index) >= 0ll)) {
      nodes[new_index] = new_node;
    }
    for (int __it = 0, __stop = (!(bitsets) ? 0 : 4), __step = 1; __it < __stop; __it += __step) {
      word = __it;
      bits = ((new_node != 0ll) ? bitsets[((4 * node) + word)] : 0ll);
      __syncthreads();
      if ((new_node != 0ll)) {
        bitsets[((4 * new_index) + word)] = bits;
      }
    }
  }
  long long n_searched = 0ll;
  for (long long __it = (long long)(get_thread_index_3()), __stop = (min((n_levels + 1ll), max_depth)), __step = 256; __it < __stop; __it += __step) {
    depth = __it;
    { long long &_tmp_3 = n_searched; _tmp_3 = (_tmp_3 + (long long)(((long long)(level_offsets[depth]) < (long long)(n_nodes)))); }
  }
  scan_block_sum_318(n_searched, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    n_required_levels[0] = sum_warp_results_320(warp_results, 8);
    if ((n_required_levels[0] > n_levels)) {
      has_overflowed[0] = true;
    }
  }
  for (int __it = (n_levels + 1ll), __stop = 1, __step = -256; __it > __stop; __it += __step) {
    first_depth = __it;
    depth = (long long)((first_depth - get_thread_index_3()));
    offset = ((depth > 1ll) ? ((2 * split_counts[level_offsets[(depth - 1ll)]]) + 1) : 0);
    __syncthreads();
    if ((depth > 1ll)) {
      level_offsets[depth] = offset;
    }
  }
}
extern "C" __global__ __launch_bounds__(256,2) void discard_leaf_values(long long size, bool* has_overflowed, double* leaf_values) {
  long long index = get_global_thread_index_11();
  if (((index < size) && has_overflowed[0])) {
    leaf_values[index] = -0.0;
  }
}
extern "C" __global__ __launch_bounds__(256,2) void initialize_tree_result(long long n_nodes, long long size, long long* nodes, long long* tree_result) {
  long long index = get_global_thread_index_11();
  if ((index < size)) {
    tree_result[index] = ((index < n_nodes) ? nodes[index] : 0ll);
  }
}
__device__ void add_shared_uint64_325(unsigned int* words, long long high_offset, unsigned long long addend) {
  unsigned int low = (unsigned int)(addend);
  bool carry = ((long long)((atomicAdd(&words[0], low) + low)) < (long long)(low));
  atomicAdd(&words[high_offset], ((unsigned int)((addend >> 32ull)) + (unsigned int)(carry)));
}
__device__ unsigned long long load_shared_uint64_326(unsigned int* words, long long high_offset) {
  return (((unsigned long long)(words[high_offset]) << 32ull) | (unsigned long long)(words[0]));
}
extern "C" __global__ __launch_bounds__(256,2) void compute_leaf_sums(long long n_float_stats, long long n_nodes, long long n_shared_nodes, long long n_copies, long long* router_nodes, long long* router_bitsets, unsigned char* router_X_binned, long long router_n_rows, unsigned char* parents_uint8s, short* parents_int16s, int* parents_int32s, int* node_map, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* source_values, double* source_hessians, double* source_real_weights, long long source_encoding, int* sample_frequency, double* sample_real, int* sample_quantized, QuantizationScales* scales, unsigned long long* sums) {
  RowWeights sample = {sample_frequency, sample_real, sample_quantized};
  GradientSource source = {source_values, source_hessians, source_real_weights, source_encoding};
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  NodeIndices parents = {parents_uint8s, parents_int16s, parents_int32s};
  RowRouter router = {router_nodes, router_bitsets, router_X_binned, router_n_rows};
  extern  __shared__ unsigned int compute_leaf_sums_shared1[];
  long long shared_index;
  long long row;
  int leaf;
  int frequency;
  long long stat_index;
  long long addend;
  double scale;
  long long index;
  unsigned long long total;
  unsigned int* shared_sums = compute_leaf_sums_shared1;
  long long n_rows = router.n_rows;
  long long n_sums = ((1ll + n_float_stats) * n_shared_nodes);
  long long high_offset = (n_sums * n_copies);
  for (long long __it = get_thread_index_3(), __stop = (2ll * high_offset), __step = 256; __it < __stop; __it += __step) {
    shared_index = __it;
    shared_sums[shared_index] = (unsigned int)(0);
  }
  __syncthreads();
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    leaf = load_parent_150(router, parents, row);
    if ((!!(node_map))) {
      leaf = node_map[leaf];
    }
    if ((router.nodes[leaf] != 0ll)) {
      leaf = find_child_152(router, leaf, router.nodes[leaf], row);
    }
    if (has_node_indices_151(leaves)) {
      store_node_index_155(leaves, row, leaf);
    }
    frequency = load_weight_84(sample.frequency, row);
    #pragma unroll 1
    for (long long __it = 0, __stop = (((long long)(frequency) > 0ll) ? (1ll + n_float_stats) : 0ll), __step = 1; __it < __stop; __it += __step) {
      stat_index = __it;
      addend = (long long)(load_weight_84(sample.quantized, row));
      if ((stat_index > 0ll)) {
        scale = ((stat_index > 1ll) ? scales[0].gradient : scales[0].hessian);
        addend = quantize_109(load_stat_92(source, (stat_index - 1ll), n_rows, row), scale, frequency);
      }
      if (((long long)(leaf) < n_shared_nodes)) {
        index = ((stat_index * n_shared_nodes) + (long long)(leaf));
        shared_index = ((index * n_copies) + ((long long)(get_lane_index_9()) & (n_copies - 1ll)));
        add_shared_uint64_325((shared_sums + shared_index), high_offset, (unsigned long long)(addend));
      }
      else {
        atomicAdd(&sums[((stat_index * n_nodes) + (long long)(leaf))], (unsigned long long)(addend));
      }
    }
  }
  __syncthreads();
  for (long long __it = get_thread_index_3(), __stop = n_sums, __step = 256; __it < __stop; __it += __step) {
    index = __it;
    total = 0ull;
    for (long long __it = (index * n_copies), __stop = ((index + 1ll) * n_copies), __step = 1; __it < __stop; __it += __step) {
      shared_index = __it;
      { unsigned long long &_tmp_2 = total; _tmp_2 = (_tmp_2 + load_shared_uint64_326((shared_sums + shared_index), high_offset)); }
    }
    if (((long long)(total) != 0ll)) {
      atomicAdd(&sums[(((index / n_shared_nodes) * n_nodes) + (index % n_shared_nodes))], total);
    }
  }
}
extern "C" __global__ __launch_bounds__(256,2) void start_iteration(long long size, long long* record, long long* saved_record, long long seed, long long* device_seed) {
  long long index = get_global_thread_index_11();
  if ((index == 0ll)) {
    device_seed[0] = seed;
  }
  if ((index < size)) {
    if ((!!(saved_record))) {
      saved_record[index] = record[index];
    }
    record[index] = (long long)(0);
  }
}
__device__ long long send_missing_to_heavier_child_329(long long node, long long left_weight, long long right_weight) {
  return ((node & -2ll) | (long long)((left_weight < right_weight)));
}
extern "C" __global__ __launch_bounds__(256,2) void record_tree(long long n_levels, int* level_offsets, long long* nodes, long long* bitsets, bool* has_no_missing, long long* weights, long long* recorded_nodes, long long* recorded_bitsets) {
  long long step;
  long long depth;
  int first_node;
  int index;
  long long node;
  long long left;
  int word;
  for (long long __it = 0, __stop = n_levels, __step = 1; __it < __stop; __it += __step) {
    step = __it;
    depth = ((n_levels - 1ll) - step);
    first_node = (level_offsets[depth] + get_thread_index_3());
    for (int __it = first_node, __stop = level_offsets[(depth + 1ll)], __step = 256; __it < __stop; __it += __step) {
      index = __it;
      node = nodes[index];
      if (((node != 0ll) && (!!(has_no_missing)))) {
        left = get_left_child_66(node);
        weights[index] = (weights[left] + weights[(left + 1ll)]);
        if (has_no_missing[get_feature_60(node)]) {
          node = send_missing_to_heavier_child_329(node, weights[left], weights[(left + 1ll)]);
        }
      }
      recorded_nodes[index] = node;
      for (int __it = (4 * index), __stop = ((4 * index) + (!(recorded_bitsets) ? 0 : 4)), __step = 1; __it < __stop; __it += __step) {
        word = __it;
        recorded_bitsets[word] = bitsets[word];
      }
    }
    if ((!!(has_no_missing))) {
      __syncthreads();
    }
  }
}
__device__ double compute_newton_step_331(double gradient, double hessian, double l2, double min_hessian) {
  return (static_cast<double>((-gradient)) / static_cast<double>(max((double)((hessian + l2)), (double)(((min_hessian > 0.0) ? min_hessian : 1e-300)))));
}
__device__ double shrink_step_332(double step, LeafValueParams params) {
  return (params.learning_rate * step);
}
__device__ double clip_leaf_value_333(double value, LeafValueParams params) {
  return min((double)(max((double)(value), (double)((-params.max_delta_step)))), (double)(params.max_delta_step));
}
extern "C" __global__ __launch_bounds__(256,2) void compute_newton_values(long long n_nodes, LeafValueParams params, double gradient_factor, QuantizationScales* scales, long long* sums, double* leaf_values) {
  double hessian;
  double gradient;
  double step;
  long long node = get_global_thread_index_11();
  if ((node < n_nodes)) {
    hessian = (static_cast<double>((double)(sums[(n_nodes + node)])) / static_cast<double>(scales[0].hessian));
    gradient = (static_cast<double>((double)(sums[((2ll * n_nodes) + node)])) / static_cast<double>(scales[0].gradient));
    gradient = (soft_threshold_202(gradient, params.l1) * gradient_factor);
    step = compute_newton_step_331(gradient, hessian, params.l2, params.min_hessian);
    leaf_values[node] = clip_leaf_value_333(shrink_step_332(step, params), params);
  }
}
__device__ double compute_leaf_mean_335(double gradient, double hessian) {
  return (static_cast<double>(gradient) / static_cast<double>(where_78((hessian > 0.0), hessian, 1.0)));
}
__device__ double ldexp_337(double x, long long exponent) {
  return scalbn(x, (int)(exponent));
}
__device__ double round_leaf_mean_336(double mean, double center, long long shift) {
  return (center + ldexp_337(rint(ldexp_337(mean, shift)), (-shift)));
}
__device__ double compute_class_fraction_338(double signed_mean) {
  return (static_cast<double>((1.0 + signed_mean)) / static_cast<double>(2.0));
}
extern "C" __global__ __launch_bounds__(256,2) void compute_leaf_predictions(long long n_nodes, long long n_gradients, AdaBoostParams params, QuantizationScales* scales, long long* sums, double* leaf_values) {
  long long index;
  double gradient;
  double mean;
  bool is_positive;
  long long node = get_global_thread_index_11();
  if ((node >= n_nodes)) {
    return;
  }
  double hessian = (static_cast<double>((double)(sums[(n_nodes + node)])) / static_cast<double>(scales[0].hessian));
  long long best_index = 0ll;
  double best_mean = 0.0;
  #pragma unroll 1
  for (long long __it = 0, __stop = n_gradients, __step = 1; __it < __stop; __it += __step) {
    index = __it;
    gradient = (static_cast<double>((double)(sums[(((2ll + index) * n_nodes) + node)])) / static_cast<double>(scales[0].gradient));
    mean = compute_leaf_mean_335(gradient, hessian);
    if (((index == 0ll) || (mean > best_mean))) {
      best_index = index;
      best_mean = mean;
    }
  }
  if ((params.n_classes == 0ll)) {
    leaf_values[node] = round_leaf_mean_336(best_mean, params.center, params.leaf_shift);
  }
  else {
    if ((n_gradients == 1ll)) {
      is_positive = (compute_class_fraction_338(best_mean) > compute_class_fraction_338((-best_mean)));
      leaf_values[node] = (double)(is_positive);
    }
    else {
      leaf_values[node] = (double)(best_index);
    }
  }
}
__device__ double _compute_residual_340(Targets targets, NodeIndices leaves, double* leaf_values, long long row) {
  return fabs((leaf_values[load_node_index_101(leaves, row)] - load_target_102(targets, row)));
}
__device__ void store_warp_result_343(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_342(long long value, long long* warp_results) {
  int warp;
  store_warp_result_343(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_341(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_342(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void find_max_residual(long long n_rows, double* targets_values, unsigned char* targets_labels, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* leaf_values, unsigned long long* totals) {
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  Targets targets = {targets_values, targets_labels};
   __shared__ long long find_max_residual_shared1[8];
  long long row;
  double residual;
  long long* warp_results = find_max_residual_shared1;
  long long max_bits = 0ll;
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    residual = _compute_residual_340(targets, leaves, leaf_values, row);
    max_bits = (max(max_bits, __double_as_longlong(residual)));
  }
  accumulate_max_341(totals, 0, max_bits, warp_results);
}
__device__ double _load_float_346(unsigned long long* totals, int index) {
  return __longlong_as_double((long long)(totals[index]));
}
__device__ double compute_residual_scale_347(double max_residual, double tolerance) {
  return ((max_residual > tolerance) ? (static_cast<double>(1.0) / static_cast<double>(max_residual)) : 0.0);
}
__device__ double _get_residual_scale_345(unsigned long long* totals, AdaBoostParams params) {
  return compute_residual_scale_347(_load_float_346(totals, 0), params.residual_tolerance);
}
__device__ double _compute_error_348(double residual, double scale, AdaBoostParams params) {
  if ((params.n_classes > 0ll)) {
    return (double)((residual != 0.0));
  }
  double error = (residual * scale);
  if ((params.error_function == 2ll)) {
    return (1.0 - exp_76((-error)));
  }
  return ((params.error_function == 1ll) ? (error * error) : error);
}
__device__ void store_warp_result_351(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_350(long long value, long long* warp_results) {
  int warp;
  store_warp_result_351(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_349(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_350(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void find_max_errors(long long n_rows, double* targets_values, unsigned char* targets_labels, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* leaf_values, unsigned long long* totals, AdaBoostParams params, double* weights) {
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  Targets targets = {targets_values, targets_labels};
   __shared__ long long find_max_errors_shared1[8];
  long long row;
  double error;
  long long* warp_results = find_max_errors_shared1;
  double scale = _get_residual_scale_345(totals, params);
  long long max_error_bits = 0ll;
  long long max_weighted_bits = 0ll;
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    error = _compute_error_348(_compute_residual_340(targets, leaves, leaf_values, row), scale, params);
    max_error_bits = (max(max_error_bits, __double_as_longlong(error)));
    max_weighted_bits = (max(max_weighted_bits, __double_as_longlong(fabs((error * weights[row])))));
  }
  accumulate_max_349(totals, 1, max_error_bits, warp_results);
  accumulate_max_349(totals, 2, max_weighted_bits, warp_results);
}
__device__ long long select_sum_shift_354(double max_abs, long long headroom_bits) {
  return (min((headroom_bits - (long long)(get_exponent_132(max_abs))), 1000ll));
}
__device__ long long _get_shift_353(unsigned long long* totals, int max_index, AdaBoostParams params) {
  return select_sum_shift_354(_load_float_346(totals, max_index), params.headroom_bits);
}
__device__ void store_warp_result_357(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long sum_warp_results_358(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_356(long long value, long long* warp_results) {
  store_warp_result_357(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_358(warp_results, 8);
}
__device__ void accumulate_sum_355(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_sum = reduce_block_sum_356(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicAdd(&totals[index], (unsigned long long)(block_sum));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void sum_weighted_errors(long long n_rows, double* targets_values, unsigned char* targets_labels, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* leaf_values, unsigned long long* totals, AdaBoostParams params, double* weights, int* frequency_weights) {
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  Targets targets = {targets_values, targets_labels};
   __shared__ long long sum_weighted_errors_shared1[8];
  long long row;
  double error;
  long long* warp_results = sum_weighted_errors_shared1;
  double scale = _get_residual_scale_345(totals, params);
  double sum_scale = power_of_two_79(_get_shift_353(totals, 2, params));
  long long total = 0ll;
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    error = _compute_error_348(_compute_residual_340(targets, leaves, leaf_values, row), scale, params);
    { long long &_tmp_2 = total; _tmp_2 = (_tmp_2 + quantize_109((error * weights[row]), sum_scale, load_weight_84(frequency_weights, row))); }
  }
  accumulate_sum_355(totals, 3, total, warp_results);
}
__device__ double _decode_sum_360(unsigned long long* totals, int sum_index, int max_index, AdaBoostParams params) {
  return ldexp_337((double)((long long)(totals[sum_index])), (-_get_shift_353(totals, max_index, params)));
}
__device__ bool is_boostable_361(double error, double max_error) {
  return ((error > 0.0) && (error < max_error));
}
__device__ double compute_samme_alpha_362(double error, long long n_classes) {
  return (static_cast<double>(log_206(((static_cast<double>((1.0 - error)) / static_cast<double>(error)) * (double)((n_classes - 1ll))))) / static_cast<double>(2.0));
}
__device__ double compute_samme_factor_363(bool is_misclassified, double alpha, double error) {
  double correct_factor = max((double)(exp_76((-2.0 * alpha))), (double)(1e-280));
  double total = (error + ((1.0 - error) * correct_factor));
  return (static_cast<double>((is_misclassified ? 1.0 : correct_factor)) / static_cast<double>(total));
}
__device__ double compute_r2_alpha_364(double error) {
  return log_206((static_cast<double>((1.0 - error)) / static_cast<double>(error)));
}
__device__ void store_warp_result_367(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_366(long long value, long long* warp_results) {
  int warp;
  store_warp_result_367(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_365(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_366(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void update_boosting_weights(long long n_rows, double* targets_values, unsigned char* targets_labels, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* leaf_values, unsigned long long* totals, AdaBoostParams params, double* weights, double* recorded_error, bool* has_overflowed) {
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  Targets targets = {targets_values, targets_labels};
   __shared__ long long update_boosting_weights_shared1[8];
  double alpha;
  double correct_factor;
  double wrong_factor;
  long long row;
  bool is_correct;
  double factor;
  double residual;
  long long* warp_results = update_boosting_weights_shared1;
  double error = _decode_sum_360(totals, 3, 2, params);
  if ((get_global_thread_index_11() == 0ll)) {
    recorded_error[0] = error;
  }
  if ((has_overflowed[0] || (!is_boostable_361(error, params.max_error)))) {
    return;
  }
  if ((params.n_classes > 0ll)) {
    alpha = (params.learning_rate * compute_samme_alpha_362(error, params.n_classes));
    correct_factor = compute_samme_factor_363(false, alpha, error);
    wrong_factor = compute_samme_factor_363(true, alpha, error);
    for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
      row = __it;
      is_correct = (_compute_residual_340(targets, leaves, leaf_values, row) == 0.0);
      factor = (is_correct ? correct_factor : wrong_factor);
      weights[row] = max((double)((weights[row] * factor)), (double)(1e-200));
    }
    return;
  }
  alpha = (params.learning_rate * compute_r2_alpha_364(error));
  double scale = _get_residual_scale_345(totals, params);
  double max_error = _load_float_346(totals, 1);
  long long max_bits = 0ll;
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    residual = _compute_residual_340(targets, leaves, leaf_values, row);
    { double &_tmp_2 = weights[row]; _tmp_2 = (_tmp_2 * exp_76(((_compute_error_348(residual, scale, params) - max_error) * alpha))); }
    max_bits = (max(max_bits, __double_as_longlong(weights[row])));
  }
  accumulate_max_365(totals, 4, max_bits, warp_results);
}
__device__ void store_warp_result_371(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long sum_warp_results_372(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_370(long long value, long long* warp_results) {
  store_warp_result_371(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_372(warp_results, 8);
}
__device__ void accumulate_sum_369(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_sum = reduce_block_sum_370(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicAdd(&totals[index], (unsigned long long)(block_sum));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void sum_boosting_weights(long long n_rows, unsigned long long* totals, AdaBoostParams params, double* weights, int* frequency_weights) {
   __shared__ long long sum_boosting_weights_shared1[8];
  long long row;
  long long* warp_results = sum_boosting_weights_shared1;
  if (((long long)(totals[4]) == 0ll)) {
    return;
  }
  double sum_scale = power_of_two_79(_get_shift_353(totals, 4, params));
  long long total = 0ll;
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    { long long &_tmp_2 = total; _tmp_2 = (_tmp_2 + quantize_109(weights[row], sum_scale, load_weight_84(frequency_weights, row))); }
  }
  accumulate_sum_369(totals, 5, total, warp_results);
}
extern "C" __global__ __launch_bounds__(256,2) void normalize_boosting_weights(long long n_rows, unsigned long long* totals, AdaBoostParams params, double* weights) {
  double factor;
  long long row;
  if (((long long)(totals[4]) != 0ll)) {
    factor = (static_cast<double>(1.0) / static_cast<double>(_decode_sum_360(totals, 5, 4, params)));
    for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
      row = __it;
      weights[row] = max((double)((weights[row] * factor)), (double)(1e-200));
    }
  }
}
__device__ long long find_interval_375(long long* sorted_offsets, long long start, long long stop, long long value) {
  long long middle;
  while (((stop - start) > 1ll)) {
    middle = (start + ((stop - start) >> 1ll));
    if ((sorted_offsets[middle] <= value)) {
      start = middle;
    }
    else {
      stop = middle;
    }
  }
  return start;
}
extern "C" __global__ __launch_bounds__(256,2) void count_bootstrap_draws(long long n_draws, long long seed, long long n_intervals, long long* bounds, int* counts) {
  long long interval;
  long long draw = get_global_thread_index_11();
  if ((draw < n_draws)) {
    interval = find_interval_375(bounds, 0ll, n_intervals, hash_random_14(seed, draw));
    atomicAdd(&counts[interval], 1);
  }
}
__device__ long long _encode_key_377(double value, long long is_scale) {
  if (((is_scale != 0ll) && (value == 0.0))) {
    return 9223372036854775807ll;
  }
  long long negative_key = (__double_as_longlong(fabs(value)) ^ 9223372036854775807ll);
  return (((value < 0.0) && (is_scale == 0ll)) ? negative_key : (~negative_key));
}
__device__ int _get_bin_index_378(SelectionPass step, long long group, long long key) {
  long long lane_bits = (step.digit_bits - 5ll);
  long long digit = ((key >> step.shift) & ((1ll << step.digit_bits) - 1ll));
  long long offset = (((digit & ((1ll << lane_bits) - 1ll)) * 32ll) + (digit >> lane_bits));
  return (int)(((group << step.digit_bits) + offset));
}
__device__ void add_shared_uint64_380(unsigned int* words, int high_offset, unsigned long long addend) {
  unsigned int low = (unsigned int)(addend);
  bool carry = ((long long)((atomicAdd(&words[0], low) + low)) < (long long)(low));
  atomicAdd(&words[high_offset], ((unsigned int)((addend >> 32ull)) + (unsigned int)(carry)));
}
__device__ void _add_weight_379(int bin_index, int weight, int* tags, unsigned int* cached_sums, unsigned long long* histograms) {
  int probe;
  int slot;
  int tag;
  int first_slot = (int)((((unsigned int)(bin_index) * 2654435761u) >> 21u));
  for (int __it = 0, __stop = 2, __step = 1; __it < __stop; __it += __step) {
    probe = __it;
    slot = (first_slot ^ probe);
    tag = atomicCAS(&tags[slot], -1, bin_index);
    if ((((long long)(tag) < 0ll) || ((long long)(tag) == (long long)(bin_index)))) {
      add_shared_uint64_380((cached_sums + slot), 2048, (unsigned long long)(weight));
      return;
    }
  }
  atomicAdd(&histograms[bin_index], (unsigned long long)(weight));
}
__device__ unsigned long long load_shared_uint64_381(unsigned int* words, int high_offset) {
  return (((unsigned long long)(words[high_offset]) << 32ull) | (unsigned long long)(words[0]));
}
extern "C" __global__ __launch_bounds__(256,2) void accumulate_digit_weights(long long n_rows, SelectionPass step, double* values, double* subtrahends, unsigned char* groups_uint8s, short* groups_int16s, int* groups_int32s, int* sample_frequency, double* sample_real, int* sample_quantized, GroupSelection* selections, unsigned long long* upper_complements, int* candidates, long long* candidate_stops, unsigned long long* histograms) {
  RowWeights sample = {sample_frequency, sample_real, sample_quantized};
  NodeIndices groups = {groups_uint8s, groups_int16s, groups_int32s};
   __shared__ int accumulate_digit_weights_shared1[2048];
   __shared__ unsigned int accumulate_digit_weights_shared2[4096];
  int slot;
  long long index;
  long long row;
  double value;
  long long group;
  int weight;
  long long key;
  long long prefix;
  bool is_redundant;
  int bin_index;
  unsigned long long total;
  int* tags = accumulate_digit_weights_shared1;
  unsigned int* cached_sums = accumulate_digit_weights_shared2;
  for (int __it = get_thread_index_3(), __stop = 2048, __step = 256; __it < __stop; __it += __step) {
    slot = __it;
    tags[slot] = -1;
    cached_sums[slot] = (unsigned int)(0);
    cached_sums[(2048 + slot)] = (unsigned int)(0);
  }
  __syncthreads();
  long long thread = get_global_thread_index_11();
  long long stop = ((bool)(step.reads_candidates) ? candidate_stops[thread] : n_rows);
  long long next_stop = thread;
  long long last_upper_group = -1ll;
  long long last_upper_key = 0ll;
  for (long long __it = thread, __stop = stop, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    index = __it;
    row = ((bool)(step.reads_candidates) ? (long long)(candidates[index]) : index);
    value = (values[row] - (!(subtrahends) ? 0.0 : subtrahends[row]));
    group = (long long)((has_node_indices_151(groups) ? load_node_index_101(groups, row) : 0));
    weight = (load_weight_84(sample.quantized, row) * (int)(((long long)(load_weight_84(sample.frequency, row)) > 0ll)));
    key = _encode_key_377(value, step.is_scale);
    prefix = (key & step.prefix_mask);
    if ((((long long)(weight) > 0ll) && ((step.prefix_mask == 0ll) || (prefix == selections[group].lower_prefix)))) {
      _add_weight_379(_get_bin_index_378(step, group, key), weight, tags, cached_sums, histograms);
      if (step.writes_candidates) {
        candidates[next_stop] = (int)(row);
        { long long &_tmp_3 = next_stop; _tmp_3 = (_tmp_3 + get_global_thread_count_55()); }
      }
    }
    else {
      if ((((long long)(weight) > 0ll) && (prefix == selections[group].upper_prefix))) {
        is_redundant = ((group == last_upper_group) && (key >= last_upper_key));
        if ((!is_redundant)) {
          last_upper_group = group;
          last_upper_key = key;
          atomicMax(&upper_complements[group], (unsigned long long)((~key)));
        }
      }
    }
  }
  if (step.writes_candidates) {
    candidate_stops[thread] = next_stop;
  }
  __syncthreads();
  for (int __it = get_thread_index_3(), __stop = 2048, __step = 256; __it < __stop; __it += __step) {
    slot = __it;
    bin_index = tags[slot];
    if (((long long)(bin_index) >= 0ll)) {
      total = load_shared_uint64_381((cached_sums + slot), 2048);
      atomicAdd(&histograms[bin_index], total);
    }
  }
}
__device__ double _floor_fraction_385(long long total_weight, double quantile) {
  return (double)((long long)(((double)(total_weight) * quantile)));
}
__device__ long long compute_upper_rank_384(long long total_weight, double quantile) {
  return ((long long)(_floor_fraction_385(total_weight, quantile)) + 1ll);
}
__device__ long long compute_lower_rank_386(long long total_weight, double quantile) {
  return (compute_upper_rank_384(total_weight, quantile) - (long long)((_floor_fraction_385(total_weight, quantile) == ((double)(total_weight) * quantile))));
}
__device__ GroupSelection _initialize_selection_383(long long weight_through, double quantile, long long is_scale) {
  long long total = __shfl_sync(4294967295u, weight_through, 31);
  long long zero_weight = __shfl_sync(4294967295u, weight_through, 15);
  long long skipped = 0ll;
  if (((is_scale != 0ll) && ((min(compute_upper_rank_384(total, quantile), total)) <= zero_weight))) {
    skipped = zero_weight;
  }
  long long lower_rank = (skipped + (max(compute_lower_rank_386((total - skipped), quantile), 1ll)));
  long long upper_rank = (skipped + compute_upper_rank_384((total - skipped), quantile));
  return (GroupSelection{(long long)(0), (long long)(0), (min(lower_rank, total)), (min(upper_rank, total))});
}
__device__ GroupSelection _advance_selection_387(GroupSelection selection, SelectionPass step, long long* bins, long long cumulative_weight) {
  int offset;
  long long weight;
  int lower_digit = 0;
  int upper_digit = 0;
  long long weight_below = 0ll;
  for (int __it = 0, __stop = (1 << (int)(step.digit_bits)), __step = 32; __it < __stop; __it += __step) {
    offset = __it;
    weight = bins[offset];
    if ((weight != 0ll)) {
      bins[offset] = (long long)(0);
    }
    { long long &_tmp_1 = cumulative_weight; _tmp_1 = (_tmp_1 + weight); }
    { int &_tmp_2 = upper_digit; _tmp_2 = (_tmp_2 + (int)((cumulative_weight < selection.upper_rank))); }
    if ((cumulative_weight < selection.lower_rank)) {
      { int &_tmp_3 = lower_digit; _tmp_3 = (_tmp_3 + 1); }
      { long long &_tmp_4 = weight_below; _tmp_4 = (_tmp_4 + weight); }
    }
  }
  lower_digit = reduce_warp_sum_187(lower_digit);
  upper_digit = (max(lower_digit, reduce_warp_sum_187(upper_digit)));
  weight_below = reduce_warp_sum_45(weight_below);
  return (GroupSelection{(selection.lower_prefix | (long long)(((unsigned long long)(lower_digit) << (unsigned long long)(step.shift)))), (selection.lower_prefix | (long long)(((unsigned long long)(upper_digit) << (unsigned long long)(step.shift)))), (selection.lower_rank - weight_below), (((long long)(upper_digit) == (long long)(lower_digit)) ? (selection.upper_rank - weight_below) : 0ll)});
}
__device__ double _decode_key_388(long long key) {
  return (__longlong_as_double(((key < 0ll) ? (key & 9223372036854775807ll) : (~key))) + 0.0);
}
extern "C" __global__ __launch_bounds__(256,2) void select_digits(long long n_groups, SelectionPass step, double quantile, GroupSelection* selections, GroupSelection* next_selections, long long* upper_complements, long long* histograms, double* bounds) {
  long long* bins;
  long long lane_weight;
  int offset;
  long long weight_through;
  long long complement;
  long long upper_key;
  bool is_empty;
  long long group = (get_global_thread_index_11() >> 5ll);
  if ((group >= n_groups)) {
    return;
  }
  bool is_first = (step.prefix_mask == 0ll);
  GroupSelection selection = (GroupSelection{(long long)(0), (long long)(0), (long long)(0), (long long)(0)});
  if ((!is_first)) {
    selection = selections[group];
  }
  if ((is_first || (selection.lower_rank > 0ll))) {
    bins = (histograms + ((group << step.digit_bits) + (long long)(get_lane_index_9())));
    lane_weight = 0ll;
    for (int __it = 0, __stop = (1 << (int)(step.digit_bits)), __step = 32; __it < __stop; __it += __step) {
      offset = __it;
      { long long &_tmp_1 = lane_weight; _tmp_1 = (_tmp_1 + bins[offset]); }
    }
    weight_through = scan_warp_sum_27(lane_weight, 0);
    if (is_first) {
      selection = _initialize_selection_383(weight_through, quantile, step.is_scale);
    }
    selection = _advance_selection_387(selection, step, bins, (weight_through - lane_weight));
  }
  if (((long long)(get_lane_index_9()) == 0ll)) {
    next_selections[group] = selection;
    if (is_first) {
      upper_complements[group] = (long long)(0);
    }
    if ((step.shift == 0ll)) {
      complement = upper_complements[group];
      upper_key = ((complement != 0ll) ? (~complement) : selection.upper_prefix);
      is_empty = (selection.lower_rank == 0ll);
      bounds[group] = (is_empty ? 0.0 : _decode_key_388(selection.lower_prefix));
      bounds[(n_groups + group)] = (is_empty ? 0.0 : _decode_key_388(upper_key));
    }
  }
}
__device__ long long select_loss_exponent_390(long long max_loss_bits) {
  return (max((((max_loss_bits >> 52ll) - 1022ll) | 3ll), -901ll));
}
__device__ double compute_smoothing_width_391(double min_width, long long log_sum, long long weight, long long scale_exponent) {
  double mean = (static_cast<double>((static_cast<double>((double)(log_sum)) / static_cast<double>((double)((max(weight, 1ll)))))) / static_cast<double>(power_of_two_79(scale_exponent)));
  return (min_width * exp_76(mean));
}
extern "C" __global__ __launch_bounds__(256,2) void compute_pinball_width(double min_width, long long headroom_bits, long long* first_totals, long long* second_totals, double* width) {
  long long exponent;
  long long* totals;
  if ((get_global_thread_index_11() == 0ll)) {
    exponent = select_loss_exponent_390(first_totals[0]);
    totals = first_totals;
    if ((first_totals[5] != exponent)) {
      totals = second_totals;
    }
    width[0] = compute_smoothing_width_391(min_width, totals[3], totals[4], (headroom_bits - exponent));
  }
}
__device__ double compute_midpoint_393(double lower, double upper) {
  return ((lower + upper) * 0.5);
}
extern "C" __global__ __launch_bounds__(256,2) void compute_huber_delta(double* bounds, double* delta) {
  if ((get_global_thread_index_11() == 0ll)) {
    delta[0] = compute_midpoint_393(bounds[0], bounds[1]);
  }
}
__device__ double select_quantile_step_395(double lower, double upper) {
  return min((double)(max((double)(lower), (double)(0.0))), (double)(upper));
}
extern "C" __global__ __launch_bounds__(256,2) void compute_quantile_values(long long n_nodes, LeafValueParams params, double* bounds, double* leaf_values) {
  double step;
  long long node = get_global_thread_index_11();
  if ((node < n_nodes)) {
    step = select_quantile_step_395(bounds[node], bounds[(n_nodes + node)]);
    leaf_values[node] = clip_leaf_value_333(shrink_step_332(step, params), params);
  }
}
__device__ double huber_gradient_397(double y, double raw, LossParams params) {
  return clip_77((raw - y), (-params.width), params.width);
}
__device__ double huber_hessian_398(double y, double raw, LossParams params) {
  return (double)((absolute_107((raw - y)) <= params.width));
}
extern "C" __global__ __launch_bounds__(256,2) void compute_huber_gradients_at_medians(long long n_rows, long long n_nodes, double* y, double* predictions, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* bounds, double* delta, double* gradients, double* hessians) {
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  int leaf;
  double prediction;
  double target;
  LossParams params;
  long long row = get_global_thread_index_11();
  if ((row < n_rows)) {
    leaf = load_node_index_101(leaves, row);
    prediction = (predictions[row] + select_quantile_step_395(bounds[leaf], bounds[(n_nodes + (long long)(leaf))]));
    target = y[row];
    params = (LossParams{0.0, delta[0]});
    gradients[row] = huber_gradient_397(target, prediction, params);
    hessians[row] = huber_hessian_398(target, prediction, params);
  }
}
__device__ double compute_damped_newton_step_400(double gradient, double hessian, double weight) {
  return (static_cast<double>((-gradient)) / static_cast<double>(max((double)(max((double)(hessian), (double)((weight * 0.5)))), (double)(1e-300))));
}
__device__ double limit_huber_step_401(double step, double delta, double weight) {
  double size = min((double)((weight * 0.125)), (double)(1000000000.0));
  double limit = (delta * (1.0 + (((size * size) * size) * size)));
  return min((double)(max((double)(step), (double)((-limit)))), (double)(limit));
}
extern "C" __global__ __launch_bounds__(256,2) void compute_huber_values(long long n_nodes, LeafValueParams params, double* bounds, double* delta, long long* unit_sums, QuantizationScales* unit_scales, long long* median_sums, QuantizationScales* median_scales, double* leaf_values) {
  double weight;
  double hessian;
  double gradient;
  double median;
  double step;
  long long node = get_global_thread_index_11();
  if ((node < n_nodes)) {
    weight = (static_cast<double>((double)(unit_sums[(n_nodes + node)])) / static_cast<double>(unit_scales[0].hessian));
    hessian = (static_cast<double>((double)(median_sums[(n_nodes + node)])) / static_cast<double>(median_scales[0].hessian));
    gradient = (static_cast<double>((double)(median_sums[((2ll * n_nodes) + node)])) / static_cast<double>(median_scales[0].gradient));
    median = select_quantile_step_395(bounds[node], bounds[(n_nodes + node)]);
    step = (median + compute_damped_newton_step_400(gradient, hessian, weight));
    step = limit_huber_step_401(step, delta[0], weight);
    leaf_values[node] = clip_leaf_value_333(shrink_step_332(step, params), params);
  }
}
extern "C" __global__ __launch_bounds__(256,2) void add_leaf_values(long long n_rows, double* leaf_values, int* leaves, double* raw_predictions) {
  long long row = get_global_thread_index_11();
  if ((row < n_rows)) {
    { double &_tmp_1 = raw_predictions[row]; _tmp_1 = (_tmp_1 + leaf_values[leaves[row]]); }
  }
}
__device__ long long find_leaf_404(long long* nodes, long long* bitsets, long long root, unsigned char* row_bins, int feature_stride) {
  long long bin_index;
  long long word;
  long long index = 0ll;
  long long node = nodes[root];
  while ((node != 0ll)) {
    bin_index = (long long)(row_bins[(get_feature_60(node) * (long long)(feature_stride))]);
    word = ((get_bin_threshold_61(node) == 255ll) ? bitsets[get_bitset_index_62(node, (root + index), bin_index)] : 0ll);
    index = select_child_63(node, bin_index, word);
    node = nodes[(root + index)];
  }
  return index;
}
extern "C" __global__ __launch_bounds__(256,2) void add_trees(long long n_rows, long long n_outputs, long long outputs_per_tree, long long n_nodes, long long first_tree, long long stop_tree, long long n_cached_features, long long* trees_nodes, double* trees_values, long long* trees_offsets, long long* trees_bitsets, unsigned char* X_binned, double* raw_predictions) {
  FlatTrees trees = {trees_nodes, trees_values, trees_offsets, trees_bitsets};
  extern  __shared__ unsigned char add_trees_shared1[];
  int feature;
  long long tree;
  long long root;
  long long leaf;
  unsigned char* shared_bins = add_trees_shared1;
  long long output = (get_block_index_2() % n_outputs);
  long long row = (((get_block_index_2() / n_outputs) * 256ll) + (long long)(get_thread_index_3()));
  if ((row >= n_rows)) {
    return;
  }
  unsigned char* row_bins = (shared_bins + (((4 * get_lane_index_9()) + (get_warp_index_29() & 3)) + (((get_warp_index_29() >> 2) * 4) * 32)));
  for (int __it = 0, __stop = (int)(n_cached_features), __step = 1; __it < __stop; __it += __step) {
    feature = __it;
    row_bins[(feature * 256)] = X_binned[(((long long)(feature) * n_rows) + row)];
  }
  double* leaf_values = (trees.values + ((output % outputs_per_tree) * n_nodes));
  double total = raw_predictions[((output * n_rows) + row)];
  for (long long __it = (first_tree + (output / outputs_per_tree)), __stop = stop_tree, __step = (n_outputs / outputs_per_tree); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    tree = __it;
    root = trees.offsets[tree];
    if ((n_cached_features > 0ll)) {
      { double &_tmp_2 = total; _tmp_2 = (_tmp_2 + leaf_values[(root + find_leaf_404(trees.nodes, trees.bitsets, root, row_bins, 256))]); }
    }
    else {
      leaf = find_leaf_59(trees.nodes, trees.bitsets, root, (X_binned + row), n_rows);
      { double &_tmp_3 = total; _tmp_3 = (_tmp_3 + leaf_values[(root + leaf)]); }
    }
  }
  raw_predictions[((output * n_rows) + row)] = total;
}
__device__ double replace_outlier_406(double value, double min_inlier, double max_inlier, double replacement) {
  return where_78((value >= min_inlier), where_78((value <= max_inlier), value, replacement), replacement);
}
__device__ bool is_present_407(double value) {
  return (value == value);
}
extern "C" __global__ __launch_bounds__(256,2) void gather_path_values(long long n_rows, long long n_features, long long n_nodes, long long n_copies, double* feature_values, long long* path_features, double* inlier_ranges, double* rows_values, int* rows_leaves, int* rows_frequency_weights, unsigned long long* max_keys) {
  PathRows rows = {rows_values, rows_leaves, rows_frequency_weights};
  double* bounds;
  double missing;
  long long key;
  unsigned long long* keys;
  long long index = get_global_thread_index_11();
  long long row = (index / 8ll);
  if ((row >= n_rows)) {
    return;
  }
  long long slot = (index % 8ll);
  long long position = (slot + (long long)((rows.leaves[row] * 8)));
  double value = 1.0;
  if ((slot > 0ll)) {
    value = feature_values[((row * n_features) + path_features[position])];
    bounds = (inlier_ranges + position);
    missing = __longlong_as_double(9221120237041090560ll);
    value = replace_outlier_406(value, bounds[0], bounds[(n_nodes * 8ll)], missing);
  }
  rows.values[index] = value;
  if ((((long long)(rows.frequency_weights[row]) > 0ll) && is_present_407(value))) {
    key = to_sort_key_7(__double_as_longlong(value), 9223372036854775807ll);
    keys = (max_keys + ((((get_block_index_2() % n_copies) * 2ll) * n_nodes) * 8ll));
    atomicMax(&keys[position], (9218868437227405312ull - (unsigned long long)(key)));
    atomicMax(&keys[((n_nodes * 8ll) + position)], (9218868437227405312ull + (unsigned long long)(key)));
  }
}
__device__ double standardize_value_409(double value, double center, double factor) {
  return where_78(is_present_407(value), ((value - center) * factor), 0.0);
}
extern "C" __global__ __launch_bounds__(256,2) void sum_leaf_moments(long long n_rows, long long n_nodes, long long n_copies, double hessian_scale, double gradient_scale, double* rows_values, int* rows_leaves, int* rows_frequency_weights, double* gradient_stats, double* standardization, unsigned long long* sums) {
  PathRows rows = {rows_values, rows_leaves, rows_frequency_weights};
  int other;
  double weighted;
  long long row = (get_global_thread_index_11() / 8ll);
  if ((row >= n_rows)) {
    return;
  }
  int frequency = rows.frequency_weights[row];
  if (((long long)(frequency) == 0ll)) {
    return;
  }
  int slot = (get_thread_index_3() % 8);
  double* values = (rows.values + (row * 8ll));
  double* centers = (standardization + (rows.leaves[row] * 8));
  double* factors = (centers + (n_nodes * 8ll));
  long long node_index = (((get_block_index_2() % n_copies) * n_nodes) + (long long)(rows.leaves[row]));
  unsigned long long* column = (sums + (((node_index * 10ll) * 8ll) + (long long)(slot)));
  double hessian = (gradient_stats[row] * hessian_scale);
  if (is_present_407(values[slot])) {
    atomicAdd(&column[72], (unsigned long long)(quantize_109(hessian, 1.0, frequency)));
  }
  double z = standardize_value_409(values[slot], centers[slot], factors[slot]);
  if ((z == 0.0)) {
    return;
  }
  double gradient = (gradient_stats[(n_rows + row)] * gradient_scale);
  atomicAdd(&column[64], (unsigned long long)(quantize_109(gradient, z, frequency)));
  for (int __it = 0, __stop = (slot + 1), __step = 1; __it < __stop; __it += __step) {
    other = __it;
    weighted = (hessian * standardize_value_409(values[other], centers[other], factors[other]));
    atomicAdd(&column[(other * 8)], (unsigned long long)(quantize_109(weighted, z, frequency)));
  }
}
__device__ double compute_term_411(double value, double lower, double center, double upper, double slope, double min_inlier, double max_inlier) {
  double imputed = replace_outlier_406(value, min_inlier, max_inlier, center);
  double at_least_lower = where_78((imputed > lower), imputed, lower);
  return (slope * (where_78((at_least_lower < upper), at_least_lower, upper) - center));
}
extern "C" __global__ __launch_bounds__(256,2) void add_path_terms(long long n_rows, double* rows_values, int* rows_leaves, int* rows_frequency_weights, double* table, double* raw_predictions) {
  PathRows rows = {rows_values, rows_leaves, rows_frequency_weights};
  int slot;
  long long row = get_global_thread_index_11();
  if ((row >= n_rows)) {
    return;
  }
  double* leaf_table = (table + (((long long)(rows.leaves[row]) * 6ll) * 8ll));
  double total = leaf_table[24];
  for (int __it = 1, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    slot = __it;
    { double &_tmp_1 = total; _tmp_1 = (_tmp_1 + compute_term_411(rows.values[((row * 8ll) + (long long)(slot))], leaf_table[(0 + slot)], leaf_table[(8 + slot)], leaf_table[(16 + slot)], leaf_table[(24 + slot)], leaf_table[(32 + slot)], leaf_table[(40 + slot)])); }
  }
  { double &_tmp_2 = raw_predictions[row]; _tmp_2 = (_tmp_2 + total); }
}
extern "C" __global__ __launch_bounds__(256,2) void add_linear_trees(long long n_rows, long long n_features, long long n_outputs, long long outputs_per_tree, long long n_nodes, long long first_tree, long long stop_tree, long long by_feature, long long* trees_nodes, double* trees_values, long long* trees_offsets, long long* trees_bitsets, long long* terms_starts, long long* terms_features, double* terms_coefficients, unsigned char* X_binned, double* feature_values, double* out) {
  LinearTerms terms = {terms_starts, terms_features, terms_coefficients};
  FlatTrees trees = {trees_nodes, trees_values, trees_offsets, trees_bitsets};
  long long tree;
  long long root;
  long long leaf;
  double total;
  long long index;
  long long feature;
  double* table;
  double value;
  double term;
  long long output = (get_block_index_2() % n_outputs);
  long long row = (((get_block_index_2() / n_outputs) * 256ll) + (long long)(get_thread_index_3()));
  if ((row >= n_rows)) {
    return;
  }
  long long k = (output % outputs_per_tree);
  for (long long __it = (first_tree + (output / outputs_per_tree)), __stop = stop_tree, __step = (n_outputs / outputs_per_tree); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    tree = __it;
    root = trees.offsets[tree];
    leaf = (root + find_leaf_59(trees.nodes, trees.bitsets, root, (X_binned + row), n_rows));
    total = trees.values[((k * n_nodes) + leaf)];
    for (long long __it = terms.starts[leaf], __stop = terms.starts[(leaf + 1ll)], __step = 1; __it < __stop; __it += __step) {
      index = __it;
      feature = terms.features[index];
      table = (terms.coefficients + (((k * terms.starts[n_nodes]) + index) * 6ll));
      value = feature_values[((row * n_features) + feature)];
      term = compute_term_411(value, table[0], table[1], table[2], table[3], table[4], table[5]);
      { double &_tmp_1 = total; _tmp_1 = (_tmp_1 + term); }
      if ((by_feature != 0ll)) {
        { double &_tmp_2 = out[((((output * n_features) + feature) * n_rows) + row)]; _tmp_2 = (_tmp_2 + term); }
      }
    }
    if ((by_feature == 0ll)) {
      { double &_tmp_3 = out[((output * n_rows) + row)]; _tmp_3 = (_tmp_3 + total); }
    }
  }
}
__device__ long long _get_scratch_index_415(int slot, int line, ScratchStrides strides) {
  return (((long long)(slot) * strides.slot) + ((long long)(line) * strides.line));
}
__device__ void write_scratch_416(double* scratch, long long index, double value) {
  scratch[index] = value;
}
__device__ long long _get_scratch_index_418(int slot, long long line, ScratchStrides strides) {
  return (((long long)(slot) * strides.slot) + (line * strides.line));
}
__device__ void fill_points_417(int slot, double value, long long n_points, double* scratch, ScratchStrides strides) {
  long long point;
  for (long long __it = 0, __stop = n_points, __step = 1; __it < __stop; __it += __step) {
    point = __it;
    write_scratch_416(scratch, _get_scratch_index_418(slot, (2ll + point), strides), value);
  }
}
__device__ void initialize_root_slot_414(long long n_points, double* scratch, ScratchStrides strides) {
  write_scratch_416(scratch, _get_scratch_index_415(0, 0, strides), 1.0);
  fill_points_417(0, 1.0, n_points, scratch, strides);
}
__device__ double _compute_left_indicator_419(long long node, long long index, long long* bitsets, long long bin_index) {
  long long word = ((get_bin_threshold_61(node) == 255ll) ? bitsets[get_bitset_index_62(node, index, bin_index)] : 0ll);
  return (double)((select_child_63(node, bin_index, word) == get_left_child_66(node)));
}
__device__ double read_scratch_421(double* scratch, long long index) {
  return scratch[index];
}
__device__ long long _get_scratch_index_422(long long slot, int line, ScratchStrides strides) {
  return ((slot * strides.slot) + ((long long)(line) * strides.line));
}
__device__ double compute_left_shift_423(double path_matches, double is_left, double left_fraction) {
  return (path_matches * (is_left - left_fraction));
}
__device__ long long get_left_slot_424(long long slot) {
  return ((slot | 1ll) + 1ll);
}
__device__ void record_split_decision_420(long long slot, int previous_slot, double left_fraction, double is_left, double* scratch, ScratchStrides strides) {
  double path_matches = read_scratch_421(scratch, _get_scratch_index_415(previous_slot, 0, strides));
  write_scratch_416(scratch, _get_scratch_index_422(slot, 1, strides), compute_left_shift_423(path_matches, is_left, left_fraction));
  write_scratch_416(scratch, _get_scratch_index_422(get_left_slot_424(slot), 0, strides), (path_matches * is_left));
  write_scratch_416(scratch, _get_scratch_index_422((get_left_slot_424(slot) + 1ll), 0, strides), (path_matches * (1.0 - is_left)));
}
__device__ long long _get_scratch_index_426(long long slot, long long line, ScratchStrides strides) {
  return ((slot * strides.slot) + (line * strides.line));
}
__device__ double _invert_path_probability_428(double t, double path_probability) {
  return (static_cast<double>(1.0) / static_cast<double>(((path_probability * (1.0 - t)) + t)));
}
__device__ double compute_left_probability_427(double t, double left_fraction, double path_probability, double left_shift) {
  return (left_fraction + ((t * _invert_path_probability_428(t, path_probability)) * left_shift));
}
__device__ void propagate_down_425(long long slot, double left_fraction, double path_probability, double* quadrature_rule, long long n_points, double* scratch, ScratchStrides strides) {
  long long point;
  long long left_index;
  double reach;
  double reach_left;
  double left_shift = read_scratch_421(scratch, _get_scratch_index_422(slot, 1, strides));
  for (long long __it = 0, __stop = n_points, __step = 1; __it < __stop; __it += __step) {
    point = __it;
    left_index = _get_scratch_index_426(get_left_slot_424(slot), (2ll + point), strides);
    reach = read_scratch_421(scratch, _get_scratch_index_426(slot, (2ll + point), strides));
    reach_left = (reach * compute_left_probability_427(quadrature_rule[(2ll * point)], left_fraction, path_probability, left_shift));
    write_scratch_416(scratch, left_index, reach_left);
    write_scratch_416(scratch, (left_index + strides.slot), (reach - reach_left));
  }
}
__device__ void fill_points_429(long long slot, double value, long long n_points, double* scratch, ScratchStrides strides) {
  long long point;
  for (long long __it = 0, __stop = n_points, __step = 1; __it < __stop; __it += __step) {
    point = __it;
    write_scratch_416(scratch, _get_scratch_index_426(slot, (2ll + point), strides), value);
  }
}
__device__ double compute_weighted_slope_431(double t, double weight, double path_probability) {
  return (((weight * path_probability) * _invert_path_probability_428(t, path_probability)) * _invert_path_probability_428(t, path_probability));
}
__device__ double propagate_up_430(long long slot, double left_fraction, double path_probability, double* quadrature_rule, long long n_points, double* scratch, ScratchStrides strides) {
  long long point;
  long long node_index;
  long long left_index;
  double right_value;
  double difference;
  double slope;
  double left_shift = read_scratch_421(scratch, _get_scratch_index_422(slot, 1, strides));
  double contribution = (left_shift * 0.0);
  for (long long __it = 0, __stop = n_points, __step = 1; __it < __stop; __it += __step) {
    point = __it;
    node_index = _get_scratch_index_426(slot, (2ll + point), strides);
    left_index = _get_scratch_index_426(get_left_slot_424(slot), (2ll + point), strides);
    right_value = read_scratch_421(scratch, (left_index + strides.slot));
    difference = (read_scratch_421(scratch, left_index) - right_value);
    slope = compute_weighted_slope_431(quadrature_rule[(2ll * point)], quadrature_rule[((2ll * point) + 1ll)], path_probability);
    contribution = (contribution + ((slope * read_scratch_421(scratch, node_index)) * difference));
    write_scratch_416(scratch, node_index, (right_value + (difference * compute_left_probability_427(quadrature_rule[(2ll * point)], left_fraction, path_probability, left_shift))));
  }
  return (contribution * left_shift);
}
extern "C" __global__ __launch_bounds__(256,2) void add_shap(ShapShape shape, ScratchStrides strides, long long* trees_nodes, double* trees_values, long long* trees_offsets, long long* trees_bitsets, int* traversal_visit_order, int* traversal_slots, int* traversal_previous_slots, int* traversal_column_indices, double* traversal_left_fractions, double* traversal_path_probabilities, long long* traversal_n_points, long long* traversal_quadrature_offsets, double* traversal_quadrature_rules, double* traversal_scales, unsigned char* X_binned, double* scratch, unsigned long long* totals) {
  ShapTraversal traversal = {traversal_visit_order, traversal_slots, traversal_previous_slots, traversal_column_indices, traversal_left_fractions, traversal_path_probabilities, traversal_n_points, traversal_quadrature_offsets, traversal_quadrature_rules, traversal_scales};
  FlatTrees trees = {trees_nodes, trees_values, trees_offsets, trees_bitsets};
  long long task;
  long long row;
  long long tree_output;
  long long tree;
  long long output;
  double* leaf_values;
  unsigned long long* row_totals;
  long long root;
  double* quadrature;
  long long n_points;
  long long step;
  long long index;
  long long node;
  long long slot;
  long long bin_index;
  double is_left;
  int side;
  long long child;
  double contribution;
  long long quantized;
  if ((get_global_thread_index_11() >= strides.line)) {
    return;
  }
  double* thread_scratch = (scratch + get_global_thread_index_11());
  for (long long __it = get_global_thread_index_11(), __stop = shape.n_tasks, __step = strides.line; __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    task = __it;
    row = (task % shape.n_rows);
    tree_output = ((shape.first_tree * shape.outputs_per_tree) + (task / shape.n_rows));
    tree = (tree_output / shape.outputs_per_tree);
    output = (tree_output % shape.n_outputs);
    leaf_values = (trees.values + ((tree_output % shape.outputs_per_tree) * shape.n_nodes));
    row_totals = (totals + (((output * shape.n_columns) * shape.n_rows) + row));
    root = trees.offsets[tree];
    quadrature = (traversal.quadrature_rules + traversal.quadrature_offsets[tree]);
    n_points = traversal.n_points[tree];
    initialize_root_slot_414(n_points, thread_scratch, strides);
    for (long long __it = root, __stop = (trees.offsets[(tree + 1ll)] - 1ll), __step = 1; __it < __stop; __it += __step) {
      step = __it;
      index = (root + (long long)((max(traversal.visit_order[step], (~traversal.visit_order[step])))));
      node = trees.nodes[index];
      slot = (long long)(traversal.slots[index]);
      if (((long long)(traversal.visit_order[step]) >= 0ll)) {
        bin_index = (long long)(X_binned[((get_feature_60(node) * shape.n_rows) + row)]);
        is_left = _compute_left_indicator_419(node, index, trees.bitsets, bin_index);
        record_split_decision_420(slot, traversal.previous_slots[index], traversal.left_fractions[index], is_left, thread_scratch, strides);
        propagate_down_425(slot, traversal.left_fractions[index], traversal.path_probabilities[index], quadrature, n_points, thread_scratch, strides);
      }
      else {
        for (int __it = 0, __stop = 2, __step = 1; __it < __stop; __it += __step) {
          side = __it;
          child = ((root + get_left_child_66(node)) + (long long)(side));
          if ((trees.nodes[child] == 0ll)) {
            fill_points_429((get_left_slot_424(slot) + (long long)(side)), leaf_values[child], n_points, thread_scratch, strides);
          }
        }
        contribution = propagate_up_430(slot, traversal.left_fractions[index], traversal.path_probabilities[index], quadrature, n_points, thread_scratch, strides);
        quantized = (long long)(rint((contribution * traversal.scales[output])));
        atomicAdd(&row_totals[((long long)(traversal.column_indices[index]) * shape.n_rows)], (unsigned long long)(quantized));
      }
    }
  }
}
__device__ int _get_digit_433(long long key, long long shift) {
  return (int)(((key >> shift) & 255ll));
}
extern "C" __global__ __launch_bounds__(256,2) void count_digits(long long shift, long long* chunks_starts, long long* chunks_stops, long long* chunks_first_chunks, long long* chunks_stop_chunks, int* chunks_counts, int* chunks_group_counts, long long* keys) {
  SortChunks chunks = {chunks_starts, chunks_stops, chunks_first_chunks, chunks_stop_chunks, chunks_counts, chunks_group_counts};
   __shared__ int count_digits_shared1[256];
  long long index;
  int* counts = count_digits_shared1;
  long long chunk = get_block_index_2();
  int thread = get_thread_index_3();
  counts[thread] = 0;
  __syncthreads();
  for (long long __it = (chunks.starts[chunk] + (long long)(thread)), __stop = chunks.stops[chunk], __step = 256; __it < __stop; __it += __step) {
    index = __it;
    atomicAdd(&counts[_get_digit_433(keys[index], shift)], 1);
  }
  __syncthreads();
  chunks.counts[((chunk * 256ll) + (long long)(thread))] = counts[thread];
  long long group = (chunk / 32ll);
  atomicAdd(&chunks.group_counts[((group * 256ll) + (long long)(thread))], counts[thread]);
}
__device__ long long _sum_column_436(int* counts, long long start, long long stop) {
  long long index;
  long long total = 0ll;
  for (long long __it = start, __stop = stop, __step = 1; __it < __stop; __it += __step) {
    index = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + (long long)(counts[((index * 256ll) + (long long)(get_thread_index_3()))])); }
  }
  return total;
}
__device__ long long _sum_counts_435(SortChunks chunks, long long first_chunk, long long stop_chunk) {
  long long first_group = (((first_chunk + 32ll) - 1ll) / 32ll);
  long long stop_group = (stop_chunk / 32ll);
  if ((first_group >= stop_group)) {
    return _sum_column_436(chunks.counts, first_chunk, stop_chunk);
  }
  return ((_sum_column_436(chunks.counts, first_chunk, (first_group * 32ll)) + _sum_column_436(chunks.group_counts, first_group, stop_group)) + _sum_column_436(chunks.counts, (stop_group * 32ll), stop_chunk));
}
__device__ void store_warp_result_438(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long sum_warp_results_439(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long scan_block_sum_437(long long value, long long* warp_results) {
  value = scan_warp_sum_27(value, 0);
  store_warp_result_438(value, warp_results);
  return (value + sum_warp_results_439(warp_results, get_warp_index_29()));
}
__device__ long long _sum_column_441(int* counts, int start, int stop) {
  int index;
  long long total = 0ll;
  for (int __it = start, __stop = stop, __step = 1; __it < __stop; __it += __step) {
    index = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + (long long)(counts[((index * 256) + get_thread_index_3())])); }
  }
  return total;
}
__device__ long long _count_warp_digits_440(long long shift, int size, long long* keys, int* warp_counts) {
  int warp;
  int index;
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    warp_counts[((warp * 256) + get_thread_index_3())] = 0;
  }
  __syncthreads();
  int warp_start = (get_warp_index_29() * 256);
  int warp_stop = (min((warp_start + 256), size));
  for (int __it = (warp_start + get_lane_index_9()), __stop = warp_stop, __step = 32; __it < __stop; __it += __step) {
    index = __it;
    atomicAdd(&warp_counts[((get_warp_index_29() * 256) + _get_digit_433(keys[index], shift))], 1);
  }
  __syncthreads();
  return _sum_column_441(warp_counts, 0, 8);
}
__device__ int _reserve_rank_442(int digit, bool is_valid, int* warp_offsets) {
  int bit;
  bool is_set;
  unsigned int lanes;
  unsigned int peers = __ballot_sync(4294967295u, is_valid);
  #pragma unroll
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    bit = __it;
    is_set = ((long long)(((digit >> bit) & 1)) != 0ll);
    lanes = __ballot_sync(4294967295u, is_set);
    { unsigned int &_tmp_1 = peers; _tmp_1 = (_tmp_1 & (is_set ? lanes : (~lanes))); }
  }
  int n_lower_peers = __popc((peers & (~(4294967295u << (unsigned int)(get_lane_index_9())))));
  int first_rank = 0;
  if ((is_valid && ((long long)(n_lower_peers) == 0ll))) {
    first_rank = atomicAdd(&warp_offsets[((get_warp_index_29() * 256) + digit)], __popc(peers));
  }
  int first_peer = (__popc(((~peers) & (peers - 1u))) & 31);
  return (__shfl_sync(4294967295u, first_rank, first_peer) + n_lower_peers);
}
extern "C" __global__ __launch_bounds__(256,2) void scatter_by_digit(long long shift, long long* chunks_starts, long long* chunks_stops, long long* chunks_first_chunks, long long* chunks_stop_chunks, int* chunks_counts, int* chunks_group_counts, int* next_group_counts, long long* keys, int* values, long long* sorted_keys, int* sorted_values) {
  SortChunks chunks = {chunks_starts, chunks_stops, chunks_first_chunks, chunks_stop_chunks, chunks_counts, chunks_group_counts};
   __shared__ long long scatter_by_digit_shared1[2048];
   __shared__ int scatter_by_digit_shared2[2048];
   __shared__ int scatter_by_digit_shared3[2048];
   __shared__ long long scatter_by_digit_shared4[264];
  long long start;
  int size;
  long long n_in_tile;
  long long offset;
  int warp;
  int count;
  int warp_start;
  int first;
  int index;
  long long key;
  int rank;
  long long sorted_index;
  long long* tile_keys = scatter_by_digit_shared1;
  int* tile_values = scatter_by_digit_shared2;
  int* warp_offsets = scatter_by_digit_shared3;
  long long* displacements = scatter_by_digit_shared4;
  long long* warp_results = (displacements + 256);
  long long chunk = get_block_index_2();
  int thread = get_thread_index_3();
  if (((chunk % 32ll) == 0ll)) {
    next_group_counts[(((chunk / 32ll) * 256ll) + (long long)(thread))] = 0;
  }
  long long n_before = _sum_counts_435(chunks, chunks.first_chunks[chunk], chunk);
  long long n_in_segment = (n_before + _sum_counts_435(chunks, chunk, chunks.stop_chunks[chunk]));
  long long destination = (chunks.starts[chunks.first_chunks[chunk]] + n_before);
  { long long &_tmp_5 = destination; _tmp_5 = (_tmp_5 + (scan_block_sum_437(n_in_segment, warp_results) - n_in_segment)); }
  for (long long __it = chunks.starts[chunk], __stop = chunks.stops[chunk], __step = 2048; __it < __stop; __it += __step) {
    start = __it;
    size = (int)((min((chunks.stops[chunk] - start), 2048ll)));
    n_in_tile = _count_warp_digits_440(shift, size, (keys + start), warp_offsets);
    offset = (scan_block_sum_437(n_in_tile, warp_results) - n_in_tile);
    displacements[thread] = (destination - offset);
    { long long &_tmp_6 = destination; _tmp_6 = (_tmp_6 + n_in_tile); }
    for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
      warp = __it;
      count = warp_offsets[((warp * 256) + thread)];
      warp_offsets[((warp * 256) + thread)] = (int)(offset);
      { long long &_tmp_7 = offset; _tmp_7 = (_tmp_7 + (long long)(count)); }
    }
    __syncthreads();
    warp_start = (get_warp_index_29() * 256);
    for (int __it = warp_start, __stop = (min((warp_start + 256), size)), __step = 32; __it < __stop; __it += __step) {
      first = __it;
      index = (first + get_lane_index_9());
      key = keys[(start + (long long)((min(index, (size - 1)))))];
      rank = _reserve_rank_442(_get_digit_433(key, shift), ((long long)(index) < (long long)(size)), warp_offsets);
      if (((long long)(index) < (long long)(size))) {
        tile_keys[rank] = key;
        if ((!!(values))) {
          tile_values[rank] = values[(start + (long long)(index))];
        }
      }
    }
    __syncthreads();
    for (int __it = thread, __stop = size, __step = 256; __it < __stop; __it += __step) {
      index = __it;
      sorted_index = (displacements[_get_digit_433(tile_keys[index], shift)] + (long long)(index));
      sorted_keys[sorted_index] = tile_keys[index];
      if ((!!(values))) {
        sorted_values[sorted_index] = tile_values[index];
      }
    }
  }
}
__device__ long long _get_first_row_444(MetricRows rows) {
  return (((get_block_index_2() / rows.n_terms) * 256ll) + (long long)(get_thread_index_3()));
}
__device__ long long _get_row_stride_445(MetricRows rows) {
  return (get_global_thread_count_55() / rows.n_terms);
}
__device__ double _load_target_447(MetricRows rows, long long output, long long row) {
  if ((rows.is_multiclass != 0ll)) {
    return (double)((rows.y[row] == (double)(output)));
  }
  return rows.y[((output * rows.n_rows) + row)];
}
__device__ bool is_label_correct_448(double y, double probability) {
  return ((probability > 0.5) == (y == 1.0));
}
__device__ bool _is_row_correct_446(MetricRows rows, long long row) {
  long long output;
  double probability;
  long long best_class = 0ll;
  double best_probability = -1.0;
  long long n_correct = 0ll;
  for (long long __it = 0, __stop = rows.n_outputs, __step = 1; __it < __stop; __it += __step) {
    output = __it;
    probability = rows.predictions[((output * rows.n_rows) + row)];
    if ((rows.is_multiclass == 0ll)) {
      { long long &_tmp_1 = n_correct; _tmp_1 = (_tmp_1 + (long long)(is_label_correct_448(_load_target_447(rows, output, row), probability))); }
    }
    else {
      if ((probability > best_probability)) {
        best_class = output;
        best_probability = probability;
      }
    }
  }
  if ((rows.is_multiclass == 0ll)) {
    return (n_correct == rows.n_outputs);
  }
  return (best_class == (long long)(rows.y[row]));
}
__device__ long long _get_term_index_450(MetricRows rows) {
  return (long long)(((int)(get_block_index_2()) % (int)(rows.n_terms)));
}
__device__ long long _store_term_449(MetricRows rows, long long row, double term, long long max_bits) {
  double weighted_term = (!(rows.real_weights) ? term : (term * rows.real_weights[row]));
  rows.terms[((_get_term_index_450(rows) * rows.n_rows) + row)] = weighted_term;
  return (max(max_bits, __double_as_longlong(fabs(weighted_term))));
}
__device__ void store_warp_result_453(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_452(long long value, long long* warp_results) {
  int warp;
  store_warp_result_453(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_451(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_452(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void compute_accuracy_terms(long long rows_n_rows, long long rows_n_outputs, double* rows_y, long long rows_is_multiclass, double* rows_predictions, double* rows_real_weights, long long rows_n_terms, double* rows_terms, unsigned long long* rows_sums) {
  MetricRows rows = {rows_n_rows, rows_n_outputs, rows_y, rows_is_multiclass, rows_predictions, rows_real_weights, rows_n_terms, rows_terms, rows_sums};
   __shared__ long long compute_accuracy_terms_shared1[8];
  long long row;
  long long* warp_results = compute_accuracy_terms_shared1;
  long long max_bits = 0ll;
  for (long long __it = _get_first_row_444(rows), __stop = rows.n_rows, __step = _get_row_stride_445(rows); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    max_bits = _store_term_449(rows, row, (double)(_is_row_correct_446(rows, row)), max_bits);
  }
  accumulate_max_451(rows.sums, 0, max_bits, warp_results);
}
__device__ bool _is_label_predicted_455(MetricRows rows, long long label, long long row) {
  long long output;
  double other;
  if ((rows.n_outputs == 1ll)) {
    return ((rows.predictions[row] > 0.5) == (label == 1ll));
  }
  double probability = rows.predictions[((label * rows.n_rows) + row)];
  if ((rows.is_multiclass == 0ll)) {
    return (probability > 0.5);
  }
  for (long long __it = 0, __stop = rows.n_outputs, __step = 1; __it < __stop; __it += __step) {
    output = __it;
    other = rows.predictions[((output * rows.n_rows) + row)];
    if (((other > probability) || ((other == probability) && (output < label)))) {
      return false;
    }
  }
  return true;
}
__device__ void store_warp_result_458(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_457(long long value, long long* warp_results) {
  int warp;
  store_warp_result_458(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_456(unsigned long long* totals, long long index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_457(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void compute_confusion_terms(long long rows_n_rows, long long rows_n_outputs, double* rows_y, long long rows_is_multiclass, double* rows_predictions, double* rows_real_weights, long long rows_n_terms, double* rows_terms, unsigned long long* rows_sums) {
  MetricRows rows = {rows_n_rows, rows_n_outputs, rows_y, rows_is_multiclass, rows_predictions, rows_real_weights, rows_n_terms, rows_terms, rows_sums};
   __shared__ long long compute_confusion_terms_shared1[8];
  long long row;
  double term;
  long long* warp_results = compute_confusion_terms_shared1;
  long long label = (_get_term_index_450(rows) >> 1ll);
  long long max_bits = 0ll;
  for (long long __it = _get_first_row_444(rows), __stop = rows.n_rows, __step = _get_row_stride_445(rows); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    term = (double)(_is_label_predicted_455(rows, label, row));
    if (((_get_term_index_450(rows) & 1ll) != 0ll)) {
      if ((rows.n_outputs == 1ll)) {
        { double &_tmp_2 = term; _tmp_2 = (_tmp_2 * (double)((rows.y[row] == (double)(label)))); }
      }
      else {
        { double &_tmp_3 = term; _tmp_3 = (_tmp_3 * _load_target_447(rows, label, row)); }
      }
    }
    max_bits = _store_term_449(rows, row, term, max_bits);
  }
  accumulate_max_456(rows.sums, (2ll * _get_term_index_450(rows)), max_bits, warp_results);
}
extern "C" __global__ __launch_bounds__(256,2) void gather_raw_predictions(long long n_outputs, long long n_rows, long long n_source_rows, int* source_rows, double* source, double* out) {
  long long index = get_global_thread_index_11();
  if ((index < (n_outputs * n_rows))) {
    out[index] = source[(((index / n_rows) * n_source_rows) + (long long)(source_rows[(index % n_rows)]))];
  }
}
__device__ long long _load_key_461(MetricRows rows, long long output, long long row) {
  long long bits = __double_as_longlong(rows.predictions[((output * rows.n_rows) + row)]);
  return ((bits < 0ll) ? (-(bits & 9223372036854775807ll)) : bits);
}
__device__ long long _flip_sign_bit_462(long long key) {
  return (~(key ^ 9223372036854775807ll));
}
extern "C" __global__ __launch_bounds__(256,2) void gather_sort_keys(long long rows_n_rows, long long rows_n_outputs, double* rows_y, long long rows_is_multiclass, double* rows_predictions, double* rows_real_weights, long long rows_n_terms, double* rows_terms, unsigned long long* rows_sums, long long* bounds, int* segment_rows, int* segment_weights, long long* keys, int* values) {
  MetricRows rows = {rows_n_rows, rows_n_outputs, rows_y, rows_is_multiclass, rows_predictions, rows_real_weights, rows_n_terms, rows_terms, rows_sums};
  long long index;
  long long output = _get_term_index_450(rows);
  long long first_index = (bounds[output] + _get_first_row_444(rows));
  for (long long __it = first_index, __stop = bounds[(output + 1ll)], __step = _get_row_stride_445(rows); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    index = __it;
    keys[index] = _flip_sign_bit_462(_load_key_461(rows, output, (long long)(segment_rows[index])));
    if ((!!(segment_weights))) {
      values[index] = segment_weights[index];
    }
  }
}
__device__ void store_warp_result_465(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long sum_warp_results_466(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_464(long long value, long long* warp_results) {
  store_warp_result_465(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_466(warp_results, 8);
}
extern "C" __global__ __launch_bounds__(256,2) void sum_weight_chunks(long long size, long long chunk_size, int* weights, long long* chunk_sums) {
   __shared__ long long sum_weight_chunks_shared1[8];
  long long index;
  long long* warp_results = sum_weight_chunks_shared1;
  long long start = (get_block_index_2() * chunk_size);
  long long total = 0ll;
  for (long long __it = (start + (long long)(get_thread_index_3())), __stop = (min((start + chunk_size), size)), __step = 256; __it < __stop; __it += __step) {
    index = __it;
    { long long &_tmp_2 = total; _tmp_2 = (_tmp_2 + (long long)(weights[index])); }
  }
  total = reduce_block_sum_464(total, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    chunk_sums[get_block_index_2()] = total;
  }
}
__device__ void store_warp_result_469(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long sum_warp_results_470(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_468(long long value, long long* warp_results) {
  store_warp_result_469(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_470(warp_results, 8);
}
__device__ long long scan_block_sum_471(long long value, long long* warp_results) {
  value = scan_warp_sum_27(value, 0);
  store_warp_result_469(value, warp_results);
  return (value + sum_warp_results_470(warp_results, get_warp_index_29()));
}
extern "C" __global__ __launch_bounds__(256,2) void scan_weight_chunks(long long size, long long chunk_size, int* weights, long long* chunk_sums, long long* prefix_sums) {
   __shared__ long long scan_weight_chunks_shared1[8];
  long long chunk;
  long long first_index;
  long long index;
  long long prefix_sum;
  long long* warp_results = scan_weight_chunks_shared1;
  long long start = (get_block_index_2() * chunk_size);
  long long total = 0ll;
  for (long long __it = (long long)(get_thread_index_3()), __stop = get_block_index_2(), __step = 256; __it < __stop; __it += __step) {
    chunk = __it;
    { long long &_tmp_2 = total; _tmp_2 = (_tmp_2 + chunk_sums[chunk]); }
  }
  total = reduce_block_sum_468(total, warp_results);
  long long stop = (min((start + chunk_size), size));
  for (long long __it = start, __stop = stop, __step = 256; __it < __stop; __it += __step) {
    first_index = __it;
    index = (first_index + (long long)(get_thread_index_3()));
    prefix_sum = scan_block_sum_471((long long)(((index < stop) ? weights[index] : 0)), warp_results);
    if ((index < stop)) {
      prefix_sums[(index + 1ll)] = (total + prefix_sum);
    }
    { long long &_tmp_3 = total; _tmp_3 = (_tmp_3 + sum_warp_results_470(warp_results, 8)); }
  }
}
__device__ long long _sum_weights_473(long long* prefix_sums, long long start, long long stop) {
  return (!(prefix_sums) ? (stop - start) : (prefix_sums[stop] - prefix_sums[start]));
}
__device__ long long _find_lower_bound_474(long long* sorted_keys, long long start, long long stop, long long key) {
  long long middle;
  while ((start < stop)) {
    middle = ((start + stop) >> 1ll);
    if ((_flip_sign_bit_462(sorted_keys[middle]) < key)) {
      start = (middle + 1ll);
    }
    else {
      stop = middle;
    }
  }
  return start;
}
__device__ double compute_auc_term_475(double y, long long doubled_weight_above, double positive_weight) {
  return (((double)(doubled_weight_above) * (static_cast<double>(0.5) / static_cast<double>(positive_weight))) * (1.0 - y));
}
__device__ void store_warp_result_478(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_477(long long value, long long* warp_results) {
  int warp;
  store_warp_result_478(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_476(unsigned long long* totals, long long index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_477(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void compute_auc_terms(long long rows_n_rows, long long rows_n_outputs, double* rows_y, long long rows_is_multiclass, double* rows_predictions, double* rows_real_weights, long long rows_n_terms, double* rows_terms, unsigned long long* rows_sums, long long* bounds, long long* sorted_keys, long long* prefix_sums) {
  MetricRows rows = {rows_n_rows, rows_n_outputs, rows_y, rows_is_multiclass, rows_predictions, rows_real_weights, rows_n_terms, rows_terms, rows_sums};
   __shared__ long long compute_auc_terms_shared1[8];
  long long row;
  double target;
  long long doubled_weight;
  long long key;
  long long first_equal;
  long long first_above;
  double term;
  long long* warp_results = compute_auc_terms_shared1;
  long long output = _get_term_index_450(rows);
  long long max_bits = 0ll;
  long long start = bounds[output];
  long long stop = bounds[(output + 1ll)];
  double positive_weight = (double)((max(_sum_weights_473(prefix_sums, start, stop), 1ll)));
  for (long long __it = _get_first_row_444(rows), __stop = rows.n_rows, __step = _get_row_stride_445(rows); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    target = _load_target_447(rows, output, row);
    doubled_weight = 0ll;
    if ((target == 0.0)) {
      key = _load_key_461(rows, output, row);
      first_equal = _find_lower_bound_474(sorted_keys, start, stop, key);
      first_above = first_equal;
      if (((first_equal < stop) && (_flip_sign_bit_462(sorted_keys[first_equal]) == key))) {
        first_above = _find_lower_bound_474(sorted_keys, first_equal, stop, (key + 1ll));
      }
      doubled_weight = _sum_weights_473(prefix_sums, first_equal, stop);
      { long long &_tmp_2 = doubled_weight; _tmp_2 = (_tmp_2 + _sum_weights_473(prefix_sums, first_above, stop)); }
    }
    term = compute_auc_term_475(target, doubled_weight, positive_weight);
    max_bits = _store_term_449(rows, row, term, max_bits);
  }
  accumulate_max_476(rows.sums, (2ll * output), max_bits, warp_results);
}
__device__ long long _sum_weights_from_480(long long* bounds, long long* sorted_keys, long long* prefix_sums, long long output, long long key) {
  long long stop = bounds[(output + 1ll)];
  return _sum_weights_473(prefix_sums, _find_lower_bound_474(sorted_keys, bounds[output], stop, key), stop);
}
__device__ double compute_precision_term_481(double y, long long positive_weight, long long total_weight) {
  return (static_cast<double>((y * (double)(positive_weight))) / static_cast<double>(where_78((total_weight > 0ll), (double)(total_weight), 1.0)));
}
__device__ void store_warp_result_484(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_483(long long value, long long* warp_results) {
  int warp;
  store_warp_result_484(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_482(unsigned long long* totals, long long index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_483(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void compute_precision_terms(long long rows_n_rows, long long rows_n_outputs, double* rows_y, long long rows_is_multiclass, double* rows_predictions, double* rows_real_weights, long long rows_n_terms, double* rows_terms, unsigned long long* rows_sums, long long* positive_bounds, long long* positive_keys, long long* positive_prefix_sums, long long* bounds, long long* sorted_keys, long long* prefix_sums) {
  MetricRows rows = {rows_n_rows, rows_n_outputs, rows_y, rows_is_multiclass, rows_predictions, rows_real_weights, rows_n_terms, rows_terms, rows_sums};
   __shared__ long long compute_precision_terms_shared1[8];
  long long row;
  double target;
  double term;
  long long key;
  long long* warp_results = compute_precision_terms_shared1;
  long long output = _get_term_index_450(rows);
  long long max_bits = 0ll;
  for (long long __it = _get_first_row_444(rows), __stop = rows.n_rows, __step = _get_row_stride_445(rows); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    target = _load_target_447(rows, output, row);
    term = 0.0;
    if ((target != 0.0)) {
      key = _load_key_461(rows, output, row);
      term = compute_precision_term_481(target, _sum_weights_from_480(positive_bounds, positive_keys, positive_prefix_sums, output, key), _sum_weights_from_480(bounds, sorted_keys, prefix_sums, output, key));
    }
    max_bits = _store_term_449(rows, row, term, max_bits);
  }
  accumulate_max_482(rows.sums, (2ll * output), max_bits, warp_results);
}
__device__ void store_warp_result_488(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long sum_warp_results_489(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_487(long long value, long long* warp_results) {
  store_warp_result_488(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_489(warp_results, 8);
}
__device__ void accumulate_sum_486(unsigned long long* totals, long long index, long long value, long long* warp_results) {
  long long block_sum = reduce_block_sum_487(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicAdd(&totals[index], (unsigned long long)(block_sum));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void sum_metric_terms(long long rows_n_rows, long long rows_n_outputs, double* rows_y, long long rows_is_multiclass, double* rows_predictions, double* rows_real_weights, long long rows_n_terms, double* rows_terms, unsigned long long* rows_sums, int* frequency_weights, long long headroom_bits) {
  MetricRows rows = {rows_n_rows, rows_n_outputs, rows_y, rows_is_multiclass, rows_predictions, rows_real_weights, rows_n_terms, rows_terms, rows_sums};
   __shared__ long long sum_metric_terms_shared1[8];
  long long row;
  double term;
  long long* warp_results = sum_metric_terms_shared1;
  long long term_index = _get_term_index_450(rows);
  long long total = 0ll;
  double max_magnitude = __longlong_as_double((long long)(rows.sums[(2ll * term_index)]));
  double scale = power_of_two_79(select_sum_shift_354(max_magnitude, headroom_bits));
  for (long long __it = _get_first_row_444(rows), __stop = rows.n_rows, __step = _get_row_stride_445(rows); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    term = rows.terms[((term_index * rows.n_rows) + row)];
    { long long &_tmp_2 = total; _tmp_2 = (_tmp_2 + quantize_109(term, scale, load_weight_84(frequency_weights, row))); }
  }
  accumulate_sum_486(rows.sums, ((2ll * term_index) + 1ll), total, warp_results);
}
__device__ long long _invert_negative_491(long long bits) {
  return (bits ^ ((bits >> 63ll) & 9223372036854775807ll));
}
__device__ void store_warp_result_493(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_492(long long value, long long* warp_results) {
  int warp;
  store_warp_result_493(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
extern "C" __global__ __launch_bounds__(256,2) void update_scores(long long n_rows, double* scores, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* leaf_values, unsigned long long* score_range) {
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
   __shared__ long long update_scores_shared1[8];
  long long row;
  double score;
  long long key;
  long long* warp_results = update_scores_shared1;
  long long max_key = (-9223372036854775807ll - 1);
  long long max_negated_key = (-9223372036854775807ll - 1);
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    score = scores[row];
    if ((!!(leaf_values))) {
      { double &_tmp_2 = score; _tmp_2 = (_tmp_2 + leaf_values[load_node_index_101(leaves, row)]); }
      scores[row] = score;
    }
    key = _invert_negative_491(__double_as_longlong(score));
    max_key = (max(max_key, key));
    max_negated_key = (max(max_negated_key, (~key)));
  }
  max_key = reduce_block_max_492(max_key, warp_results);
  max_negated_key = reduce_block_max_492(max_negated_key, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&score_range[0], (unsigned long long)((max_key ^ (-9223372036854775807ll - 1))));
    atomicMax(&score_range[1], (unsigned long long)((max_negated_key ^ (-9223372036854775807ll - 1))));
  }
}
__device__ double _decode_maximum_495(long long word) {
  return __longlong_as_double(_invert_negative_491((word ^ (-9223372036854775807ll - 1))));
}
__device__ ScoreQuantizer create_score_quantizer_496(double min_score, double max_score, long long score_bits) {
  return (ScoreQuantizer{max_score, (static_cast<double>((double)(((1ll << score_bits) - 1ll))) / static_cast<double>(max((double)((max_score - min_score)), (double)(1e-200))))});
}
__device__ long long quantize_score_497(double score, double max_score, double scale) {
  return (long long)(((max_score - score) * scale));
}
extern "C" __global__ __launch_bounds__(256,2) void compute_score_keys(long long n_rows, long long score_bits, long long* score_range, int* rows, double* scores, long long* keys, int* indices) {
  long long index;
  double min_score = (-_decode_maximum_495(score_range[1]));
  double max_score = _decode_maximum_495(score_range[0]);
  ScoreQuantizer quantizer = create_score_quantizer_496(min_score, max_score, score_bits);
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    index = __it;
    keys[index] = quantize_score_497(scores[rows[index]], quantizer.max_score, quantizer.scale);
    indices[index] = (int)(index);
  }
}
extern "C" __global__ __launch_bounds__(256,2) void rank_small_queries(long long n_rows, long long max_query_size, int* queries, long long* bounds, long long* keys, int* order) {
  long long key;
  int offset;
  int rank;
  int other;
  long long index = get_global_thread_index_11();
  if ((index >= n_rows)) {
    return;
  }
  long long start = bounds[queries[index]];
  int size = (int)((bounds[(queries[index] + 1)] - start));
  if (((long long)(size) <= max_query_size)) {
    key = keys[index];
    offset = (int)((index - start));
    rank = 0;
    for (int __it = 0, __stop = size, __step = 1; __it < __stop; __it += __step) {
      other = __it;
      { int &_tmp_1 = rank; _tmp_1 = (_tmp_1 + (int)((keys[(start + (long long)(other))] < (key + (long long)(((long long)(other) < (long long)(offset))))))); }
    }
    order[(start + (long long)(rank))] = (int)(index);
  }
}
__device__ long long compute_dcg_loss_500(double ideal_gain, double gain, double rank_weight) {
  return (long long)(((ideal_gain - gain) * rank_weight));
}
__device__ void store_warp_result_503(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long sum_warp_results_504(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_502(long long value, long long* warp_results) {
  store_warp_result_503(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_504(warp_results, 8);
}
__device__ void accumulate_sum_501(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_sum = reduce_block_sum_502(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicAdd(&totals[index], (unsigned long long)(block_sum));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void evaluate_ranking(long long n_rows, int* queries, long long* groups_bounds, int* groups_rows, double* groups_gains, double* groups_discounts, double* groups_ideal_dcgs, long long* ideal_bounds, double* ideal_gains, double* ideal_dcgs, double* ideal_quantized_weights, double ideal_weight_scale, int* order, double* scores, long long* score_range, unsigned long long* loss_sum, double* pairs_gains, double* pairs_scores, double* pairs_exp_scores, unsigned long long* pairs_hessians, unsigned long long* pairs_gradients) {
  PairState pairs = {pairs_gains, pairs_scores, pairs_exp_scores, pairs_hessians, pairs_gradients};
  IdealRanking ideal = {ideal_bounds, ideal_gains, ideal_dcgs, ideal_quantized_weights, ideal_weight_scale};
  QueryGroups groups = {groups_bounds, groups_rows, groups_gains, groups_discounts, groups_ideal_dcgs};
   __shared__ long long evaluate_ranking_shared1[8];
  long long index;
  int query;
  long long rank;
  long long ideal_index;
  double gain;
  double weight;
  double score;
  long long* warp_results = evaluate_ranking_shared1;
  if ((get_global_thread_index_11() < 2ll)) {
    score_range[get_global_thread_index_11()] = (long long)(0);
  }
  long long loss = 0ll;
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    index = __it;
    query = queries[index];
    rank = (index - groups.bounds[query]);
    ideal_index = (ideal.bounds[query] + rank);
    if ((ideal_index < ideal.bounds[(query + 1)])) {
      gain = (static_cast<double>(groups.gains[order[index]]) / static_cast<double>(ideal.dcgs[query]));
      weight = ((groups.discounts[rank] * ideal.quantized_weights[query]) * ideal.weight_scale);
      { long long &_tmp_2 = loss; _tmp_2 = (_tmp_2 + compute_dcg_loss_500(ideal.gains[ideal_index], gain, weight)); }
    }
    if ((!!(pairs.gains))) {
      score = scores[groups.rows[order[index]]];
      pairs.gains[index] = (static_cast<double>(groups.gains[order[index]]) / static_cast<double>(groups.ideal_dcgs[query]));
      pairs.scores[index] = score;
      pairs.exp_scores[index] = exp_76(score);
      pairs.hessians[index] = 0ull;
      pairs.gradients[index] = 0ull;
    }
  }
  if ((!!(loss_sum))) {
    accumulate_sum_501(loss_sum, 0, loss, warp_results);
  }
}
__device__ void _add_pair_sums_507(PairState pairs, long long index, long long hessian, long long gradient) {
  atomicAdd(&pairs.hessians[index], (unsigned long long)(hessian));
  atomicAdd(&pairs.gradients[index], (unsigned long long)(gradient));
}
__device__ void _sum_pairs_506(PairState pairs, double* discounts, long long start, int first_rank, int stop_rank, int first_top_rank, int stop_top_rank) {
  int step;
  int top_rank;
  double ndcg_delta;
  double top_exp_score;
  long long hessian;
  long long gradient;
  int lane = get_lane_index_9();
  int width = (max((stop_rank - first_rank), (stop_top_rank - first_top_rank)));
  int rank = (first_rank + lane);
  int next_lane = ((lane + 1) % width);
  bool has_row = ((long long)(rank) < (long long)(stop_rank));
  long long index = (start + (long long)((min(rank, (stop_rank - 1)))));
  double gain = pairs.gains[index];
  double discount = discounts[(index - start)];
  double score = pairs.scores[index];
  double exp_score = pairs.exp_scores[index];
  long long hessian_sum = 0ll;
  long long gradient_sum = 0ll;
  long long top_hessian = 0ll;
  long long top_gradient = 0ll;
  for (int __it = 0, __stop = width, __step = 1; __it < __stop; __it += __step) {
    step = __it;
    top_rank = (((first_top_rank + lane) + step) - (((long long)((lane + step)) >= (long long)(width)) ? width : 0));
    if ((has_row && ((long long)(top_rank) < (long long)((min(stop_top_rank, rank)))))) {
      ndcg_delta = pair_ndcg_delta_106((pairs.gains[(start + (long long)(top_rank))] - gain), (discounts[top_rank] - discount), (pairs.scores[(start + (long long)(top_rank))] - score));
      top_exp_score = pairs.exp_scores[(start + (long long)(top_rank))];
      hessian = quantize_109(pair_hessian_108(ndcg_delta, top_exp_score, exp_score), 17179869184.0, 1);
      gradient = quantize_109(pair_gradient_110(ndcg_delta, top_exp_score, exp_score), 17179869184.0, 1);
      { long long &_tmp_1 = hessian_sum; _tmp_1 = (_tmp_1 + hessian); }
      { long long &_tmp_2 = gradient_sum; _tmp_2 = (_tmp_2 - gradient); }
      { long long &_tmp_3 = top_hessian; _tmp_3 = (_tmp_3 + hessian); }
      { long long &_tmp_4 = top_gradient; _tmp_4 = (_tmp_4 + gradient); }
    }
    top_hessian = __shfl_sync(4294967295u, top_hessian, next_lane);
    top_gradient = __shfl_sync(4294967295u, top_gradient, next_lane);
  }
  if (has_row) {
    _add_pair_sums_507(pairs, index, hessian_sum, gradient_sum);
  }
  if (((long long)((first_top_rank + lane)) < (long long)(stop_top_rank))) {
    _add_pair_sums_507(pairs, ((start + (long long)(first_top_rank)) + (long long)(lane)), top_hessian, top_gradient);
  }
}
extern "C" __global__ __launch_bounds__(256,2) void sum_pair_tiles(long long n_tiles, long long n_top, int* tile_queries, int* tile_ranks, long long* groups_bounds, int* groups_rows, double* groups_gains, double* groups_discounts, double* groups_ideal_dcgs, double* pairs_gains, double* pairs_scores, double* pairs_exp_scores, unsigned long long* pairs_hessians, unsigned long long* pairs_gradients) {
  PairState pairs = {pairs_gains, pairs_scores, pairs_exp_scores, pairs_hessians, pairs_gradients};
  QueryGroups groups = {groups_bounds, groups_rows, groups_gains, groups_discounts, groups_ideal_dcgs};
  int first_top_rank;
  int stop_top_rank;
  long long tile = ((get_block_index_2() * 8ll) + (long long)(get_warp_index_29()));
  if ((tile >= n_tiles)) {
    return;
  }
  long long start = groups.bounds[tile_queries[tile]];
  int first_rank = tile_ranks[tile];
  int stop_rank = (int)((min((groups.bounds[(tile_queries[tile] + 1)] - start), (long long)((first_rank + 32)))));
  int n_top_ranks = (int)((min(n_top, (long long)(stop_rank))));
  for (int __it = 0, __stop = n_top_ranks, __step = 32; __it < __stop; __it += __step) {
    first_top_rank = __it;
    stop_top_rank = (min((first_top_rank + 32), n_top_ranks));
    _sum_pairs_506(pairs, groups.discounts, start, first_rank, stop_rank, first_top_rank, stop_top_rank);
  }
}
__device__ int load_weight_509(int* weights, int row) {
  return (!(weights) ? 1 : weights[row]);
}
__device__ double apply_real_weight_510(GradientSource source, int row, double value) {
  return (!(source.real_weights) ? value : (value * source.real_weights[row]));
}
__device__ void store_warp_result_514(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_513(long long value, long long* warp_results) {
  int warp;
  store_warp_result_514(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_512(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_513(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
__device__ long long sum_warp_results_517(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_516(long long value, long long* warp_results) {
  store_warp_result_514(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_517(warp_results, 8);
}
__device__ void accumulate_sum_515(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_sum = reduce_block_sum_516(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicAdd(&totals[index], (unsigned long long)(block_sum));
  }
}
__device__ void accumulate_range_511(unsigned long long* totals, PartialRange partial, long long* warp_results) {
  accumulate_max_512(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_515(totals, 1, partial.exponent_sum, warp_results);
  accumulate_sum_515(totals, 2, partial.n_nonzero, warp_results);
}
extern "C" __global__ __launch_bounds__(256,2) void store_pair_sums(long long n_rows, int* rows, int* order, double* pairs_gains, double* pairs_scores, double* pairs_exp_scores, unsigned long long* pairs_hessians, unsigned long long* pairs_gradients, double* out_values, double* out_hessians, double* out_real_weights, long long out_encoding, int* frequency_weights, unsigned long long* ranges) {
  GradientSource out = {out_values, out_hessians, out_real_weights, out_encoding};
  PairState pairs = {pairs_gains, pairs_scores, pairs_exp_scores, pairs_hessians, pairs_gradients};
   __shared__ long long store_pair_sums_shared1[8];
  long long index;
  int row;
  double hessian;
  double gradient;
  int frequency;
  long long* warp_results = store_pair_sums_shared1;
  PartialRange hessian_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  PartialRange gradient_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    index = __it;
    row = rows[order[index]];
    hessian = (static_cast<double>((double)((long long)(pairs.hessians[index]))) / static_cast<double>(17179869184.0));
    gradient = (static_cast<double>((double)((long long)(pairs.gradients[index]))) / static_cast<double>(17179869184.0));
    out.hessians[row] = hessian;
    out.values[row] = gradient;
    frequency = load_weight_509(frequency_weights, row);
    hessian_range = extend_range_90(hessian_range, apply_real_weight_510(out, row, hessian), frequency);
    gradient = apply_real_weight_510(out, row, gradient);
    gradient_range = extend_range_90(gradient_range, gradient, frequency);
  }
  accumulate_range_511(ranges, hessian_range, warp_results);
  accumulate_range_511((ranges + 3), gradient_range, warp_results);
}
__device__ long long _select_exponent_519(LossSummation summation) {
  if (!(summation.first_totals)) {
    if ((get_global_thread_index_11() == 0ll)) {
      summation.totals[5] = (unsigned long long)(summation.exponent_hint[0]);
    }
    return summation.exponent_hint[0];
  }
  long long exponent = select_loss_exponent_390(summation.first_totals[0]);
  if ((get_global_thread_index_11() == 0ll)) {
    summation.exponent_hint[0] = exponent;
  }
  return exponent;
}
__device__ bool _is_already_summed_520(LossSummation summation, long long exponent) {
  return ((!!(summation.first_totals)) && (summation.first_totals[5] == exponent));
}
__device__ double squared_error_521(double y, double raw, LossParams params) {
  return ((0.5 * (raw - y)) * (raw - y));
}
__device__ double compute_weighted_loss_523(double loss, int quantized_weights, int frequency_weights) {
  return clip_77((loss * (static_cast<double>((double)(quantized_weights)) / static_cast<double>((double)(frequency_weights)))), 0.0, 1e+300);
}
__device__ long long quantize_loss_524(double loss, double ceiling, double scale, int frequency_weights) {
  return quantize_109(where_78((loss < ceiling), loss, ceiling), scale, frequency_weights);
}
__device__ PartialLoss _add_loss_522(PartialLoss partial, double row_loss, LossSummation summation, long long exponent, long long row) {
  int weight = load_weight_84(summation.quantized_weights, row);
  int frequency = load_weight_84(summation.frequency_weights, row);
  double loss = compute_weighted_loss_523(row_loss, 1, 1);
  if (((long long)(weight) != (long long)(frequency))) {
    loss = compute_weighted_loss_523(row_loss, weight, frequency);
  }
  double scale = power_of_two_79((summation.headroom_bits - exponent));
  long long quantized_loss = quantize_loss_524(loss, power_of_two_79(exponent), scale, frequency);
  bool is_in_bag = ((long long)(load_weight_84(summation.in_bag_frequency_weights, row)) > 0ll);
  return (PartialLoss{(max(partial.max_bits, __double_as_longlong(loss))), (partial.total_loss + quantized_loss), (partial.total_weight + (long long)(weight)), (partial.in_bag_loss + (is_in_bag ? quantized_loss : 0ll)), (partial.in_bag_weight + (long long)((is_in_bag ? weight : 0)))});
}
__device__ double squared_error_gradient_525(double y, double raw, LossParams params) {
  return (raw - y);
}
__device__ double unit_hessian_526(double y, double raw, LossParams params) {
  return ((0.0 * y) + 1.0);
}
__device__ void store_warp_result_530(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_529(long long value, long long* warp_results) {
  int warp;
  store_warp_result_530(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_528(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_529(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
__device__ long long sum_warp_results_533(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_532(long long value, long long* warp_results) {
  store_warp_result_530(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_533(warp_results, 8);
}
__device__ void accumulate_sum_531(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_sum = reduce_block_sum_532(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicAdd(&totals[index], (unsigned long long)(block_sum));
  }
}
__device__ void _accumulate_loss_527(unsigned long long* totals, PartialLoss partial, long long* warp_results) {
  accumulate_max_528(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_531(totals, 1, partial.total_loss, warp_results);
  accumulate_sum_531(totals, 2, partial.total_weight, warp_results);
  accumulate_sum_531(totals, 3, partial.in_bag_loss, warp_results);
  accumulate_sum_531(totals, 4, partial.in_bag_weight, warp_results);
}
__device__ void accumulate_range_534(unsigned long long* totals, PartialRange partial, long long* warp_results) {
  accumulate_max_528(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_531(totals, 1, partial.exponent_sum, warp_results);
  accumulate_sum_531(totals, 2, partial.n_nonzero, warp_results);
}
extern "C" __global__ __launch_bounds__(256,2) void evaluate_squared_error(long long n_rows, double* targets_values, unsigned char* targets_labels, double* predictions, LossParams params, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* leaf_values, int* summation_quantized_weights, int* summation_frequency_weights, int* summation_in_bag_frequency_weights, long long summation_headroom_bits, long long* summation_exponent_hint, unsigned long long* summation_totals, long long* summation_first_totals, double* gradients_values, double* gradients_hessians, double* gradients_real_weights, long long gradients_encoding, int* frequency_weights, unsigned long long* ranges, double* gradient_width, GradientScales scales) {
  GradientSource gradients = {gradients_values, gradients_hessians, gradients_real_weights, gradients_encoding};
  LossSummation summation = {summation_quantized_weights, summation_frequency_weights, summation_in_bag_frequency_weights, summation_headroom_bits, summation_exponent_hint, summation_totals, summation_first_totals};
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  Targets targets = {targets_values, targets_labels};
   __shared__ long long evaluate_squared_error_shared1[8];
  long long row;
  double target;
  double prediction;
  double row_loss;
  double gradient;
  double hessian;
  int frequency;
  long long* warp_results = evaluate_squared_error_shared1;
  long long exponent = 0ll;
  if ((!!(summation.totals))) {
    exponent = _select_exponent_519(summation);
    if (_is_already_summed_520(summation, exponent)) {
      return;
    }
  }
  LossParams gradient_params = params;
  if ((!!(gradient_width))) {
    gradient_params = (LossParams{params.parameter, gradient_width[0]});
  }
  PartialLoss loss = (PartialLoss{(long long)(0), (long long)(0), (long long)(0), (long long)(0), (long long)(0)});
  PartialRange hessian_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  PartialRange gradient_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    target = load_target_102(targets, row);
    prediction = predictions[row];
    if ((!!(leaf_values))) {
      { double &_tmp_2 = prediction; _tmp_2 = (_tmp_2 + leaf_values[load_node_index_101(leaves, row)]); }
      predictions[row] = prediction;
    }
    if ((!!(summation.totals))) {
      row_loss = squared_error_521(target, prediction, params);
      loss = _add_loss_522(loss, row_loss, summation, exponent, row);
    }
    if ((true && (!!(gradients.values)))) {
      gradient = (squared_error_gradient_525(target, prediction, gradient_params) * scales.gradient);
      gradients.values[row] = gradient;
      hessian = derive_hessian_87(gradients.encoding, gradient);
      if ((gradients.encoding == 0ll)) {
        hessian = (unit_hessian_526(target, prediction, gradient_params) * scales.hessian);
        gradients.hessians[row] = hessian;
      }
      frequency = load_weight_84(frequency_weights, row);
      hessian = apply_real_weight_89(gradients, row, hessian);
      hessian_range = extend_range_90(hessian_range, hessian, frequency);
      gradient = apply_real_weight_89(gradients, row, gradient);
      gradient_range = extend_range_90(gradient_range, gradient, frequency);
    }
  }
  if ((!!(summation.totals))) {
    _accumulate_loss_527(summation.totals, loss, warp_results);
  }
  if ((!!(ranges))) {
    accumulate_range_534(ranges, hessian_range, warp_results);
    accumulate_range_534((ranges + 3), gradient_range, warp_results);
  }
}
__device__ double _pinball_slope_537(double y, double raw, double quantile) {
  return ((double)((raw > y)) - quantile);
}
__device__ double pinball_536(double y, double raw, LossParams params) {
  return ((raw - y) * _pinball_slope_537(y, raw, params.parameter));
}
__device__ double pinball_gradient_538(double y, double raw, LossParams params) {
  double damping = clip_77((absolute_107((raw - y)) * (static_cast<double>(1.0) / static_cast<double>(params.width))), 0.0, 1.0);
  return (_pinball_slope_537(y, raw, params.parameter) * damping);
}
__device__ void store_warp_result_542(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_541(long long value, long long* warp_results) {
  int warp;
  store_warp_result_542(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_540(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_541(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
__device__ long long sum_warp_results_545(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_544(long long value, long long* warp_results) {
  store_warp_result_542(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_545(warp_results, 8);
}
__device__ void accumulate_sum_543(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_sum = reduce_block_sum_544(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicAdd(&totals[index], (unsigned long long)(block_sum));
  }
}
__device__ void _accumulate_loss_539(unsigned long long* totals, PartialLoss partial, long long* warp_results) {
  accumulate_max_540(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_543(totals, 1, partial.total_loss, warp_results);
  accumulate_sum_543(totals, 2, partial.total_weight, warp_results);
  accumulate_sum_543(totals, 3, partial.in_bag_loss, warp_results);
  accumulate_sum_543(totals, 4, partial.in_bag_weight, warp_results);
}
__device__ void accumulate_range_546(unsigned long long* totals, PartialRange partial, long long* warp_results) {
  accumulate_max_540(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_543(totals, 1, partial.exponent_sum, warp_results);
  accumulate_sum_543(totals, 2, partial.n_nonzero, warp_results);
}
extern "C" __global__ __launch_bounds__(256,2) void evaluate_pinball(long long n_rows, double* targets_values, unsigned char* targets_labels, double* predictions, LossParams params, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* leaf_values, int* summation_quantized_weights, int* summation_frequency_weights, int* summation_in_bag_frequency_weights, long long summation_headroom_bits, long long* summation_exponent_hint, unsigned long long* summation_totals, long long* summation_first_totals, double* gradients_values, double* gradients_hessians, double* gradients_real_weights, long long gradients_encoding, int* frequency_weights, unsigned long long* ranges, double* gradient_width, GradientScales scales) {
  GradientSource gradients = {gradients_values, gradients_hessians, gradients_real_weights, gradients_encoding};
  LossSummation summation = {summation_quantized_weights, summation_frequency_weights, summation_in_bag_frequency_weights, summation_headroom_bits, summation_exponent_hint, summation_totals, summation_first_totals};
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  Targets targets = {targets_values, targets_labels};
   __shared__ long long evaluate_pinball_shared1[8];
  long long row;
  double target;
  double prediction;
  double row_loss;
  double gradient;
  double hessian;
  int frequency;
  long long* warp_results = evaluate_pinball_shared1;
  long long exponent = 0ll;
  if ((!!(summation.totals))) {
    exponent = _select_exponent_519(summation);
    if (_is_already_summed_520(summation, exponent)) {
      return;
    }
  }
  LossParams gradient_params = params;
  if ((!!(gradient_width))) {
    gradient_params = (LossParams{params.parameter, gradient_width[0]});
  }
  PartialLoss loss = (PartialLoss{(long long)(0), (long long)(0), (long long)(0), (long long)(0), (long long)(0)});
  PartialRange hessian_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  PartialRange gradient_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    target = load_target_102(targets, row);
    prediction = predictions[row];
    if ((!!(leaf_values))) {
      { double &_tmp_2 = prediction; _tmp_2 = (_tmp_2 + leaf_values[load_node_index_101(leaves, row)]); }
      predictions[row] = prediction;
    }
    if ((!!(summation.totals))) {
      row_loss = pinball_536(target, prediction, params);
      loss = _add_loss_522(loss, row_loss, summation, exponent, row);
    }
    if ((true && (!!(gradients.values)))) {
      gradient = (pinball_gradient_538(target, prediction, gradient_params) * scales.gradient);
      gradients.values[row] = gradient;
      hessian = derive_hessian_87(gradients.encoding, gradient);
      if ((gradients.encoding == 0ll)) {
        hessian = (unit_hessian_526(target, prediction, gradient_params) * scales.hessian);
        gradients.hessians[row] = hessian;
      }
      frequency = load_weight_84(frequency_weights, row);
      hessian = apply_real_weight_89(gradients, row, hessian);
      hessian_range = extend_range_90(hessian_range, hessian, frequency);
      gradient = apply_real_weight_89(gradients, row, gradient);
      gradient_range = extend_range_90(gradient_range, gradient, frequency);
    }
  }
  if ((!!(summation.totals))) {
    _accumulate_loss_539(summation.totals, loss, warp_results);
  }
  if ((!!(ranges))) {
    accumulate_range_546(ranges, hessian_range, warp_results);
    accumulate_range_546((ranges + 3), gradient_range, warp_results);
  }
}
__device__ double huber_548(double y, double raw, LossParams params) {
  double clipped = huber_gradient_397(y, raw, params);
  return (clipped * ((raw - y) - (0.5 * clipped)));
}
__device__ void store_warp_result_552(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_551(long long value, long long* warp_results) {
  int warp;
  store_warp_result_552(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_550(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_551(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
__device__ long long sum_warp_results_555(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_554(long long value, long long* warp_results) {
  store_warp_result_552(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_555(warp_results, 8);
}
__device__ void accumulate_sum_553(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_sum = reduce_block_sum_554(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicAdd(&totals[index], (unsigned long long)(block_sum));
  }
}
__device__ void _accumulate_loss_549(unsigned long long* totals, PartialLoss partial, long long* warp_results) {
  accumulate_max_550(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_553(totals, 1, partial.total_loss, warp_results);
  accumulate_sum_553(totals, 2, partial.total_weight, warp_results);
  accumulate_sum_553(totals, 3, partial.in_bag_loss, warp_results);
  accumulate_sum_553(totals, 4, partial.in_bag_weight, warp_results);
}
__device__ void accumulate_range_556(unsigned long long* totals, PartialRange partial, long long* warp_results) {
  accumulate_max_550(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_553(totals, 1, partial.exponent_sum, warp_results);
  accumulate_sum_553(totals, 2, partial.n_nonzero, warp_results);
}
extern "C" __global__ __launch_bounds__(256,2) void evaluate_huber(long long n_rows, double* targets_values, unsigned char* targets_labels, double* predictions, LossParams params, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* leaf_values, int* summation_quantized_weights, int* summation_frequency_weights, int* summation_in_bag_frequency_weights, long long summation_headroom_bits, long long* summation_exponent_hint, unsigned long long* summation_totals, long long* summation_first_totals, double* gradients_values, double* gradients_hessians, double* gradients_real_weights, long long gradients_encoding, int* frequency_weights, unsigned long long* ranges, double* gradient_width, GradientScales scales) {
  GradientSource gradients = {gradients_values, gradients_hessians, gradients_real_weights, gradients_encoding};
  LossSummation summation = {summation_quantized_weights, summation_frequency_weights, summation_in_bag_frequency_weights, summation_headroom_bits, summation_exponent_hint, summation_totals, summation_first_totals};
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  Targets targets = {targets_values, targets_labels};
   __shared__ long long evaluate_huber_shared1[8];
  long long row;
  double target;
  double prediction;
  double row_loss;
  double gradient;
  double hessian;
  int frequency;
  long long* warp_results = evaluate_huber_shared1;
  long long exponent = 0ll;
  if ((!!(summation.totals))) {
    exponent = _select_exponent_519(summation);
    if (_is_already_summed_520(summation, exponent)) {
      return;
    }
  }
  LossParams gradient_params = params;
  if ((!!(gradient_width))) {
    gradient_params = (LossParams{params.parameter, gradient_width[0]});
  }
  PartialLoss loss = (PartialLoss{(long long)(0), (long long)(0), (long long)(0), (long long)(0), (long long)(0)});
  PartialRange hessian_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  PartialRange gradient_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    target = load_target_102(targets, row);
    prediction = predictions[row];
    if ((!!(leaf_values))) {
      { double &_tmp_2 = prediction; _tmp_2 = (_tmp_2 + leaf_values[load_node_index_101(leaves, row)]); }
      predictions[row] = prediction;
    }
    if ((!!(summation.totals))) {
      row_loss = huber_548(target, prediction, params);
      loss = _add_loss_522(loss, row_loss, summation, exponent, row);
    }
    if ((true && (!!(gradients.values)))) {
      gradient = (huber_gradient_397(target, prediction, gradient_params) * scales.gradient);
      gradients.values[row] = gradient;
      hessian = derive_hessian_87(gradients.encoding, gradient);
      if ((gradients.encoding == 0ll)) {
        hessian = (huber_hessian_398(target, prediction, gradient_params) * scales.hessian);
        gradients.hessians[row] = hessian;
      }
      frequency = load_weight_84(frequency_weights, row);
      hessian = apply_real_weight_89(gradients, row, hessian);
      hessian_range = extend_range_90(hessian_range, hessian, frequency);
      gradient = apply_real_weight_89(gradients, row, gradient);
      gradient_range = extend_range_90(gradient_range, gradient, frequency);
    }
  }
  if ((!!(summation.totals))) {
    _accumulate_loss_549(summation.totals, loss, warp_results);
  }
  if ((!!(ranges))) {
    accumulate_range_556(ranges, hessian_range, warp_results);
    accumulate_range_556((ranges + 3), gradient_range, warp_results);
  }
}
__device__ double bounded_exp_560(double raw, double power) {
  return exp_76(clip_77((power * raw), -300.0, 300.0));
}
__device__ double poisson_gradient_559(double y, double raw, LossParams params) {
  return (bounded_exp_560(raw, 1.0) - y);
}
__device__ double poisson_558(double y, double raw, LossParams params) {
  return ((y * (log_206(y) - raw)) + poisson_gradient_559(y, raw, params));
}
__device__ double _approximate_hessian_562(double observed, double expected, double power) {
  return (((power * observed) + ((3.0 - power) * expected)) * 0.3333333333333333);
}
__device__ double poisson_hessian_approximation_561(double y, double raw, LossParams params) {
  return _approximate_hessian_562(y, bounded_exp_560(raw, 1.0), 1.0);
}
__device__ void store_warp_result_566(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_565(long long value, long long* warp_results) {
  int warp;
  store_warp_result_566(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_564(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_565(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
__device__ long long sum_warp_results_569(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_568(long long value, long long* warp_results) {
  store_warp_result_566(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_569(warp_results, 8);
}
__device__ void accumulate_sum_567(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_sum = reduce_block_sum_568(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicAdd(&totals[index], (unsigned long long)(block_sum));
  }
}
__device__ void _accumulate_loss_563(unsigned long long* totals, PartialLoss partial, long long* warp_results) {
  accumulate_max_564(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_567(totals, 1, partial.total_loss, warp_results);
  accumulate_sum_567(totals, 2, partial.total_weight, warp_results);
  accumulate_sum_567(totals, 3, partial.in_bag_loss, warp_results);
  accumulate_sum_567(totals, 4, partial.in_bag_weight, warp_results);
}
__device__ void accumulate_range_570(unsigned long long* totals, PartialRange partial, long long* warp_results) {
  accumulate_max_564(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_567(totals, 1, partial.exponent_sum, warp_results);
  accumulate_sum_567(totals, 2, partial.n_nonzero, warp_results);
}
extern "C" __global__ __launch_bounds__(256,2) void evaluate_poisson(long long n_rows, double* targets_values, unsigned char* targets_labels, double* predictions, LossParams params, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* leaf_values, int* summation_quantized_weights, int* summation_frequency_weights, int* summation_in_bag_frequency_weights, long long summation_headroom_bits, long long* summation_exponent_hint, unsigned long long* summation_totals, long long* summation_first_totals, double* gradients_values, double* gradients_hessians, double* gradients_real_weights, long long gradients_encoding, int* frequency_weights, unsigned long long* ranges, double* gradient_width, GradientScales scales) {
  GradientSource gradients = {gradients_values, gradients_hessians, gradients_real_weights, gradients_encoding};
  LossSummation summation = {summation_quantized_weights, summation_frequency_weights, summation_in_bag_frequency_weights, summation_headroom_bits, summation_exponent_hint, summation_totals, summation_first_totals};
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  Targets targets = {targets_values, targets_labels};
   __shared__ long long evaluate_poisson_shared1[8];
  long long row;
  double target;
  double prediction;
  double row_loss;
  double gradient;
  double hessian;
  int frequency;
  long long* warp_results = evaluate_poisson_shared1;
  long long exponent = 0ll;
  if ((!!(summation.totals))) {
    exponent = _select_exponent_519(summation);
    if (_is_already_summed_520(summation, exponent)) {
      return;
    }
  }
  LossParams gradient_params = params;
  if ((!!(gradient_width))) {
    gradient_params = (LossParams{params.parameter, gradient_width[0]});
  }
  PartialLoss loss = (PartialLoss{(long long)(0), (long long)(0), (long long)(0), (long long)(0), (long long)(0)});
  PartialRange hessian_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  PartialRange gradient_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    target = load_target_102(targets, row);
    prediction = predictions[row];
    if ((!!(leaf_values))) {
      { double &_tmp_2 = prediction; _tmp_2 = (_tmp_2 + leaf_values[load_node_index_101(leaves, row)]); }
      predictions[row] = prediction;
    }
    if ((!!(summation.totals))) {
      row_loss = poisson_558(target, prediction, params);
      loss = _add_loss_522(loss, row_loss, summation, exponent, row);
    }
    if ((true && (!!(gradients.values)))) {
      gradient = (poisson_gradient_559(target, prediction, gradient_params) * scales.gradient);
      gradients.values[row] = gradient;
      hessian = derive_hessian_87(gradients.encoding, gradient);
      if ((gradients.encoding == 0ll)) {
        hessian = (poisson_hessian_approximation_561(target, prediction, gradient_params) * scales.hessian);
        gradients.hessians[row] = hessian;
      }
      frequency = load_weight_84(frequency_weights, row);
      hessian = apply_real_weight_89(gradients, row, hessian);
      hessian_range = extend_range_90(hessian_range, hessian, frequency);
      gradient = apply_real_weight_89(gradients, row, gradient);
      gradient_range = extend_range_90(gradient_range, gradient, frequency);
    }
  }
  if ((!!(summation.totals))) {
    _accumulate_loss_563(summation.totals, loss, warp_results);
  }
  if ((!!(ranges))) {
    accumulate_range_570(ranges, hessian_range, warp_results);
    accumulate_range_570((ranges + 3), gradient_range, warp_results);
  }
}
__device__ double gamma_gradient_573(double y, double raw, LossParams params) {
  return (1.0 - (y * bounded_exp_560(raw, -1.0)));
}
__device__ double gamma_572(double y, double raw, LossParams params) {
  return ((raw - log_206(y)) - gamma_gradient_573(y, raw, params));
}
__device__ double gamma_hessian_approximation_574(double y, double raw, LossParams params) {
  return _approximate_hessian_562((y * bounded_exp_560(raw, -1.0)), 1.0, 2.0);
}
__device__ void store_warp_result_578(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_577(long long value, long long* warp_results) {
  int warp;
  store_warp_result_578(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_576(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_577(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
__device__ long long sum_warp_results_581(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_580(long long value, long long* warp_results) {
  store_warp_result_578(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_581(warp_results, 8);
}
__device__ void accumulate_sum_579(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_sum = reduce_block_sum_580(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicAdd(&totals[index], (unsigned long long)(block_sum));
  }
}
__device__ void _accumulate_loss_575(unsigned long long* totals, PartialLoss partial, long long* warp_results) {
  accumulate_max_576(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_579(totals, 1, partial.total_loss, warp_results);
  accumulate_sum_579(totals, 2, partial.total_weight, warp_results);
  accumulate_sum_579(totals, 3, partial.in_bag_loss, warp_results);
  accumulate_sum_579(totals, 4, partial.in_bag_weight, warp_results);
}
__device__ void accumulate_range_582(unsigned long long* totals, PartialRange partial, long long* warp_results) {
  accumulate_max_576(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_579(totals, 1, partial.exponent_sum, warp_results);
  accumulate_sum_579(totals, 2, partial.n_nonzero, warp_results);
}
extern "C" __global__ __launch_bounds__(256,2) void evaluate_gamma(long long n_rows, double* targets_values, unsigned char* targets_labels, double* predictions, LossParams params, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* leaf_values, int* summation_quantized_weights, int* summation_frequency_weights, int* summation_in_bag_frequency_weights, long long summation_headroom_bits, long long* summation_exponent_hint, unsigned long long* summation_totals, long long* summation_first_totals, double* gradients_values, double* gradients_hessians, double* gradients_real_weights, long long gradients_encoding, int* frequency_weights, unsigned long long* ranges, double* gradient_width, GradientScales scales) {
  GradientSource gradients = {gradients_values, gradients_hessians, gradients_real_weights, gradients_encoding};
  LossSummation summation = {summation_quantized_weights, summation_frequency_weights, summation_in_bag_frequency_weights, summation_headroom_bits, summation_exponent_hint, summation_totals, summation_first_totals};
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  Targets targets = {targets_values, targets_labels};
   __shared__ long long evaluate_gamma_shared1[8];
  long long row;
  double target;
  double prediction;
  double row_loss;
  double gradient;
  double hessian;
  int frequency;
  long long* warp_results = evaluate_gamma_shared1;
  long long exponent = 0ll;
  if ((!!(summation.totals))) {
    exponent = _select_exponent_519(summation);
    if (_is_already_summed_520(summation, exponent)) {
      return;
    }
  }
  LossParams gradient_params = params;
  if ((!!(gradient_width))) {
    gradient_params = (LossParams{params.parameter, gradient_width[0]});
  }
  PartialLoss loss = (PartialLoss{(long long)(0), (long long)(0), (long long)(0), (long long)(0), (long long)(0)});
  PartialRange hessian_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  PartialRange gradient_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    target = load_target_102(targets, row);
    prediction = predictions[row];
    if ((!!(leaf_values))) {
      { double &_tmp_2 = prediction; _tmp_2 = (_tmp_2 + leaf_values[load_node_index_101(leaves, row)]); }
      predictions[row] = prediction;
    }
    if ((!!(summation.totals))) {
      row_loss = gamma_572(target, prediction, params);
      loss = _add_loss_522(loss, row_loss, summation, exponent, row);
    }
    if ((true && (!!(gradients.values)))) {
      gradient = (gamma_gradient_573(target, prediction, gradient_params) * scales.gradient);
      gradients.values[row] = gradient;
      hessian = derive_hessian_87(gradients.encoding, gradient);
      if ((gradients.encoding == 0ll)) {
        hessian = (gamma_hessian_approximation_574(target, prediction, gradient_params) * scales.hessian);
        gradients.hessians[row] = hessian;
      }
      frequency = load_weight_84(frequency_weights, row);
      hessian = apply_real_weight_89(gradients, row, hessian);
      hessian_range = extend_range_90(hessian_range, hessian, frequency);
      gradient = apply_real_weight_89(gradients, row, gradient);
      gradient_range = extend_range_90(gradient_range, gradient, frequency);
    }
  }
  if ((!!(summation.totals))) {
    _accumulate_loss_575(summation.totals, loss, warp_results);
  }
  if ((!!(ranges))) {
    accumulate_range_582(ranges, hessian_range, warp_results);
    accumulate_range_582((ranges + 3), gradient_range, warp_results);
  }
}
__device__ double tweedie_584(double y, double raw, LossParams params) {
  double power = params.parameter;
  double saturated_term = ((y * exp_76(((1.0 - power) * log_206(y)))) * (static_cast<double>(1.0) / static_cast<double>(((1.0 - power) * (2.0 - power)))));
  double decreasing_term = ((y * bounded_exp_560(raw, (1.0 - power))) * (static_cast<double>(1.0) / static_cast<double>((power - 1.0))));
  return ((saturated_term + decreasing_term) + (bounded_exp_560(raw, (2.0 - power)) * (static_cast<double>(1.0) / static_cast<double>((2.0 - power)))));
}
__device__ double tweedie_gradient_585(double y, double raw, LossParams params) {
  double power = params.parameter;
  return (bounded_exp_560(raw, (2.0 - power)) - (y * bounded_exp_560(raw, (1.0 - power))));
}
__device__ double tweedie_hessian_approximation_586(double y, double raw, LossParams params) {
  double power = params.parameter;
  double observed = (y * bounded_exp_560(raw, (1.0 - power)));
  return _approximate_hessian_562(observed, bounded_exp_560(raw, (2.0 - power)), power);
}
__device__ void store_warp_result_590(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_589(long long value, long long* warp_results) {
  int warp;
  store_warp_result_590(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_588(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_589(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
__device__ long long sum_warp_results_593(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_592(long long value, long long* warp_results) {
  store_warp_result_590(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_593(warp_results, 8);
}
__device__ void accumulate_sum_591(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_sum = reduce_block_sum_592(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicAdd(&totals[index], (unsigned long long)(block_sum));
  }
}
__device__ void _accumulate_loss_587(unsigned long long* totals, PartialLoss partial, long long* warp_results) {
  accumulate_max_588(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_591(totals, 1, partial.total_loss, warp_results);
  accumulate_sum_591(totals, 2, partial.total_weight, warp_results);
  accumulate_sum_591(totals, 3, partial.in_bag_loss, warp_results);
  accumulate_sum_591(totals, 4, partial.in_bag_weight, warp_results);
}
__device__ void accumulate_range_594(unsigned long long* totals, PartialRange partial, long long* warp_results) {
  accumulate_max_588(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_591(totals, 1, partial.exponent_sum, warp_results);
  accumulate_sum_591(totals, 2, partial.n_nonzero, warp_results);
}
extern "C" __global__ __launch_bounds__(256,2) void evaluate_tweedie(long long n_rows, double* targets_values, unsigned char* targets_labels, double* predictions, LossParams params, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* leaf_values, int* summation_quantized_weights, int* summation_frequency_weights, int* summation_in_bag_frequency_weights, long long summation_headroom_bits, long long* summation_exponent_hint, unsigned long long* summation_totals, long long* summation_first_totals, double* gradients_values, double* gradients_hessians, double* gradients_real_weights, long long gradients_encoding, int* frequency_weights, unsigned long long* ranges, double* gradient_width, GradientScales scales) {
  GradientSource gradients = {gradients_values, gradients_hessians, gradients_real_weights, gradients_encoding};
  LossSummation summation = {summation_quantized_weights, summation_frequency_weights, summation_in_bag_frequency_weights, summation_headroom_bits, summation_exponent_hint, summation_totals, summation_first_totals};
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  Targets targets = {targets_values, targets_labels};
   __shared__ long long evaluate_tweedie_shared1[8];
  long long row;
  double target;
  double prediction;
  double row_loss;
  double gradient;
  double hessian;
  int frequency;
  long long* warp_results = evaluate_tweedie_shared1;
  long long exponent = 0ll;
  if ((!!(summation.totals))) {
    exponent = _select_exponent_519(summation);
    if (_is_already_summed_520(summation, exponent)) {
      return;
    }
  }
  LossParams gradient_params = params;
  if ((!!(gradient_width))) {
    gradient_params = (LossParams{params.parameter, gradient_width[0]});
  }
  PartialLoss loss = (PartialLoss{(long long)(0), (long long)(0), (long long)(0), (long long)(0), (long long)(0)});
  PartialRange hessian_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  PartialRange gradient_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    target = load_target_102(targets, row);
    prediction = predictions[row];
    if ((!!(leaf_values))) {
      { double &_tmp_2 = prediction; _tmp_2 = (_tmp_2 + leaf_values[load_node_index_101(leaves, row)]); }
      predictions[row] = prediction;
    }
    if ((!!(summation.totals))) {
      row_loss = tweedie_584(target, prediction, params);
      loss = _add_loss_522(loss, row_loss, summation, exponent, row);
    }
    if ((true && (!!(gradients.values)))) {
      gradient = (tweedie_gradient_585(target, prediction, gradient_params) * scales.gradient);
      gradients.values[row] = gradient;
      hessian = derive_hessian_87(gradients.encoding, gradient);
      if ((gradients.encoding == 0ll)) {
        hessian = (tweedie_hessian_approximation_586(target, prediction, gradient_params) * scales.hessian);
        gradients.hessians[row] = hessian;
      }
      frequency = load_weight_84(frequency_weights, row);
      hessian = apply_real_weight_89(gradients, row, hessian);
      hessian_range = extend_range_90(hessian_range, hessian, frequency);
      gradient = apply_real_weight_89(gradients, row, gradient);
      gradient_range = extend_range_90(gradient_range, gradient, frequency);
    }
  }
  if ((!!(summation.totals))) {
    _accumulate_loss_587(summation.totals, loss, warp_results);
  }
  if ((!!(ranges))) {
    accumulate_range_594(ranges, hessian_range, warp_results);
    accumulate_range_594((ranges + 3), gradient_range, warp_results);
  }
}
__device__ double log_loss_596(double y, double raw, LossParams params) {
  return log_206((1.0 + exp_76(((1.0 - (2.0 * y)) * raw))));
}
__device__ double other_class_probability_598(double y, double raw) {
  return (static_cast<double>(1.0) / static_cast<double>((1.0 + exp_76((((2.0 * y) - 1.0) * raw)))));
}
__device__ double log_loss_gradient_597(double y, double raw, LossParams params) {
  return ((1.0 - (2.0 * y)) * other_class_probability_598(y, raw));
}
__device__ double log_loss_hessian_599(double y, double raw, LossParams params) {
  double probability = other_class_probability_598(y, raw);
  return (probability * (1.0 - probability));
}
__device__ void store_warp_result_603(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_602(long long value, long long* warp_results) {
  int warp;
  store_warp_result_603(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_601(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_602(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
__device__ long long sum_warp_results_606(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_605(long long value, long long* warp_results) {
  store_warp_result_603(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_606(warp_results, 8);
}
__device__ void accumulate_sum_604(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_sum = reduce_block_sum_605(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicAdd(&totals[index], (unsigned long long)(block_sum));
  }
}
__device__ void _accumulate_loss_600(unsigned long long* totals, PartialLoss partial, long long* warp_results) {
  accumulate_max_601(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_604(totals, 1, partial.total_loss, warp_results);
  accumulate_sum_604(totals, 2, partial.total_weight, warp_results);
  accumulate_sum_604(totals, 3, partial.in_bag_loss, warp_results);
  accumulate_sum_604(totals, 4, partial.in_bag_weight, warp_results);
}
__device__ void accumulate_range_607(unsigned long long* totals, PartialRange partial, long long* warp_results) {
  accumulate_max_601(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_604(totals, 1, partial.exponent_sum, warp_results);
  accumulate_sum_604(totals, 2, partial.n_nonzero, warp_results);
}
extern "C" __global__ __launch_bounds__(256,2) void evaluate_log_loss(long long n_rows, double* targets_values, unsigned char* targets_labels, double* predictions, LossParams params, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* leaf_values, int* summation_quantized_weights, int* summation_frequency_weights, int* summation_in_bag_frequency_weights, long long summation_headroom_bits, long long* summation_exponent_hint, unsigned long long* summation_totals, long long* summation_first_totals, double* gradients_values, double* gradients_hessians, double* gradients_real_weights, long long gradients_encoding, int* frequency_weights, unsigned long long* ranges, double* gradient_width, GradientScales scales) {
  GradientSource gradients = {gradients_values, gradients_hessians, gradients_real_weights, gradients_encoding};
  LossSummation summation = {summation_quantized_weights, summation_frequency_weights, summation_in_bag_frequency_weights, summation_headroom_bits, summation_exponent_hint, summation_totals, summation_first_totals};
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  Targets targets = {targets_values, targets_labels};
   __shared__ long long evaluate_log_loss_shared1[8];
  long long row;
  double target;
  double prediction;
  double row_loss;
  double gradient;
  double hessian;
  int frequency;
  long long* warp_results = evaluate_log_loss_shared1;
  long long exponent = 0ll;
  if ((!!(summation.totals))) {
    exponent = _select_exponent_519(summation);
    if (_is_already_summed_520(summation, exponent)) {
      return;
    }
  }
  LossParams gradient_params = params;
  if ((!!(gradient_width))) {
    gradient_params = (LossParams{params.parameter, gradient_width[0]});
  }
  PartialLoss loss = (PartialLoss{(long long)(0), (long long)(0), (long long)(0), (long long)(0), (long long)(0)});
  PartialRange hessian_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  PartialRange gradient_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    target = load_target_102(targets, row);
    prediction = predictions[row];
    if ((!!(leaf_values))) {
      { double &_tmp_2 = prediction; _tmp_2 = (_tmp_2 + leaf_values[load_node_index_101(leaves, row)]); }
      predictions[row] = prediction;
    }
    if ((!!(summation.totals))) {
      row_loss = log_loss_596(target, prediction, params);
      loss = _add_loss_522(loss, row_loss, summation, exponent, row);
    }
    if ((true && (!!(gradients.values)))) {
      gradient = (log_loss_gradient_597(target, prediction, gradient_params) * scales.gradient);
      gradients.values[row] = gradient;
      hessian = derive_hessian_87(gradients.encoding, gradient);
      if ((gradients.encoding == 0ll)) {
        hessian = (log_loss_hessian_599(target, prediction, gradient_params) * scales.hessian);
        gradients.hessians[row] = hessian;
      }
      frequency = load_weight_84(frequency_weights, row);
      hessian = apply_real_weight_89(gradients, row, hessian);
      hessian_range = extend_range_90(hessian_range, hessian, frequency);
      gradient = apply_real_weight_89(gradients, row, gradient);
      gradient_range = extend_range_90(gradient_range, gradient, frequency);
    }
  }
  if ((!!(summation.totals))) {
    _accumulate_loss_600(summation.totals, loss, warp_results);
  }
  if ((!!(ranges))) {
    accumulate_range_607(ranges, hessian_range, warp_results);
    accumulate_range_607((ranges + 3), gradient_range, warp_results);
  }
}
__device__ double exponential_609(double y, double raw, LossParams params) {
  return bounded_exp_560(((1.0 - (2.0 * y)) * raw), 1.0);
}
__device__ double exponential_gradient_610(double y, double raw, LossParams params) {
  return ((1.0 - (2.0 * y)) * exponential_609(y, raw, params));
}
__device__ void store_warp_result_614(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_613(long long value, long long* warp_results) {
  int warp;
  store_warp_result_614(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_612(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_613(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
__device__ long long sum_warp_results_617(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_616(long long value, long long* warp_results) {
  store_warp_result_614(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_617(warp_results, 8);
}
__device__ void accumulate_sum_615(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_sum = reduce_block_sum_616(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicAdd(&totals[index], (unsigned long long)(block_sum));
  }
}
__device__ void _accumulate_loss_611(unsigned long long* totals, PartialLoss partial, long long* warp_results) {
  accumulate_max_612(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_615(totals, 1, partial.total_loss, warp_results);
  accumulate_sum_615(totals, 2, partial.total_weight, warp_results);
  accumulate_sum_615(totals, 3, partial.in_bag_loss, warp_results);
  accumulate_sum_615(totals, 4, partial.in_bag_weight, warp_results);
}
__device__ void accumulate_range_618(unsigned long long* totals, PartialRange partial, long long* warp_results) {
  accumulate_max_612(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_615(totals, 1, partial.exponent_sum, warp_results);
  accumulate_sum_615(totals, 2, partial.n_nonzero, warp_results);
}
extern "C" __global__ __launch_bounds__(256,2) void evaluate_exponential(long long n_rows, double* targets_values, unsigned char* targets_labels, double* predictions, LossParams params, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* leaf_values, int* summation_quantized_weights, int* summation_frequency_weights, int* summation_in_bag_frequency_weights, long long summation_headroom_bits, long long* summation_exponent_hint, unsigned long long* summation_totals, long long* summation_first_totals, double* gradients_values, double* gradients_hessians, double* gradients_real_weights, long long gradients_encoding, int* frequency_weights, unsigned long long* ranges, double* gradient_width, GradientScales scales) {
  GradientSource gradients = {gradients_values, gradients_hessians, gradients_real_weights, gradients_encoding};
  LossSummation summation = {summation_quantized_weights, summation_frequency_weights, summation_in_bag_frequency_weights, summation_headroom_bits, summation_exponent_hint, summation_totals, summation_first_totals};
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  Targets targets = {targets_values, targets_labels};
   __shared__ long long evaluate_exponential_shared1[8];
  long long row;
  double target;
  double prediction;
  double row_loss;
  double gradient;
  double hessian;
  int frequency;
  long long* warp_results = evaluate_exponential_shared1;
  long long exponent = 0ll;
  if ((!!(summation.totals))) {
    exponent = _select_exponent_519(summation);
    if (_is_already_summed_520(summation, exponent)) {
      return;
    }
  }
  LossParams gradient_params = params;
  if ((!!(gradient_width))) {
    gradient_params = (LossParams{params.parameter, gradient_width[0]});
  }
  PartialLoss loss = (PartialLoss{(long long)(0), (long long)(0), (long long)(0), (long long)(0), (long long)(0)});
  PartialRange hessian_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  PartialRange gradient_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    target = load_target_102(targets, row);
    prediction = predictions[row];
    if ((!!(leaf_values))) {
      { double &_tmp_2 = prediction; _tmp_2 = (_tmp_2 + leaf_values[load_node_index_101(leaves, row)]); }
      predictions[row] = prediction;
    }
    if ((!!(summation.totals))) {
      row_loss = exponential_609(target, prediction, params);
      loss = _add_loss_522(loss, row_loss, summation, exponent, row);
    }
    if ((true && (!!(gradients.values)))) {
      gradient = (exponential_gradient_610(target, prediction, gradient_params) * scales.gradient);
      gradients.values[row] = gradient;
      hessian = derive_hessian_87(gradients.encoding, gradient);
      if ((gradients.encoding == 0ll)) {
        hessian = (exponential_609(target, prediction, gradient_params) * scales.hessian);
        gradients.hessians[row] = hessian;
      }
      frequency = load_weight_84(frequency_weights, row);
      hessian = apply_real_weight_89(gradients, row, hessian);
      hessian_range = extend_range_90(hessian_range, hessian, frequency);
      gradient = apply_real_weight_89(gradients, row, gradient);
      gradient_range = extend_range_90(gradient_range, gradient, frequency);
    }
  }
  if ((!!(summation.totals))) {
    _accumulate_loss_611(summation.totals, loss, warp_results);
  }
  if ((!!(ranges))) {
    accumulate_range_618(ranges, hessian_range, warp_results);
    accumulate_range_618((ranges + 3), gradient_range, warp_results);
  }
}
__device__ double cross_entropy_620(double y, double probability_of_y, LossParams params) {
  return (-log_206(probability_of_y));
}
__device__ void store_warp_result_624(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_623(long long value, long long* warp_results) {
  int warp;
  store_warp_result_624(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_622(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_623(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
__device__ long long sum_warp_results_627(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_626(long long value, long long* warp_results) {
  store_warp_result_624(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_627(warp_results, 8);
}
__device__ void accumulate_sum_625(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_sum = reduce_block_sum_626(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicAdd(&totals[index], (unsigned long long)(block_sum));
  }
}
__device__ void _accumulate_loss_621(unsigned long long* totals, PartialLoss partial, long long* warp_results) {
  accumulate_max_622(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_625(totals, 1, partial.total_loss, warp_results);
  accumulate_sum_625(totals, 2, partial.total_weight, warp_results);
  accumulate_sum_625(totals, 3, partial.in_bag_loss, warp_results);
  accumulate_sum_625(totals, 4, partial.in_bag_weight, warp_results);
}
__device__ void accumulate_range_628(unsigned long long* totals, PartialRange partial, long long* warp_results) {
  accumulate_max_622(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_625(totals, 1, partial.exponent_sum, warp_results);
  accumulate_sum_625(totals, 2, partial.n_nonzero, warp_results);
}
extern "C" __global__ __launch_bounds__(256,2) void evaluate_cross_entropy(long long n_rows, double* targets_values, unsigned char* targets_labels, double* predictions, LossParams params, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* leaf_values, int* summation_quantized_weights, int* summation_frequency_weights, int* summation_in_bag_frequency_weights, long long summation_headroom_bits, long long* summation_exponent_hint, unsigned long long* summation_totals, long long* summation_first_totals, double* gradients_values, double* gradients_hessians, double* gradients_real_weights, long long gradients_encoding, int* frequency_weights, unsigned long long* ranges, double* gradient_width, GradientScales scales) {
  GradientSource gradients = {gradients_values, gradients_hessians, gradients_real_weights, gradients_encoding};
  LossSummation summation = {summation_quantized_weights, summation_frequency_weights, summation_in_bag_frequency_weights, summation_headroom_bits, summation_exponent_hint, summation_totals, summation_first_totals};
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  Targets targets = {targets_values, targets_labels};
   __shared__ long long evaluate_cross_entropy_shared1[8];
  long long row;
  double target;
  double prediction;
  double row_loss;
  double gradient;
  double hessian;
  int frequency;
  long long* warp_results = evaluate_cross_entropy_shared1;
  long long exponent = 0ll;
  if ((!!(summation.totals))) {
    exponent = _select_exponent_519(summation);
    if (_is_already_summed_520(summation, exponent)) {
      return;
    }
  }
  LossParams gradient_params = params;
  if ((!!(gradient_width))) {
    gradient_params = (LossParams{params.parameter, gradient_width[0]});
  }
  PartialLoss loss = (PartialLoss{(long long)(0), (long long)(0), (long long)(0), (long long)(0), (long long)(0)});
  PartialRange hessian_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  PartialRange gradient_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    target = load_target_102(targets, row);
    prediction = predictions[row];
    if ((!!(leaf_values))) {
      { double &_tmp_2 = prediction; _tmp_2 = (_tmp_2 + leaf_values[load_node_index_101(leaves, row)]); }
      predictions[row] = prediction;
    }
    if ((!!(summation.totals))) {
      row_loss = cross_entropy_620(target, prediction, params);
      loss = _add_loss_522(loss, row_loss, summation, exponent, row);
    }
    if ((true && (!!(gradients.values)))) {
      gradient = (softmax_gradient_86(target, prediction, gradient_params) * scales.gradient);
      gradients.values[row] = gradient;
      hessian = derive_hessian_87(gradients.encoding, gradient);
      if ((gradients.encoding == 0ll)) {
        hessian = (softmax_hessian_88(target, prediction, gradient_params) * scales.hessian);
        gradients.hessians[row] = hessian;
      }
      frequency = load_weight_84(frequency_weights, row);
      hessian = apply_real_weight_89(gradients, row, hessian);
      hessian_range = extend_range_90(hessian_range, hessian, frequency);
      gradient = apply_real_weight_89(gradients, row, gradient);
      gradient_range = extend_range_90(gradient_range, gradient, frequency);
    }
  }
  if ((!!(summation.totals))) {
    _accumulate_loss_621(summation.totals, loss, warp_results);
  }
  if ((!!(ranges))) {
    accumulate_range_628(ranges, hessian_range, warp_results);
    accumulate_range_628((ranges + 3), gradient_range, warp_results);
  }
}
__device__ double _standardize_log_time_631(double y, double raw, LossParams params) {
  return clip_77((((absolute_107(y) - 1024.0) + raw) * params.parameter), -600.0, 600.0);
}
__device__ double aft_630(double y, double raw, LossParams params) {
  double z = _standardize_log_time_631(y, raw, params);
  double event = (double)((y > 0.0));
  return (((1.0 + event) * log_206((1.0 + exp_76(z)))) - (event * z));
}
__device__ double aft_gradient_632(double y, double raw, LossParams params) {
  double probability = other_class_probability_598(0.0, _standardize_log_time_631(y, raw, params));
  return (where_78((y > 0.0), ((2.0 * probability) - 1.0), probability) * params.parameter);
}
__device__ double aft_hessian_approximation_633(double y, double raw, LossParams params) {
  double probability = other_class_probability_598(0.0, _standardize_log_time_631(y, raw, params));
  double curvature = where_78((y > 0.0), 0.3333333333333333, (probability * (1.0 - (probability * 0.6666666666666666))));
  return (curvature * (params.parameter * params.parameter));
}
__device__ void store_warp_result_637(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_636(long long value, long long* warp_results) {
  int warp;
  store_warp_result_637(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_635(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_636(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
__device__ long long sum_warp_results_640(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_639(long long value, long long* warp_results) {
  store_warp_result_637(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_640(warp_results, 8);
}
__device__ void accumulate_sum_638(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_sum = reduce_block_sum_639(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicAdd(&totals[index], (unsigned long long)(block_sum));
  }
}
__device__ void _accumulate_loss_634(unsigned long long* totals, PartialLoss partial, long long* warp_results) {
  accumulate_max_635(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_638(totals, 1, partial.total_loss, warp_results);
  accumulate_sum_638(totals, 2, partial.total_weight, warp_results);
  accumulate_sum_638(totals, 3, partial.in_bag_loss, warp_results);
  accumulate_sum_638(totals, 4, partial.in_bag_weight, warp_results);
}
__device__ void accumulate_range_641(unsigned long long* totals, PartialRange partial, long long* warp_results) {
  accumulate_max_635(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_638(totals, 1, partial.exponent_sum, warp_results);
  accumulate_sum_638(totals, 2, partial.n_nonzero, warp_results);
}
extern "C" __global__ __launch_bounds__(256,2) void evaluate_aft(long long n_rows, double* targets_values, unsigned char* targets_labels, double* predictions, LossParams params, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* leaf_values, int* summation_quantized_weights, int* summation_frequency_weights, int* summation_in_bag_frequency_weights, long long summation_headroom_bits, long long* summation_exponent_hint, unsigned long long* summation_totals, long long* summation_first_totals, double* gradients_values, double* gradients_hessians, double* gradients_real_weights, long long gradients_encoding, int* frequency_weights, unsigned long long* ranges, double* gradient_width, GradientScales scales) {
  GradientSource gradients = {gradients_values, gradients_hessians, gradients_real_weights, gradients_encoding};
  LossSummation summation = {summation_quantized_weights, summation_frequency_weights, summation_in_bag_frequency_weights, summation_headroom_bits, summation_exponent_hint, summation_totals, summation_first_totals};
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  Targets targets = {targets_values, targets_labels};
   __shared__ long long evaluate_aft_shared1[8];
  long long row;
  double target;
  double prediction;
  double row_loss;
  double gradient;
  double hessian;
  int frequency;
  long long* warp_results = evaluate_aft_shared1;
  long long exponent = 0ll;
  if ((!!(summation.totals))) {
    exponent = _select_exponent_519(summation);
    if (_is_already_summed_520(summation, exponent)) {
      return;
    }
  }
  LossParams gradient_params = params;
  if ((!!(gradient_width))) {
    gradient_params = (LossParams{params.parameter, gradient_width[0]});
  }
  PartialLoss loss = (PartialLoss{(long long)(0), (long long)(0), (long long)(0), (long long)(0), (long long)(0)});
  PartialRange hessian_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  PartialRange gradient_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    target = load_target_102(targets, row);
    prediction = predictions[row];
    if ((!!(leaf_values))) {
      { double &_tmp_2 = prediction; _tmp_2 = (_tmp_2 + leaf_values[load_node_index_101(leaves, row)]); }
      predictions[row] = prediction;
    }
    if ((!!(summation.totals))) {
      row_loss = aft_630(target, prediction, params);
      loss = _add_loss_522(loss, row_loss, summation, exponent, row);
    }
    if ((true && (!!(gradients.values)))) {
      gradient = (aft_gradient_632(target, prediction, gradient_params) * scales.gradient);
      gradients.values[row] = gradient;
      hessian = derive_hessian_87(gradients.encoding, gradient);
      if ((gradients.encoding == 0ll)) {
        hessian = (aft_hessian_approximation_633(target, prediction, gradient_params) * scales.hessian);
        gradients.hessians[row] = hessian;
      }
      frequency = load_weight_84(frequency_weights, row);
      hessian = apply_real_weight_89(gradients, row, hessian);
      hessian_range = extend_range_90(hessian_range, hessian, frequency);
      gradient = apply_real_weight_89(gradients, row, gradient);
      gradient_range = extend_range_90(gradient_range, gradient, frequency);
    }
  }
  if ((!!(summation.totals))) {
    _accumulate_loss_634(summation.totals, loss, warp_results);
  }
  if ((!!(ranges))) {
    accumulate_range_641(ranges, hessian_range, warp_results);
    accumulate_range_641((ranges + 3), gradient_range, warp_results);
  }
}
__device__ double log_scaled_residual_643(double y, double raw, LossParams params) {
  return log_206((1.0 + (absolute_107((raw - y)) * (static_cast<double>(1.0) / static_cast<double>(params.width)))));
}
__device__ void store_warp_result_647(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_646(long long value, long long* warp_results) {
  int warp;
  store_warp_result_647(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_645(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_646(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
__device__ long long sum_warp_results_650(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_649(long long value, long long* warp_results) {
  store_warp_result_647(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_650(warp_results, 8);
}
__device__ void accumulate_sum_648(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_sum = reduce_block_sum_649(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicAdd(&totals[index], (unsigned long long)(block_sum));
  }
}
__device__ void _accumulate_loss_644(unsigned long long* totals, PartialLoss partial, long long* warp_results) {
  accumulate_max_645(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_648(totals, 1, partial.total_loss, warp_results);
  accumulate_sum_648(totals, 2, partial.total_weight, warp_results);
  accumulate_sum_648(totals, 3, partial.in_bag_loss, warp_results);
  accumulate_sum_648(totals, 4, partial.in_bag_weight, warp_results);
}
__device__ void accumulate_range_651(unsigned long long* totals, PartialRange partial, long long* warp_results) {
  accumulate_max_645(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_648(totals, 1, partial.exponent_sum, warp_results);
  accumulate_sum_648(totals, 2, partial.n_nonzero, warp_results);
}
extern "C" __global__ __launch_bounds__(256,2) void evaluate_log_scaled_residual(long long n_rows, double* targets_values, unsigned char* targets_labels, double* predictions, LossParams params, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* leaf_values, int* summation_quantized_weights, int* summation_frequency_weights, int* summation_in_bag_frequency_weights, long long summation_headroom_bits, long long* summation_exponent_hint, unsigned long long* summation_totals, long long* summation_first_totals, double* gradients_values, double* gradients_hessians, double* gradients_real_weights, long long gradients_encoding, int* frequency_weights, unsigned long long* ranges, double* gradient_width, GradientScales scales) {
  GradientSource gradients = {gradients_values, gradients_hessians, gradients_real_weights, gradients_encoding};
  LossSummation summation = {summation_quantized_weights, summation_frequency_weights, summation_in_bag_frequency_weights, summation_headroom_bits, summation_exponent_hint, summation_totals, summation_first_totals};
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  Targets targets = {targets_values, targets_labels};
   __shared__ long long evaluate_log_scaled_residual_shared1[8];
  long long row;
  double target;
  double prediction;
  double row_loss;
  double gradient;
  double hessian;
  int frequency;
  long long* warp_results = evaluate_log_scaled_residual_shared1;
  long long exponent = 0ll;
  if ((!!(summation.totals))) {
    exponent = _select_exponent_519(summation);
    if (_is_already_summed_520(summation, exponent)) {
      return;
    }
  }
  LossParams gradient_params = params;
  if ((!!(gradient_width))) {
    gradient_params = (LossParams{params.parameter, gradient_width[0]});
  }
  PartialLoss loss = (PartialLoss{(long long)(0), (long long)(0), (long long)(0), (long long)(0), (long long)(0)});
  PartialRange hessian_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  PartialRange gradient_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    target = load_target_102(targets, row);
    prediction = predictions[row];
    if ((!!(leaf_values))) {
      { double &_tmp_2 = prediction; _tmp_2 = (_tmp_2 + leaf_values[load_node_index_101(leaves, row)]); }
      predictions[row] = prediction;
    }
    if ((!!(summation.totals))) {
      row_loss = log_scaled_residual_643(target, prediction, params);
      loss = _add_loss_522(loss, row_loss, summation, exponent, row);
    }
    if ((false && (!!(gradients.values)))) {
      gradient = (log_scaled_residual_643(target, prediction, gradient_params) * scales.gradient);
      gradients.values[row] = gradient;
      hessian = derive_hessian_87(gradients.encoding, gradient);
      if ((gradients.encoding == 0ll)) {
        hessian = (log_scaled_residual_643(target, prediction, gradient_params) * scales.hessian);
        gradients.hessians[row] = hessian;
      }
      frequency = load_weight_84(frequency_weights, row);
      hessian = apply_real_weight_89(gradients, row, hessian);
      hessian_range = extend_range_90(hessian_range, hessian, frequency);
      gradient = apply_real_weight_89(gradients, row, gradient);
      gradient_range = extend_range_90(gradient_range, gradient, frequency);
    }
  }
  if ((!!(summation.totals))) {
    _accumulate_loss_644(summation.totals, loss, warp_results);
  }
  if ((!!(ranges))) {
    accumulate_range_651(ranges, hessian_range, warp_results);
    accumulate_range_651((ranges + 3), gradient_range, warp_results);
  }
}
__device__ double squared_z_score_653(double residual, double log_std, LossParams params) {
  double inverse_std = bounded_exp_560(log_std, -1.0);
  double z_score = clip_77((residual * inverse_std), -1e+100, 1e+100);
  double min_z_score = clip_77((params.width * inverse_std), 0.0, 1e+100);
  return ((z_score * z_score) + (min_z_score * min_z_score));
}
__device__ double mean_gradient_654(double residual, double log_std, LossParams params) {
  return ((-residual) * bounded_exp_560(log_std, -1.0));
}
__device__ double mean_hessian_655(double residual, double log_std, LossParams params) {
  return (params.parameter * bounded_exp_560(log_std, -1.0));
}
__device__ void store_warp_result_659(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_658(long long value, long long* warp_results) {
  int warp;
  store_warp_result_659(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_657(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_658(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
__device__ long long sum_warp_results_662(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_661(long long value, long long* warp_results) {
  store_warp_result_659(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_662(warp_results, 8);
}
__device__ void accumulate_sum_660(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_sum = reduce_block_sum_661(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicAdd(&totals[index], (unsigned long long)(block_sum));
  }
}
__device__ void _accumulate_loss_656(unsigned long long* totals, PartialLoss partial, long long* warp_results) {
  accumulate_max_657(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_660(totals, 1, partial.total_loss, warp_results);
  accumulate_sum_660(totals, 2, partial.total_weight, warp_results);
  accumulate_sum_660(totals, 3, partial.in_bag_loss, warp_results);
  accumulate_sum_660(totals, 4, partial.in_bag_weight, warp_results);
}
__device__ void accumulate_range_663(unsigned long long* totals, PartialRange partial, long long* warp_results) {
  accumulate_max_657(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_660(totals, 1, partial.exponent_sum, warp_results);
  accumulate_sum_660(totals, 2, partial.n_nonzero, warp_results);
}
extern "C" __global__ __launch_bounds__(256,2) void evaluate_squared_z_score(long long n_rows, double* targets_values, unsigned char* targets_labels, double* predictions, LossParams params, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* leaf_values, int* summation_quantized_weights, int* summation_frequency_weights, int* summation_in_bag_frequency_weights, long long summation_headroom_bits, long long* summation_exponent_hint, unsigned long long* summation_totals, long long* summation_first_totals, double* gradients_values, double* gradients_hessians, double* gradients_real_weights, long long gradients_encoding, int* frequency_weights, unsigned long long* ranges, double* gradient_width, GradientScales scales) {
  GradientSource gradients = {gradients_values, gradients_hessians, gradients_real_weights, gradients_encoding};
  LossSummation summation = {summation_quantized_weights, summation_frequency_weights, summation_in_bag_frequency_weights, summation_headroom_bits, summation_exponent_hint, summation_totals, summation_first_totals};
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  Targets targets = {targets_values, targets_labels};
   __shared__ long long evaluate_squared_z_score_shared1[8];
  long long row;
  double target;
  double prediction;
  double row_loss;
  double gradient;
  double hessian;
  int frequency;
  long long* warp_results = evaluate_squared_z_score_shared1;
  long long exponent = 0ll;
  if ((!!(summation.totals))) {
    exponent = _select_exponent_519(summation);
    if (_is_already_summed_520(summation, exponent)) {
      return;
    }
  }
  LossParams gradient_params = params;
  if ((!!(gradient_width))) {
    gradient_params = (LossParams{params.parameter, gradient_width[0]});
  }
  PartialLoss loss = (PartialLoss{(long long)(0), (long long)(0), (long long)(0), (long long)(0), (long long)(0)});
  PartialRange hessian_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  PartialRange gradient_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    target = load_target_102(targets, row);
    prediction = predictions[row];
    if ((!!(leaf_values))) {
      { double &_tmp_2 = prediction; _tmp_2 = (_tmp_2 + leaf_values[load_node_index_101(leaves, row)]); }
      predictions[row] = prediction;
    }
    if ((!!(summation.totals))) {
      row_loss = squared_z_score_653(target, prediction, params);
      loss = _add_loss_522(loss, row_loss, summation, exponent, row);
    }
    if ((true && (!!(gradients.values)))) {
      gradient = (mean_gradient_654(target, prediction, gradient_params) * scales.gradient);
      gradients.values[row] = gradient;
      hessian = derive_hessian_87(gradients.encoding, gradient);
      if ((gradients.encoding == 0ll)) {
        hessian = (mean_hessian_655(target, prediction, gradient_params) * scales.hessian);
        gradients.hessians[row] = hessian;
      }
      frequency = load_weight_84(frequency_weights, row);
      hessian = apply_real_weight_89(gradients, row, hessian);
      hessian_range = extend_range_90(hessian_range, hessian, frequency);
      gradient = apply_real_weight_89(gradients, row, gradient);
      gradient_range = extend_range_90(gradient_range, gradient, frequency);
    }
  }
  if ((!!(summation.totals))) {
    _accumulate_loss_656(summation.totals, loss, warp_results);
  }
  if ((!!(ranges))) {
    accumulate_range_663(ranges, hessian_range, warp_results);
    accumulate_range_663((ranges + 3), gradient_range, warp_results);
  }
}
__device__ double shifted_log_std_665(double residual, double log_std, LossParams params) {
  return (log_std + 300.0);
}
__device__ double _clip_squared_z_score_667(double residual, double log_std, LossParams params) {
  return clip_77(squared_z_score_653(residual, log_std, params), 0.0, 1000000.0);
}
__device__ double log_std_gradient_666(double residual, double log_std, LossParams params) {
  return ((1.0 - _clip_squared_z_score_667(residual, log_std, params)) * 0.08333333333333333);
}
__device__ double log_std_hessian_668(double residual, double log_std, LossParams params) {
  double squared = _clip_squared_z_score_667(residual, log_std, params);
  return ((1.0 + (2.0 * squared)) * 0.020833333333333332);
}
__device__ void store_warp_result_672(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_671(long long value, long long* warp_results) {
  int warp;
  store_warp_result_672(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_670(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_671(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
__device__ long long sum_warp_results_675(long long* warp_results, int n_warps) {
  int warp;
  long long total = 0ll;
  for (int __it = 0, __stop = n_warps, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    { long long &_tmp_1 = total; _tmp_1 = (_tmp_1 + warp_results[warp]); }
  }
  return total;
}
__device__ long long reduce_block_sum_674(long long value, long long* warp_results) {
  store_warp_result_672(reduce_warp_sum_45(value), warp_results);
  return sum_warp_results_675(warp_results, 8);
}
__device__ void accumulate_sum_673(unsigned long long* totals, int index, long long value, long long* warp_results) {
  long long block_sum = reduce_block_sum_674(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicAdd(&totals[index], (unsigned long long)(block_sum));
  }
}
__device__ void _accumulate_loss_669(unsigned long long* totals, PartialLoss partial, long long* warp_results) {
  accumulate_max_670(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_673(totals, 1, partial.total_loss, warp_results);
  accumulate_sum_673(totals, 2, partial.total_weight, warp_results);
  accumulate_sum_673(totals, 3, partial.in_bag_loss, warp_results);
  accumulate_sum_673(totals, 4, partial.in_bag_weight, warp_results);
}
__device__ void accumulate_range_676(unsigned long long* totals, PartialRange partial, long long* warp_results) {
  accumulate_max_670(totals, 0, partial.max_bits, warp_results);
  accumulate_sum_673(totals, 1, partial.exponent_sum, warp_results);
  accumulate_sum_673(totals, 2, partial.n_nonzero, warp_results);
}
extern "C" __global__ __launch_bounds__(256,2) void evaluate_shifted_log_std(long long n_rows, double* targets_values, unsigned char* targets_labels, double* predictions, LossParams params, unsigned char* leaves_uint8s, short* leaves_int16s, int* leaves_int32s, double* leaf_values, int* summation_quantized_weights, int* summation_frequency_weights, int* summation_in_bag_frequency_weights, long long summation_headroom_bits, long long* summation_exponent_hint, unsigned long long* summation_totals, long long* summation_first_totals, double* gradients_values, double* gradients_hessians, double* gradients_real_weights, long long gradients_encoding, int* frequency_weights, unsigned long long* ranges, double* gradient_width, GradientScales scales) {
  GradientSource gradients = {gradients_values, gradients_hessians, gradients_real_weights, gradients_encoding};
  LossSummation summation = {summation_quantized_weights, summation_frequency_weights, summation_in_bag_frequency_weights, summation_headroom_bits, summation_exponent_hint, summation_totals, summation_first_totals};
  NodeIndices leaves = {leaves_uint8s, leaves_int16s, leaves_int32s};
  Targets targets = {targets_values, targets_labels};
   __shared__ long long evaluate_shifted_log_std_shared1[8];
  long long row;
  double target;
  double prediction;
  double row_loss;
  double gradient;
  double hessian;
  int frequency;
  long long* warp_results = evaluate_shifted_log_std_shared1;
  long long exponent = 0ll;
  if ((!!(summation.totals))) {
    exponent = _select_exponent_519(summation);
    if (_is_already_summed_520(summation, exponent)) {
      return;
    }
  }
  LossParams gradient_params = params;
  if ((!!(gradient_width))) {
    gradient_params = (LossParams{params.parameter, gradient_width[0]});
  }
  PartialLoss loss = (PartialLoss{(long long)(0), (long long)(0), (long long)(0), (long long)(0), (long long)(0)});
  PartialRange hessian_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  PartialRange gradient_range = (PartialRange{(long long)(0), (long long)(0), (long long)(0)});
  for (long long __it = get_global_thread_index_11(), __stop = n_rows, __step = get_global_thread_count_55(); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    target = load_target_102(targets, row);
    prediction = predictions[row];
    if ((!!(leaf_values))) {
      { double &_tmp_2 = prediction; _tmp_2 = (_tmp_2 + leaf_values[load_node_index_101(leaves, row)]); }
      predictions[row] = prediction;
    }
    if ((!!(summation.totals))) {
      row_loss = shifted_log_std_665(target, prediction, params);
      loss = _add_loss_522(loss, row_loss, summation, exponent, row);
    }
    if ((true && (!!(gradients.values)))) {
      gradient = (log_std_gradient_666(target, prediction, gradient_params) * scales.gradient);
      gradients.values[row] = gradient;
      hessian = derive_hessian_87(gradients.encoding, gradient);
      if ((gradients.encoding == 0ll)) {
        hessian = (log_std_hessian_668(target, prediction, gradient_params) * scales.hessian);
        gradients.hessians[row] = hessian;
      }
      frequency = load_weight_84(frequency_weights, row);
      hessian = apply_real_weight_89(gradients, row, hessian);
      hessian_range = extend_range_90(hessian_range, hessian, frequency);
      gradient = apply_real_weight_89(gradients, row, gradient);
      gradient_range = extend_range_90(gradient_range, gradient, frequency);
    }
  }
  if ((!!(summation.totals))) {
    _accumulate_loss_669(summation.totals, loss, warp_results);
  }
  if ((!!(ranges))) {
    accumulate_range_676(ranges, hessian_range, warp_results);
    accumulate_range_676((ranges + 3), gradient_range, warp_results);
  }
}
__device__ double compute_squared_error_678(double y, double prediction) {
  return ((y - prediction) * (y - prediction));
}
__device__ void store_warp_result_681(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_680(long long value, long long* warp_results) {
  int warp;
  store_warp_result_681(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_679(unsigned long long* totals, long long index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_680(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void compute_squared_error_terms(long long rows_n_rows, long long rows_n_outputs, double* rows_y, long long rows_is_multiclass, double* rows_predictions, double* rows_real_weights, long long rows_n_terms, double* rows_terms, unsigned long long* rows_sums, long long selects_true_class) {
  MetricRows rows = {rows_n_rows, rows_n_outputs, rows_y, rows_is_multiclass, rows_predictions, rows_real_weights, rows_n_terms, rows_terms, rows_sums};
   __shared__ long long compute_squared_error_terms_shared1[8];
  long long row;
  long long output;
  double prediction;
  double term;
  long long* warp_results = compute_squared_error_terms_shared1;
  long long max_bits = 0ll;
  for (long long __it = _get_first_row_444(rows), __stop = rows.n_rows, __step = _get_row_stride_445(rows); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    output = ((selects_true_class != 0ll) ? (long long)(rows.y[row]) : _get_term_index_450(rows));
    prediction = rows.predictions[((output * rows.n_rows) + row)];
    term = compute_squared_error_678(_load_target_447(rows, output, row), prediction);
    max_bits = _store_term_449(rows, row, term, max_bits);
  }
  accumulate_max_679(rows.sums, (2ll * _get_term_index_450(rows)), max_bits, warp_results);
}
__device__ double compute_absolute_error_683(double y, double prediction) {
  return absolute_107((y - prediction));
}
__device__ void store_warp_result_686(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_685(long long value, long long* warp_results) {
  int warp;
  store_warp_result_686(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_684(unsigned long long* totals, long long index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_685(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void compute_absolute_error_terms(long long rows_n_rows, long long rows_n_outputs, double* rows_y, long long rows_is_multiclass, double* rows_predictions, double* rows_real_weights, long long rows_n_terms, double* rows_terms, unsigned long long* rows_sums, long long selects_true_class) {
  MetricRows rows = {rows_n_rows, rows_n_outputs, rows_y, rows_is_multiclass, rows_predictions, rows_real_weights, rows_n_terms, rows_terms, rows_sums};
   __shared__ long long compute_absolute_error_terms_shared1[8];
  long long row;
  long long output;
  double prediction;
  double term;
  long long* warp_results = compute_absolute_error_terms_shared1;
  long long max_bits = 0ll;
  for (long long __it = _get_first_row_444(rows), __stop = rows.n_rows, __step = _get_row_stride_445(rows); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    output = ((selects_true_class != 0ll) ? (long long)(rows.y[row]) : _get_term_index_450(rows));
    prediction = rows.predictions[((output * rows.n_rows) + row)];
    term = compute_absolute_error_683(_load_target_447(rows, output, row), prediction);
    max_bits = _store_term_449(rows, row, term, max_bits);
  }
  accumulate_max_684(rows.sums, (2ll * _get_term_index_450(rows)), max_bits, warp_results);
}
__device__ double compute_relative_error_688(double y, double prediction) {
  return (static_cast<double>(absolute_107((y - prediction))) / static_cast<double>(where_78((absolute_107(y) < 2.220446049250313e-16), 2.220446049250313e-16, absolute_107(y))));
}
__device__ void store_warp_result_691(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_690(long long value, long long* warp_results) {
  int warp;
  store_warp_result_691(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_689(unsigned long long* totals, long long index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_690(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void compute_relative_error_terms(long long rows_n_rows, long long rows_n_outputs, double* rows_y, long long rows_is_multiclass, double* rows_predictions, double* rows_real_weights, long long rows_n_terms, double* rows_terms, unsigned long long* rows_sums, long long selects_true_class) {
  MetricRows rows = {rows_n_rows, rows_n_outputs, rows_y, rows_is_multiclass, rows_predictions, rows_real_weights, rows_n_terms, rows_terms, rows_sums};
   __shared__ long long compute_relative_error_terms_shared1[8];
  long long row;
  long long output;
  double prediction;
  double term;
  long long* warp_results = compute_relative_error_terms_shared1;
  long long max_bits = 0ll;
  for (long long __it = _get_first_row_444(rows), __stop = rows.n_rows, __step = _get_row_stride_445(rows); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    output = ((selects_true_class != 0ll) ? (long long)(rows.y[row]) : _get_term_index_450(rows));
    prediction = rows.predictions[((output * rows.n_rows) + row)];
    term = compute_relative_error_688(_load_target_447(rows, output, row), prediction);
    max_bits = _store_term_449(rows, row, term, max_bits);
  }
  accumulate_max_689(rows.sums, (2ll * _get_term_index_450(rows)), max_bits, warp_results);
}
__device__ double compute_log_likelihood_693(double y, double probability) {
  return log_206(clip_77(where_78((y == 1.0), probability, (1.0 - probability)), 2.220446049250313e-16, 0.9999999999999998));
}
__device__ void store_warp_result_696(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_695(long long value, long long* warp_results) {
  int warp;
  store_warp_result_696(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_694(unsigned long long* totals, long long index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_695(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void compute_log_likelihood_terms(long long rows_n_rows, long long rows_n_outputs, double* rows_y, long long rows_is_multiclass, double* rows_predictions, double* rows_real_weights, long long rows_n_terms, double* rows_terms, unsigned long long* rows_sums, long long selects_true_class) {
  MetricRows rows = {rows_n_rows, rows_n_outputs, rows_y, rows_is_multiclass, rows_predictions, rows_real_weights, rows_n_terms, rows_terms, rows_sums};
   __shared__ long long compute_log_likelihood_terms_shared1[8];
  long long row;
  long long output;
  double prediction;
  double term;
  long long* warp_results = compute_log_likelihood_terms_shared1;
  long long max_bits = 0ll;
  for (long long __it = _get_first_row_444(rows), __stop = rows.n_rows, __step = _get_row_stride_445(rows); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    output = ((selects_true_class != 0ll) ? (long long)(rows.y[row]) : _get_term_index_450(rows));
    prediction = rows.predictions[((output * rows.n_rows) + row)];
    term = compute_log_likelihood_693(_load_target_447(rows, output, row), prediction);
    max_bits = _store_term_449(rows, row, term, max_bits);
  }
  accumulate_max_694(rows.sums, (2ll * _get_term_index_450(rows)), max_bits, warp_results);
}
__device__ double _divide_by_mean_699(double y, double prediction) {
  return (static_cast<double>(y) / static_cast<double>(where_78((prediction < 1e-150), 1e-150, prediction)));
}
__device__ double _bound_deviance_700(double half_deviance, double prediction) {
  return where_78((prediction > 0.0), clip_77((2.0 * half_deviance), 0.0, 1e+150), -1e+250);
}
__device__ double compute_poisson_deviance_698(double y, double prediction) {
  return _bound_deviance_700((((y * log_206(_divide_by_mean_699(y, prediction))) - y) + prediction), prediction);
}
__device__ void store_warp_result_703(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_702(long long value, long long* warp_results) {
  int warp;
  store_warp_result_703(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_701(unsigned long long* totals, long long index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_702(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void compute_poisson_deviance_terms(long long rows_n_rows, long long rows_n_outputs, double* rows_y, long long rows_is_multiclass, double* rows_predictions, double* rows_real_weights, long long rows_n_terms, double* rows_terms, unsigned long long* rows_sums, long long selects_true_class) {
  MetricRows rows = {rows_n_rows, rows_n_outputs, rows_y, rows_is_multiclass, rows_predictions, rows_real_weights, rows_n_terms, rows_terms, rows_sums};
   __shared__ long long compute_poisson_deviance_terms_shared1[8];
  long long row;
  long long output;
  double prediction;
  double term;
  long long* warp_results = compute_poisson_deviance_terms_shared1;
  long long max_bits = 0ll;
  for (long long __it = _get_first_row_444(rows), __stop = rows.n_rows, __step = _get_row_stride_445(rows); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    output = ((selects_true_class != 0ll) ? (long long)(rows.y[row]) : _get_term_index_450(rows));
    prediction = rows.predictions[((output * rows.n_rows) + row)];
    term = compute_poisson_deviance_698(_load_target_447(rows, output, row), prediction);
    max_bits = _store_term_449(rows, row, term, max_bits);
  }
  accumulate_max_701(rows.sums, (2ll * _get_term_index_450(rows)), max_bits, warp_results);
}
__device__ double compute_gamma_deviance_705(double y, double prediction) {
  double ratio = _divide_by_mean_699(y, prediction);
  return _bound_deviance_700(((ratio - 1.0) - log_206(ratio)), prediction);
}
__device__ void store_warp_result_708(long long value, long long* warp_results) {
  __syncthreads();
  if (((long long)(get_lane_index_9()) == 31ll)) {
    warp_results[get_warp_index_29()] = value;
  }
  __syncthreads();
}
__device__ long long reduce_block_max_707(long long value, long long* warp_results) {
  int warp;
  store_warp_result_708(reduce_warp_max_43(value), warp_results);
  for (int __it = 0, __stop = 8, __step = 1; __it < __stop; __it += __step) {
    warp = __it;
    value = (max(value, warp_results[warp]));
  }
  return value;
}
__device__ void accumulate_max_706(unsigned long long* totals, long long index, long long value, long long* warp_results) {
  long long block_max = reduce_block_max_707(value, warp_results);
  if (((long long)(get_thread_index_3()) == 0ll)) {
    atomicMax(&totals[index], (unsigned long long)(block_max));
  }
}
extern "C" __global__ __launch_bounds__(256,2) void compute_gamma_deviance_terms(long long rows_n_rows, long long rows_n_outputs, double* rows_y, long long rows_is_multiclass, double* rows_predictions, double* rows_real_weights, long long rows_n_terms, double* rows_terms, unsigned long long* rows_sums, long long selects_true_class) {
  MetricRows rows = {rows_n_rows, rows_n_outputs, rows_y, rows_is_multiclass, rows_predictions, rows_real_weights, rows_n_terms, rows_terms, rows_sums};
   __shared__ long long compute_gamma_deviance_terms_shared1[8];
  long long row;
  long long output;
  double prediction;
  double term;
  long long* warp_results = compute_gamma_deviance_terms_shared1;
  long long max_bits = 0ll;
  for (long long __it = _get_first_row_444(rows), __stop = rows.n_rows, __step = _get_row_stride_445(rows); __step >= 0 ? __it < __stop : __it > __stop; __it += __step) {
    row = __it;
    output = ((selects_true_class != 0ll) ? (long long)(rows.y[row]) : _get_term_index_450(rows));
    prediction = rows.predictions[((output * rows.n_rows) + row)];
    term = compute_gamma_deviance_705(_load_target_447(rows, output, row), prediction);
    max_bits = _store_term_449(rows, row, term, max_bits);
  }
  accumulate_max_706(rows.sums, (2ll * _get_term_index_450(rows)), max_bits, warp_results);
}
