// Holding a row on chip. Every thread has its own slots in shared memory, which cp.async fills without passing through
// registers: all of a row's loads are in flight at once, no barrier guards the slots, and the loops stay rolled, so
// one kernel serves every width. A share that outgrows its slots is walked a window at a time.
#pragma once

#include "kernels/ptx/shared.cuh"
#include "kernels/softmax/rows.cuh"

// Slot i of a plane. A warp's slots lie side by side, so no access has a bank conflict.
template <int Dtype, int Planes>
TL_DEVICE Packed<Dtype>& slot(int i, int plane = 0) {
  extern __shared__ __align__(128) uint4 slots[];
  return reinterpret_cast<Packed<Dtype>&>(slots[(i * Planes + plane) * blockDim.x + threadIdx.x]);
}

// The vectors [first, first + count) of a thread's share, in its slots [0, count).
struct Window {
  int first, count;

  TL_DEVICE int slot_of(int vector) const { return min(max(vector - first, 0), count); }

  // The slots whose vectors lie wholly in a span of positions, and those that reach into it.
  template <class Row>
  TL_DEVICE Span inside(const Row& row, Span span) const {
    return {slot_of(row.starting_before(span.begin)), slot_of(row.ending_by(span.end))};
  }
  template <class Row>
  TL_DEVICE Span touching(const Row& row, Span span) const {
    return {slot_of(row.ending_by(span.begin)), slot_of(row.starting_before(span.end))};
  }

  template <class F>
  TL_DEVICE void each_outside(Span slots, F f) const {
#pragma unroll 1
    for (int i = 0;; i++) {
      if (i == slots.begin) i = max(i, slots.end);
      if (i >= count) return;
      f(i);
    }
  }
};

// Starts to fill a plane. A packed vector at a row's end is copied whole: buffers are readable to a multiple of 16.
template <int Dtype, int Planes, class Row>
TL_DEVICE void start_loads(const Row& row, const typename Row::Line& line, Window window, int plane = 0) {
  if (line.packed) {
    const Span wanted = window.touching(row, row.read);
#pragma unroll 2
    for (int i = wanted.begin; i < wanted.end; i++) {
      const char* from = line.packed_at(row.position(window.first + i), element_bytes(Dtype));
      copy_async(shared_address(&slot<Dtype, Planes>(i, plane)), from);
    }
    return;
  }
#pragma unroll 1
  for (int i = 0; i < window.count; i++) {
    const auto x = read_vector<Row::kLength>(line, Dtype, row.position(window.first + i), row.read);
    slot<Dtype, Planes>(i, plane) = Packed<Dtype>::from(x);
  }
}

TL_DEVICE void wait_for_loads() {
  copy_async_commit();
  copy_async_wait<0>();
}

template <class Row>
TL_DEVICE Floats<Row::kLength> padded(const Row& row, int position, const Floats<Row::kLength>& x, float padding) {
  return make_floats<Row::kLength>([&](int e) { return row.read.holds(position + e) ? x.at[e] : padding; });
}

// Overwrites what lies outside the row with a value that the reduction ignores, so that its loops test nothing.
template <int Dtype, int Planes, class Row>
TL_DEVICE void pad_ends(const Row& row, Window window, float padding) {
  window.each_outside(window.inside(row, row.read), [&](int i) {
    for (int plane = 0; plane < Planes; plane++) {
      Packed<Dtype>& held = slot<Dtype, Planes>(i, plane);
      held = Packed<Dtype>::from(padded(row, row.position(window.first + i), held.floats(), padding));
    }
  });
}

// Walks a thread's share, having `Source` load each window. A sweep starts with the window that the last one left in
// the slots, so a share that fits is loaded once, and one that nearly fits rereads only its short last window.
template <class Source>
class Sweeper {
 public:
  TL_DEVICE Sweeper(const Source& source, int count, int capacity)
      : source_(source), count_(count), capacity_(capacity), first_(last_window()) {}

  template <class Visit>
  TL_DEVICE void sweep(Visit visit) {
    for (int left = count_; left > 0;) {
      const Window window = {first_, min(capacity_, count_ - first_)};
      if (!loaded_) source_.load(window);
      visit(window);
      left -= window.count;
      loaded_ = left == 0;
      if (!loaded_) first_ = first_ > 0 ? first_ - capacity_ : last_window();
    }
  }

 private:
  TL_DEVICE int last_window() const { return count_ > capacity_ ? uint32_t(count_ - 1) / capacity_ * capacity_ : 0; }

  const Source& source_;
  const int count_, capacity_;
  int first_;
  bool loaded_ = false;
};

// The last sweep: writes result(i), for each slot i, in the result's dtype.
template <class Row, class Source, class Result>
TL_DEVICE void write_row(const Row& row, Sweeper<Source>& sweeper, Result result) {
  const tl_softmax_operand& out = row.problem.out;
  const typename Row::Line line = row.values(out, element_bytes(out.dtype));
  sweeper.sweep([&](Window window) {
    const Span whole = line.packed ? window.inside(row, row.written) : Span{};
    with_constant<TL_BF16, TL_F32 + 1>(out.dtype, [&](auto dtype) {
      using Vector = Packed<decltype(dtype)::value, Row::kLength>;
#pragma unroll 1
      for (int i = whole.begin; i < whole.end; i++) {
        char* to = line.packed_at(row.position(window.first + i), element_bytes(decltype(dtype)::value));
        *reinterpret_cast<Vector*>(to) = Vector::from(result(i));
      }
    });
    window.each_outside(
        whole, [&](int i) { write_elements(line, out.dtype, row.position(window.first + i), row.written, result(i)); });
  });
}
