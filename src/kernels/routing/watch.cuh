// Reading positions that may be bad, with no branch between one load and the next.
#pragma once

#include "abi/sort.h"
#include "kernels/ptx/common.cuh"

// Holds positions to their range, and reports any bad one when it goes out of scope.
class Watch {
 public:
  TL_DEVICE explicit Watch(const tl_bounded_positions& positions) : positions_(positions) {}
  TL_DEVICE ~Watch() {
    if (bad_) tl_raise_alarm(&positions_.alarm, &positions_.indices);
  }

  TL_DEVICE int at(int64_t place) {
    const int given = positions_.indices.at[place], held = min(max(given, 0), positions_.bound - 1);
    bad_ |= held != given;
    return held;
  }

 private:
  const tl_bounded_positions& positions_;
  bool bad_ = false;
};
