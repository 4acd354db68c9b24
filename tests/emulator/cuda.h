// Runs CUDA source on one CPU core, with a fiber per thread and one thread block after another.
//
// Each warp runs as far ahead as it can, and launches alternate between ascending and descending
// order of blocks, warps and lanes, so a missing barrier changes the result. Fibers are never
// preempted, so only hazards.h detects a plain += that should be atomic.
//
// With INSTRUMENTED, every array access calls `record_access` in traffic.h or hazards.h.
#include <math.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__ static inline
#define __launch_bounds__(...)

// g++'s builtins switch fibers faster than the C library's, but no function may contain both.
typedef void* JumpBuffer[5];
[[noreturn]] __attribute__((noinline)) static void jump_to(JumpBuffer target) { __builtin_longjmp(target, 1); }

enum State { READY, AT_WARP_SYNC, AT_BARRIER, FINISHED };
struct Fiber { JumpBuffer resume; State state; int line; long long sent, received; };
struct Argument { char* data; long long bytes; };

static const int MAX_THREADS = 1024, STACK_BYTES = 1 << 15, SHARED_BYTES = 64 << 10;
static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
static Fiber fibers[MAX_THREADS];
static JumpBuffer scheduler;
static const char* error;
static void (*kernel)(Argument*);
static Argument* arguments;
alignas(16) static char shared_memory[SHARED_BYTES];
static long long shared_bytes;
// A phase is one thread block's execution between two barriers. `phase` counts them; the other two
// are its values when the current block and the current launch started.
static long long phase, block_phase, launch_phase;
#ifdef INSTRUMENTED
enum AccessType { READ, WRITE, UPDATE, ATOMIC };
static void record_access(const char* array, long long offset, int size, int site_id, AccessType access, bool is_shared);
static void on_warp_sync();
#else
static void on_warp_sync() {}
#endif

static void suspend_fiber(State state, int line) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state, fiber.line = line;
  if (!__builtin_setjmp(fiber.resume)) jump_to(scheduler);
}
[[noreturn]] static void fail(const char* message) { error = message, jump_to(scheduler); }

template <class T> struct Checked {
  T* data; long long size, offset;
  Checked() : data(nullptr), size(0), offset(0) {}
  Checked(void* data, long long bytes) : data((T*)data), size(bytes / sizeof(T)), offset(0) {}
  bool operator!() const { return !data; }
  Checked operator+(long long step) const { Checked result = *this; result.offset += step; return result; }
  T& operator[](long long i) const {
    if (offset + i < 0 || offset + i >= size) fail("index out of bounds");
    return data[offset + i];
  }
#ifdef INSTRUMENTED
  struct Traced {
    Checked array; int site_id; AccessType access;
    T& operator[](long long i) const {
      T& element = array[i];
      char* start = (char*)array.data;
      bool is_shared = start >= shared_memory && start < shared_memory + SHARED_BYTES;
      record_access(start, (char*)&element - start, sizeof(T), site_id, access, is_shared);
      return element;
    }
  };
  Traced traced(int site_id, AccessType access) const { return {*this, site_id, access}; }
#endif
};

template <class T> T atomicAdd(T* target, T value) {
  T old = *target;
  if (__builtin_add_overflow(old, value, target) && T(-1) < 0) fail("overflow in atomicAdd");
  return old;
}
template <class T> T atomicMax(T* target, T value) {
  T old = *target;
  *target = value > old ? value : old;
  return old;
}
template <class T> T atomicCAS(T* target, T expected, T value) {
  T old = *target;
  *target = old == expected ? value : old;
  return old;
}
template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return b > a ? b : a; }
template <class To, class From> To bit_cast(From from) {
  To to{};
  memcpy(&to, &from, min(sizeof to, sizeof from));
  return to;
}
#define __double_as_longlong bit_cast<long long, double>
#define __longlong_as_double bit_cast<double, long long>
#define __popc __builtin_popcount

// The scheduler copies every lane's `sent` to `received` once all 32 have arrived.
template <class T> Fiber* sync_warp(T value, int line) {
  fibers[threadIdx.x].sent = bit_cast<long long>(value);
  suspend_fiber(AT_WARP_SYNC, line);
  return fibers + (threadIdx.x & ~31);
}
template <class T> T shuffle(T value, int lane, int line) {
  return bit_cast<T>(sync_warp(value, line)[lane & 31].received);
}
static unsigned ballot(bool predicate, int line) {
  Fiber* warp = sync_warp(predicate, line);
  unsigned mask = 0;
  for (int lane = 0; lane < 32; lane++) mask |= unsigned(warp[lane].received) << lane;
  return mask;
}
#define __syncthreads() suspend_fiber(AT_BARRIER, __LINE__)
#define __shfl_sync(mask, ...) shuffle(__VA_ARGS__, __LINE__)
#define __ballot_sync(mask, ...) ballot(__VA_ARGS__, __LINE__)

static void run_fiber_loop() {
  for (;;) suspend_fiber(FINISHED, 0), kernel(arguments);
}
// Contexts only give each fiber its stack. Switching them costs a system call; jumping does not.
__attribute__((noinline)) static void create_fiber(int thread) {
  static char stacks[MAX_THREADS][STACK_BYTES + 64];
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[thread], context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, run_fiber_loop, 0);
  threadIdx.x = thread;
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
}
__attribute__((noinline)) static void resume_fiber(int thread) {
  threadIdx.x = thread;
  if (!__builtin_setjmp(scheduler)) jump_to(fibers[thread].resume);
}

static bool is_reversed;
static int get_scheduled_index(int i, int count) { return is_reversed ? count - 1 - i : i; }

static void run_warp(int first) {
  for (Fiber* warp = fibers + first;;) {
    int n_waiting = 0;
    for (int i = 0; i < 32 && !error; i++) {
      int lane = get_scheduled_index(i, 32);
      if (warp[lane].state == READY) resume_fiber(first + lane);
      n_waiting += warp[lane].state == AT_WARP_SYNC;
    }
    on_warp_sync();
    if (error || !n_waiting) return;
    for (Fiber* fiber = warp; fiber < warp + 32; fiber++) {
      if (fiber->state != AT_WARP_SYNC || fiber->line != warp->line) error = "divergent warp operation";
      fiber->received = fiber->sent, fiber->state = READY;
    }
  }
}
static void run_block(int threads) {
  memset(shared_memory, 0xA5, SHARED_BYTES);  // Uninitialized, as on a device.
  for (int thread = 0; thread < threads; thread++) fibers[thread].state = READY;
  for (block_phase = ++phase; !error; phase++) {
    for (int warp = 0; warp < threads / 32; warp++) run_warp(32 * get_scheduled_index(warp, threads / 32));
    for (Fiber* fiber = fibers; fiber < fibers + threads && !error; fiber++)
      if (fiber->line != fibers->line) error = "divergent __syncthreads";
    if (fibers->state == FINISHED) return;
    for (int thread = 0; thread < threads; thread++) fibers[thread].state = READY;
  }
}
extern "C" const char* launch(void (*entry)(Argument*), int blocks, int threads, int bytes, Argument* launch_arguments) {
  static bool has_fibers;
  for (int thread = 0; thread < MAX_THREADS && !has_fibers; thread++) create_fiber(thread);
  kernel = entry, arguments = launch_arguments, shared_bytes = bytes, error = nullptr, is_reversed = !is_reversed;
  gridDim.x = blocks, blockDim.x = threads, launch_phase = phase + 1;
  for (int block = 0; block < blocks && !error; block++)
    blockIdx.x = get_scheduled_index(block, blocks), run_block(threads);
  has_fibers = !error;  // A failure leaves fibers in the middle of a kernel.
  return error;
}
