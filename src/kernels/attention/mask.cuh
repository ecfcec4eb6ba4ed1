// Which of a lane's scores are visible, at a step that is masked. A row's are 32 bits, so that whatever the rules are,
// they cost each score one select.
#pragma once

#include "kernels/attention/strip.cuh"
#include "kernels/fragment/accumulators.cuh"

class Visible {
 public:
  TL_DEVICE Visible(const Strip& strip, const Step& step) {
    const tl_sequence& s = strip.task.sequence;
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const int own = strip.lane_row(half).position, end = own < s.own.size ? min(own + s.high + 1, s.other.size) : 0;
      const uint32_t bands = step.mask >> (own - strip.task.first) / TL_BAND * 8 & 0xFF;
      bits[half] = left_of(end - step.first) & ~left_of(own + s.low - step.first) & four_bits_each(bands);
    }
  }

  // The others become `hidden`.
  template <int N>
  TL_DEVICE void keep(Accumulators<1, N>& scores, float hidden) const {
#pragma unroll
    for (int i = 0; i < N / 2; i++) {
      if (!(bits[half_of(i)] >> (i / 4 * 2 + i % 2) & 1)) scores.x[0][i] = hidden;
    }
  }

 private:
  uint32_t bits[2];  // for the lane's columns in order: it has two of every eight

  static TL_DEVICE uint32_t left_of(int col) {
    const int past_first = max(col - int(lane_id() % 4 * 2), 0);
    return __funnelshift_lc(~0u, 0, past_first / 8 * 2 + min(past_first % 8, 2));
  }

  static TL_DEVICE uint32_t four_bits_each(uint32_t bits) {
    bits = (bits | bits << 12) & 0x000F000F;
    bits = (bits | bits << 6) & 0x03030303;
    return ((bits | bits << 3) & 0x11111111) * 15;
  }
};
