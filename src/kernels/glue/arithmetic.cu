// Arithmetic on bf16, f16 and f32 tensors, in f32. A thread takes a pack of eight neighbours, which it moves in 16-byte
// accesses where they are contiguous and aligned, and one by one elsewhere.
#include "kernels/glue/thread.cuh"
#include "kernels/ptx/math.cuh"
#include "reference/glue.h"

namespace {

constexpr int PACK = TL_GLUE_PACK;

struct Pack {
  float values[PACK];
};

// Where a thread's pack lies along the walk's first axis, and in which of its rows.
struct Place {
  int64_t row, first;
  int count;

  __device__ Place(const tl_walk& walk, uint64_t pack) {
    const uint64_t packs_per_row = tl_pieces(walk.shape[0], PACK);
    row = pack / packs_per_row;
    first = (pack - row * packs_per_row) * PACK;
    count = min(walk.shape[0] - first, int64_t{PACK});
  }
};

// A pack's elements in memory.
template <class Element>
struct Run {
  struct __align__(16) Whole {
    Element elements[PACK];
  };

  Element* start;
  int64_t stride;
  int count;

  __device__ Run(const tl_walk_operand& operand, int64_t offset, const Place& place)
      : start(static_cast<Element*>(operand.data) + offset + place.first * operand.strides[0]),
        stride(operand.strides[0]),
        count(place.count) {}

  __device__ bool is_whole() const {
    return stride == 1 && count == PACK && reinterpret_cast<uint64_t>(start) % 16 == 0;
  }

  __device__ Whole load() const {
    if (is_whole()) return *reinterpret_cast<const Whole*>(start);
    Whole whole;
#pragma unroll
    for (int i = 0; i < PACK; i++) whole.elements[i] = i < count ? start[i * stride] : 0;
    return whole;
  }

  __device__ void store(const Whole& whole) const {
    if (is_whole()) {
      *reinterpret_cast<Whole*>(start) = whole;
      return;
    }
#pragma unroll
    for (int i = 0; i < PACK; i++) {
      if (i < count) start[i * stride] = whole.elements[i];
    }
  }
};

TL_DEVICE Pack load(const tl_walk_operand& operand, int64_t offset, const Place& place) {
  Pack pack;
  if (operand.dtype == TL_F32) {
    const auto whole = Run<float>(operand, offset, place).load();
#pragma unroll
    for (int i = 0; i < PACK; i++) pack.values[i] = whole.elements[i];
  } else {
    const auto whole = Run<uint16_t>(operand, offset, place).load();
#pragma unroll
    for (int i = 0; i < PACK; i++) pack.values[i] = decode(whole.elements[i], operand.dtype);
  }
  return pack;
}

TL_DEVICE void store(const tl_walk_operand& operand, int64_t offset, const Place& place, const Pack& pack) {
  if (operand.dtype == TL_F32) {
    Run<float>::Whole whole;
#pragma unroll
    for (int i = 0; i < PACK; i++) whole.elements[i] = pack.values[i];
    Run<float>(operand, offset, place).store(whole);
  } else {
    Run<uint16_t>::Whole whole;
#pragma unroll
    for (int i = 0; i < PACK; i += 2) {
      const float low = pack.values[i], high = pack.values[i + 1];
      const uint32_t pair = operand.dtype == TL_BF16 ? ::pack<TL_BF16>(low, high) : ::pack<TL_F16>(low, high);
      whole.elements[i] = pair, whole.elements[i + 1] = pair >> 16;
    }
    Run<uint16_t>(operand, offset, place).store(whole);
  }
}

template <class Function>
TL_DEVICE Pack each(const Pack& a, const Pack& b, Function function) {
  Pack result;
#pragma unroll
  for (int i = 0; i < PACK; i++) result.values[i] = function(a.values[i], b.values[i]);
  return result;
}

TL_DEVICE Pack apply(tl_pointwise_op op, const Pack& a, const Pack& b) {
  switch (op) {
    case TL_POINTWISE_ADD: return each(a, b, [](float x, float y) { return x + y; });
    case TL_POINTWISE_SUBTRACT: return each(a, b, [](float x, float y) { return x - y; });
    case TL_POINTWISE_MULTIPLY: return each(a, b, [](float x, float y) { return x * y; });
    case TL_POINTWISE_DIVIDE: return each(a, b, [](float x, float y) { return x / y; });
    case TL_POINTWISE_NEGATE: return each(a, b, [](float x, float) { return -x; });
    case TL_POINTWISE_ABS: return each(a, b, [](float x, float) { return fabsf(x); });
    default: return a;
  }
}

}  // namespace

TL_GLUE_KERNEL pointwise(const __grid_constant__ tl_pointwise_problem problem) {
  const tl_walk& walk = problem.walk;
  const Place place(walk, thread_number());
  if (place.row * walk.shape[0] >= walk.count) return;
  const tl_offsets at = tl_walk_offsets(&walk, 1, place.row);
  const float s = problem.scalar;
  const Pack scalar = {s, s, s, s, s, s, s, s};
  const Pack a = walk.operands[1].data ? load(walk.operands[1], at.of[1], place) : scalar;
  const Pack b = walk.operands[2].data ? load(walk.operands[2], at.of[2], place) : scalar;
  store(walk.operands[0], at.of[0], place, apply(problem.op, a, b));
}

// Each element of the result has one writer, which adds its terms in the table's order.
TL_GLUE_KERNEL index_add(const __grid_constant__ tl_index_add_problem problem) {
  const tl_walk& walk = problem.walk;
  const uint64_t packs = tl_pack_count(&walk);
  const int64_t group = thread_number() / packs;
  if (group >= problem.groups) return;
  const int64_t first = problem.table[group], end = problem.table[group + 1];
  if (first == end) return;
  const int64_t row = problem.table[problem.groups + 1 + group];
  const Place place(walk, thread_number() - group * packs);
  const tl_offsets at = tl_walk_offsets(&walk, 1, place.row);
  Pack total = load(walk.operands[1], at.of[1] + row * problem.row_strides[1], place);
  for (int64_t i = first; i < end; i++) {
    const Pack term = load(walk.operands[2], at.of[2] + problem.table[i] * problem.row_strides[2], place);
    total = apply(TL_POINTWISE_ADD, total, term);
  }
  store(walk.operands[0], at.of[0] + row * problem.row_strides[0], place, total);
}
