// Fails a launch that has a data race or undefined arithmetic, even if its result here is correct.
//
// Two threads race if they access one element, not both as reads and not both atomically, and no
// barrier of a common thread block lies between. Shuffles and ballots do not order memory.
#include <unordered_map>

// Time is counted in `phase`s, so nothing needs to be cleared between blocks or launches.
struct AccessHistory { long long first_phase, last_phase; unsigned last_thread; };
struct Element { AccessHistory reads, writes, atomics; };
static std::unordered_map<const char*, Element> elements;
static const unsigned MULTIPLE_THREADS = -1;

static bool may_overlap(const AccessHistory& earlier, bool is_shared) {
  if (earlier.last_phase == phase && earlier.last_thread != threadIdx.x) return true;
  return !is_shared && earlier.first_phase >= launch_phase && earlier.first_phase < block_phase;
}

static void record_access(const char* array, long long offset, int size, int site_id, AccessType access, bool is_shared) {
  Element& element = elements[array + offset];
  AccessHistory& history = access == READ ? element.reads : access == ATOMIC ? element.atomics : element.writes;
  for (AccessHistory* other : {&element.reads, &element.writes, &element.atomics})
    if ((other != &history || other == &element.writes) && may_overlap(*other, is_shared))
      fail("data race");
  bool has_other_thread = history.last_phase == phase && history.last_thread != threadIdx.x;
  history.last_thread = has_other_thread ? MULTIPLE_THREADS : threadIdx.x, history.last_phase = phase;
  if (history.first_phase < launch_phase) history.first_phase = phase;
}

static void on_warp_sync() {}

// Handlers for g++'s -fsanitize. A GPU clamps shifts and conversions where a CPU wraps them.
#define DEFINE_HANDLER(name) \
  extern "C" void __ubsan_handle_##name(void*, void*, void*) { fail("undefined arithmetic: " #name); }
DEFINE_HANDLER(add_overflow)
DEFINE_HANDLER(sub_overflow)
DEFINE_HANDLER(mul_overflow)
DEFINE_HANDLER(negate_overflow)
DEFINE_HANDLER(divrem_overflow)
DEFINE_HANDLER(shift_out_of_bounds)
DEFINE_HANDLER(float_cast_overflow)
