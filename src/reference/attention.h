// What attention and its gradient mean, in float64, and how far a right kernel may stray. Each result's row is a
// weighted sum of other rows, and the slack is what it costs if every weight is rounded to q's dtype the wrong way.
// Scores are worked out a chunk at a time, and never kept.
#pragma once

#include "reference/score.h"

// A team is one caller on the host, and a thread block on the GPU. This waits for all of it.
TL_SHARED void tl_team_meets(void) {
#ifdef __CUDACC__
  __syncthreads();
#endif
}

// A few own rows of one head, and one of the callers that work on them.
typedef struct {
  const tl_attention_problem* p;
  tl_team_memory* memory;
  int lane, lanes;
  bool by_keys;
  tl_sequence sequence;
  int head, first, count;
} tl_team;

// Rounding a weight to q's dtype: the relative error, and the least absolute one.
TL_SHARED double tl_weight_rounding(tl_dtype dtype) {
  return dtype == TL_BF16 ? 0x1p-8 : dtype == TL_F16 ? 0x1p-11 : 0;
}
TL_SHARED double tl_least_weight(tl_dtype dtype) { return dtype == TL_F16 ? 0x1p-25 : 0x1p-125; }

// The relative error of the team's f32 sums. Tensor cores truncate, but only once for many terms.
TL_SHARED double tl_summing_error(const tl_team* t) {
  const double terms = (double)t->sequence.other.size * (t->by_keys ? t->p->sequences.group : 1);
  return 0x1p-24 * (64 + (tl_dtype_size(t->p->q.dtype) == 2 ? terms / 4 : terms));
}

TL_SHARED tl_expected tl_expected_at(const tl_matrix* m, tl_place at) {
  return m->dtype == TL_EXPECTED ? ((const tl_expected*)m->data)[tl_place_offset(m, at)]
                                 : tl_given(tl_element_at(m, at));
}

TL_SHARED tl_place tl_own_place(const tl_team* t, int row, int col) {
  const tl_place at = {t->sequence.batch, t->head, t->sequence.own.start + t->first + row, col};
  return at;
}

TL_SHARED bool tl_is_listed(const tl_attention_problem* p, int64_t row, int block) {
  const tl_blocks* b = &p->blocks;
  int times = 0;
  for (int64_t i = row * b->length; i < (row + 1) * b->length; i++) {
    times += tl_position_within(&p->sequences.alarm, &b->indices, i, -1, b->cols - 1) == block;
  }
  if (times > 1) tl_raise_alarm(&p->sequences.alarm, &b->indices);
  return times > 0;
}

// `at` is a sequence, a head, a query and a key, here and below.
TL_SHARED bool tl_block_is_seen(const tl_attention_problem* p, tl_place at) {
  const tl_blocks* b = &p->blocks;
  if (!b->size) return true;
  const int64_t row =
      tl_shared_by(&p->sequences, b->batches, b->heads, at.outer, at.inner) * b->rows + at.row / b->size;
  if (!b->row_starts) return tl_is_listed(p, row, at.col / b->size);
  for (int low = b->row_starts[row], past = b->row_starts[row + 1]; low < past;) {
    const int middle = low + (past - low) / 2, distance = at.col / b->size - b->columns[middle];
    if (distance == 0) return true;
    low = distance > 0 ? middle + 1 : low, past = distance > 0 ? past : middle;
  }
  return false;
}

// The products of the team's rows of own operand `which` with a row of the other.
TL_SHARED void tl_team_products(const tl_team* t, int which, const tl_matrix* other, tl_place at,
                                tl_expected* products) {
  const int width = t->p->widths[which];
  const int64_t start = tl_place_offset(other, at);
  double sums[TL_TEAM_ROWS] = {0}, sizes[TL_TEAM_ROWS] = {0};
  for (int col = 0; col < width; col++) {
    const double x = tl_get(other->data, other->dtype, start + col * other->col), *own = t->memory->own[which][col];
    for (int row = 0; row < TL_TEAM_ROWS; row++) sums[row] += own[row] * x, sizes[row] += fabs(own[row]) * fabs(x);
  }
  for (int row = 0; row < TL_TEAM_ROWS; row++) products[row] = tl_within(sums[row], (width + 8) * 0x1p-24 * sizes[row]);
}

// What one pair adds to the pass's result, for each element of the row that is summed. For the lse it is their score.
TL_SHARED_ONCE tl_expected tl_weight_of(const tl_team* t, tl_place at, tl_expected product, tl_expected dout_by_v) {
  const tl_attention_problem* p = t->p;
  const bool sloped = p->pass == TL_FIND_DQ || p->pass == TL_FIND_DK;
  tl_expected slope = tl_exactly(1);
  const tl_expected score = tl_score_of(p, at, product, sloped ? &slope : NULL);
  if (p->pass == TL_FIND_LSE) return score;
  const tl_span queries = t->by_keys ? t->sequence.other : t->sequence.own;
  const tl_place query = {t->sequence.batch, at.inner, queries.start + at.row, 0};
  const tl_expected lse = tl_expected_at(&p->lse, query), unseen = {0, score.slack + lse.slack};
  if (score.value == -INFINITY || lse.value == -INFINITY) return isinf(unseen.slack) ? unseen : tl_exactly(0);
  const double exponent = score.value - lse.value;
  const double doubt = score.slack + lse.slack + TL_ROUNDINGS * (2 + fabs(score.value) + fabs(lse.value));
  tl_expected weight = tl_within(exp(exponent), exp(exponent + doubt) - exp(exponent));
  if (sloped) {
    const tl_expected delta = tl_expected_at(&p->delta, query), minus_delta = {-delta.value, delta.slack};
    weight = tl_product_of(weight, tl_product_of(tl_sum_of(dout_by_v, minus_delta), slope));
  }
  const double most = fabs(weight.value) + weight.slack;
  weight.slack += most * (tl_weight_rounding(p->q.dtype) + tl_summing_error(t)) + tl_least_weight(p->q.dtype);
  if (isinf(doubt) || (p->q.dtype == TL_F16 && most > 65504)) weight.slack = INFINITY;
  return weight;
}

// The weights of one other row for the team's own. Gives where it starts in the operand that is summed, or -1 if none
// of them sees it.
TL_SHARED int64_t tl_weigh(const tl_team* t, int other_head, int other, tl_expected* weights) {
  const tl_attention_problem* p = t->p;
  const tl_sequence* s = &t->sequence;
  tl_place at = {s->number, t->by_keys ? other_head : t->head, t->by_keys ? other : t->first,
                 t->by_keys ? t->first : other};
  if (!tl_block_is_seen(p, at)) return -1;
  const tl_home home = tl_home_of(&p->sequences, s, other);
  const tl_place place = {home.batch, other_head, home.row, 0};
  const tl_matrix *first = t->by_keys ? &p->q : &p->k, *second = t->by_keys ? &p->dout : &p->v;
  const bool sloped = p->pass == TL_FIND_DQ || p->pass == TL_FIND_DK;
  tl_expected products[2][TL_TEAM_ROWS] = {{{0, 0}}};
  for (int which = 0; which <= sloped; which++)
    tl_team_products(t, which, which ? second : first, place, products[which]);
  for (int row = 0; row < TL_TEAM_ROWS; row++, at.row += !t->by_keys, at.col += t->by_keys) {
    const int ahead = other - t->first - row;
    const bool sees = t->first + row < s->own.size && ahead >= s->low && ahead <= s->high;
    weights[row] = sees ? tl_weight_of(t, at, products[0][row], products[1][row])
                        : tl_exactly(p->pass == TL_FIND_LSE ? -INFINITY : 0);
  }
  return tl_place_offset(sloped ? first : second, place);
}

// Rows that do not exist are zeros.
TL_SHARED void tl_load_own_rows(const tl_team* t, int which, const tl_matrix* m) {
  for (int col = t->lane; col < t->p->widths[which]; col += t->lanes) {
    for (int row = 0; row < TL_TEAM_ROWS; row++) {
      const bool exists = t->first + row < t->sequence.own.size;
      t->memory->own[which][col][row] = exists ? tl_element_at(m, tl_own_place(t, row, col)) : 0;
    }
  }
  tl_team_meets();
}

TL_SHARED_ONCE double tl_log_of_sum(double a, double b) {
  return a == -INFINITY ? b : b == -INFINITY ? a : a > b ? a + log1p(exp(b - a)) : b + log1p(exp(a - b));
}

// Here the second number of a pair is no slack, but the most that the first could be.
TL_SHARED void tl_add_in_logs(tl_expected* sum, double least, double most) {
  sum->value = tl_log_of_sum(sum->value, least), sum->slack = tl_log_of_sum(sum->slack, most);
}

// Kernels work in powers of two, so a score above two thirds of f32's range overflows.
TL_SHARED tl_expected tl_lse_of(const tl_team* t, tl_expected sum) {
  const bool lost = isnan(sum.slack) || sum.slack == INFINITY || tl_finite_size(sum.value) > 2e38;
  const double slack = sum.slack - sum.value + 2 * TL_ROUNDINGS * (2 + fabs(sum.value)) + tl_summing_error(t);
  const tl_expected lse = {sum.value, isnan(sum.value) ? 0 : lost ? INFINITY : sum.value == -INFINITY ? 0 : slack};
  return lse;
}

TL_SHARED void tl_find_lse(const tl_team* t) {
  const tl_attention_problem* p = t->p;
  const tl_span seen = tl_others_seen(&t->sequence, t->first, t->count);
  tl_expected scores[TL_TEAM_ROWS], *sums = t->memory->weights[t->lane];
  for (int row = 0; row < TL_TEAM_ROWS; row++) sums[row].value = sums[row].slack = -INFINITY;
  for (int key = seen.start + t->lane; key < seen.start + seen.size; key += t->lanes) {
    if (tl_weigh(t, t->head / p->sequences.group, key, scores) < 0) continue;
    for (int row = 0; row < t->count; row++)
      tl_add_in_logs(&sums[row], scores[row].value, scores[row].value + scores[row].slack);
  }
  tl_team_meets();
  for (int row = t->lane; row < t->count; row += t->lanes) {
    const tl_place at = tl_own_place(t, row, 0);
    const double sink = p->sinks.data ? tl_element_at(&p->sinks, at) : -INFINITY;
    tl_expected sum = {sink, sink};
    for (int i = 0; i < t->lanes; i++)
      tl_add_in_logs(&sum, t->memory->weights[i][row].value, t->memory->weights[i][row].slack);
    const tl_expected lse = tl_lse_of(t, sum);
    tl_put(p->lse.data, p->lse.dtype, tl_place_offset(&p->lse, at), lse.value, lse.slack);
    tl_put(p->result.data, p->result.dtype, tl_place_offset(&p->result, at), lse.value, lse.slack);
  }
}

// A weight of exactly 0 is that of a pair that do not see each other, and takes nothing from the row, even a NaN.
TL_SHARED void tl_add_chunk(const tl_team* t, const tl_matrix* summed, int width, int count) {
  for (int row = t->lane; row < TL_TEAM_ROWS; row += t->lanes) {
    for (int i = 0; i < count; i++)
      t->memory->totals[row] += t->memory->summed[i] < 0 ? 0 : t->memory->weights[i][row].value;
  }
  for (int col = t->lane; col < width; col += t->lanes) {
    tl_expected sums[TL_TEAM_ROWS];
    for (int row = 0; row < TL_TEAM_ROWS; row++) sums[row] = t->memory->sums[col][row];
    for (int i = 0; i < count; i++) {
      if (t->memory->summed[i] < 0) continue;
      const double x = tl_get(summed->data, summed->dtype, t->memory->summed[i] + col * summed->col);
      const tl_expected* weights = t->memory->weights[i];
      for (int row = 0; row < TL_TEAM_ROWS; row++) {
        if (isfinite(x) || weights[row].slack != 0 || weights[row].value != 0) {
          sums[row].value += weights[row].value * x, sums[row].slack += weights[row].slack * fabs(x);
        }
      }
    }
    for (int row = 0; row < TL_TEAM_ROWS; row++) t->memory->sums[col][row] = sums[row];
  }
}

// Out's weights come to 1, unless the scores are so large that even in float64 the lse has lost how many they are.
TL_SHARED double tl_total_weight(const tl_team* t, int row) {
  const tl_attention_problem* p = t->p;
  if (p->pass != TL_FIND_OUT) return 1;
  const tl_place at = tl_own_place(t, row, 0);
  const double sink = p->sinks.data ? exp(tl_element_at(&p->sinks, at) - tl_expected_at(&p->lse, at).value) : 0;
  return t->memory->totals[row] + sink > 0 ? t->memory->totals[row] + sink : 1;
}

TL_SHARED void tl_store_sums(const tl_team* t, int width, double scale) {
  const tl_matrix* result = &t->p->result;
  for (int row = t->lane; row < t->count; row += t->lanes) t->memory->totals[row] = tl_total_weight(t, row);
  tl_team_meets();
  for (int col = t->lane; col < width; col += t->lanes) {
    for (int row = 0; row < t->count; row++) {
      const tl_expected sum = t->memory->sums[col][row];
      const double slack = isnan(sum.slack) && !isnan(sum.value) ? INFINITY : sum.slack * fabs(scale);
      tl_put(result->data, result->dtype, tl_place_offset(result, tl_own_place(t, row, col)),
             sum.value * scale / t->memory->totals[row], slack);
    }
  }
}

TL_SHARED void tl_find_sums(const tl_team* t) {
  const tl_attention_problem* p = t->p;
  const bool sloped = p->pass == TL_FIND_DQ || p->pass == TL_FIND_DK;
  const tl_matrix* summed = t->by_keys ? (sloped ? &p->q : &p->dout) : sloped ? &p->k : &p->v;
  const int width = p->widths[!sloped], group = p->sequences.group;
  const tl_span seen = tl_others_seen(&t->sequence, t->first, t->count);
  if (sloped) tl_load_own_rows(t, 1, t->by_keys ? &p->v : &p->dout);
  for (int col = t->lane; col < width; col += t->lanes) {
    for (int row = 0; row < TL_TEAM_ROWS; row++) t->memory->sums[col][row] = tl_exactly(0);
  }
  for (int row = t->lane; row < TL_TEAM_ROWS; row += t->lanes) t->memory->totals[row] = 0;
  tl_team_meets();
  for (int turn = 0; turn < (t->by_keys ? group : 1); turn++) {
    for (int done = 0; done < seen.size; done += TL_TEAM_CHUNK) {
      const int head = t->by_keys ? t->head * group + turn : t->head / group,
                count = tl_min(seen.size - done, TL_TEAM_CHUNK);
      for (int i = t->lane; i < count; i += t->lanes) {
        t->memory->summed[i] = tl_weigh(t, head, seen.start + done + i, t->memory->weights[i]);
      }
      tl_team_meets();
      tl_add_chunk(t, summed, width, count);
      tl_team_meets();
    }
  }
  tl_store_sums(t, width, sloped ? p->scale : 1);
}

TL_SHARED void tl_find_delta(const tl_team* t) {
  const tl_attention_problem* p = t->p;
  for (int row = t->lane; row < t->count; row += t->lanes) {
    double sum = 0, size = 0;
    for (tl_place at = tl_own_place(t, row, 0); at.col < p->widths[1]; at.col++) {
      const double product = tl_element_at(&p->dout, at) * tl_element_at(&p->out, at);
      sum += product, size += fabs(product);
    }
    const tl_expected delta = tl_within(sum, (p->widths[1] + 8) * 0x1p-24 * size);
    tl_put(p->delta.data, TL_EXPECTED, tl_place_offset(&p->delta, tl_own_place(t, row, 0)), delta.value, delta.slack);
  }
}

// A sink's probability has no value, so its score's gradient is that probability times -delta.
TL_SHARED void tl_find_dsink(const tl_attention_problem* p, int head) {
  const int batches = p->sequences.q_offsets.at ? 1 : p->sequences.count, rows = p->sequences.queries;
  tl_expected sum = tl_exactly(0);
  for (tl_place at = {0, head, 0, 0}; at.outer < batches; at.outer++) {
    for (at.row = 0; at.row < rows; at.row++) {
      const double sink = tl_element_at(&p->sinks, at), lse = tl_element_at(&p->lse, at);
      if (sink == -INFINITY) continue;
      const double share = exp(sink - lse),
                   error = TL_ROUNDINGS * (16 + 2 * fabs(sink) + 2 * fabs(lse) + batches * (rows / 1024. + 1));
      const tl_expected term = tl_product_of(tl_within(share, share * error), tl_expected_at(&p->delta, at));
      sum.value -= term.value, sum.slack += term.slack;
    }
  }
  tl_put(p->result.data, p->result.dtype, head * p->result.inner, sum.value, sum.slack);
}

// Teams are numbered by their tile, within their head. False if this one has no rows.
TL_SHARED bool tl_gather_team(tl_team* t, int64_t index) {
  const tl_sequences* s = &t->p->sequences;
  const int heads = t->by_keys ? s->heads / s->group : s->heads;
  const int64_t tiles = t->p->teams / heads, tile = index % tiles, each = tiles / s->count;
  const int number =
      s->q_offsets.at ? tl_owner_of_packed_tile(s, t->by_keys, (int)tile, TL_TEAM_SHIFT) : (int)(tile / each);
  const int64_t first_tile =
      s->q_offsets.at ? tl_first_packed_tile(s, t->by_keys, number, TL_TEAM_SHIFT) : number * each;
  t->sequence = tl_sequence_at(s, number, t->by_keys), t->head = (int)(index / tiles);
  if (tile < first_tile || (tile - first_tile) * TL_TEAM_ROWS >= t->sequence.own.room) return false;
  t->first = (int)(tile - first_tile) * TL_TEAM_ROWS, t->count = tl_min(t->sequence.own.room - t->first, TL_TEAM_ROWS);
  return true;
}

TL_SHARED void tl_attention_team(const tl_attention_problem* p, int64_t index, tl_team_memory* memory, int lane,
                                 int lanes) {
  tl_team t;
  t.p = p, t.memory = memory, t.lane = lane, t.lanes = lanes,
  t.by_keys = p->pass == TL_FIND_DK || p->pass == TL_FIND_DV;
  if (p->pass == TL_FIND_DSINKS) {
    if (lane == 0) tl_find_dsink(p, (int)index);
  } else if (tl_gather_team(&t, index)) {
    if (p->pass != TL_FIND_DELTA) tl_load_own_rows(&t, 0, t.by_keys ? &p->k : &p->q);
    p->pass == TL_FIND_DELTA ? tl_find_delta(&t) : p->pass == TL_FIND_LSE ? tl_find_lse(&t) : tl_find_sums(&t);
  }
}
