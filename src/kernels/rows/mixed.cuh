// Reading and writing operands whose float dtype a kernel learns only when it runs.
#pragma once

#include "kernels/rows/line.cuh"

// For a packed line.
template <int Length>
TL_DEVICE void write_whole_vector(const DenseLine& line, int dtype, int position, const Floats<Length>& x) {
  with_constant<TL_BF16, TL_F32 + 1>(dtype, [&](auto type) {
    using Vector = Packed<decltype(type)::value, Length>;
    *reinterpret_cast<Vector*>(line.packed_at(position, sizeof(Vector) / Length)) = Vector::from(x);
  });
}

// Writes what lies in `span` of one vector.
template <int Length>
TL_DEVICE void write_vector(const DenseLine& line, int dtype, int position, Span span, const Floats<Length>& x) {
  if (line.packed && span.holds(position, Length)) return write_whole_vector(line, dtype, position, x);
  write_elements(line, dtype, position, span, x);
}

TL_DEVICE float read_element(const void* data, int dtype, int64_t index) {
  return dtype == TL_F32 ? static_cast<const float*>(data)[index]
                         : decode(static_cast<const uint16_t*>(data)[index], dtype);
}
