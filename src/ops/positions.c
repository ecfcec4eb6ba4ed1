#include "ops/positions.h"

#include <stdlib.h>

#include "ops/request.h"
#include "ops/vet.h"

tl_positions* tl_positions_create(const int64_t* values, int64_t count) {
  if (count < 0 || count > INT32_MAX || (count > 0 && !values)) {
    return tl_refuse("positions: expected from 0 to 2^31 - 1 values, got %lld at %p", (long long)count, (void*)values);
  }
  tl_positions* p = calloc(1, sizeof *p + (size_t)count * sizeof *values);
  if (!p) return tl_refuse("out of host memory");
  p->count = p->first_fall = count, p->least = INT64_MAX, p->greatest = INT64_MIN;
  for (int64_t i = 0; i < count; i++) {
    p->at[i] = values[i], p->least = tl_least(p->least, values[i]), p->greatest = tl_most(p->greatest, values[i]);
    if (i > 0 && values[i] < values[i - 1]) p->first_fall = tl_least(p->first_fall, i);
    if (i > 0 && values[i] > values[i - 1] && values[i - 1] >= 0) {
      p->rises++, p->longest = tl_most(p->longest, values[i] - values[i - 1]);
    }
  }
  return p;
}

tl_positions* tl_positions_in(const tl_tensor* t, const int64_t* values) {
  if (tl_vet_dense("positions", "t", t)) return NULL;
  tl_positions* p = tl_positions_create(values, values ? tl_count_of(t) : 0);
  if (p) p->tensor = t, p->unseen = !values, p->count = tl_count_of(t);
  return p;
}

tl_dims tl_positions_dims(const tl_positions* p) {
  return p->tensor ? tl_dims_of(p->tensor) : (tl_dims){1, {p->count}};
}

int tl_bind_positions(tl_call* call, const char* name, const tl_positions* p, tl_bound_positions* bound) {
  const tl_tensor* t = p ? p->tensor : NULL;
  *bound = (tl_bound_positions){p, name, -1};
  if (!t) return 0;
  TL_TRY(tl_vet_dense(call->name, name, t));
  if (t->dtype != TL_I32 && t->dtype != TL_I64) {
    return tl_fail("%s: %s is %s; it must be i32 or i64", call->name, name, tl_dtype_name(t));
  }
  if (t->device != call->device && !p->unseen) return 0;  // the copy will serve
  TL_TRY(tl_vet_device(call, name, t));
  bound->input = (int8_t)tl_add_input(call, t);
  return 0;
}

void tl_positions_destroy(tl_positions* p) {
  if (p) tl_derived_clear(&p->derived);
  free(p);
}

static int refuse(const char* op, const char* name, const tl_positions* p, int64_t place, tl_text wanted) {
  const tl_text value = place < p->count ? tl_format("%lld", (long long)p->at[place]) : tl_format("missing");
  return tl_fail("%s: position %lld of %s is %s; %s", op, (long long)place, name, value.s, wanted.s);
}

// The first place whose value is not in [0, bound), or the count.
static int64_t first_outside(const tl_positions* p, int64_t bound) {
  int64_t place = p->least >= 0 && p->greatest < bound ? p->count : 0;
  while (place < p->count && p->at[place] >= 0 && p->at[place] < bound) place++;
  return place;
}

static int vet_seen(const char* op, const char* name, const tl_positions* p) {
  return p->unseen ? tl_fail("%s: the host must be given the values of %s", op, name) : 0;
}

int tl_vet_offsets(const char* op, const char* name, const tl_positions* p, int64_t bound) {
  TL_TRY(vet_seen(op, name, p));
  if (p->count == 0 || p->at[0] != 0) return refuse(op, name, p, 0, tl_format("offsets start at 0"));
  const int64_t fall = p->first_fall, outside = first_outside(p, bound + 1);
  if (outside < fall) return refuse(op, name, p, outside, tl_format("offsets end at %lld", (long long)bound));
  if (fall < p->count) {
    return refuse(op, name, p, fall,
                  tl_format("offsets never fall, and the one before is %lld", (long long)p->at[fall - 1]));
  }
  if (p->greatest == bound) return 0;
  return refuse(op, name, p, p->count - 1, tl_format("the last offset must be %lld", (long long)bound));
}

int tl_vet_gather(const char* op, const char* name, const tl_positions* p, int64_t bound) {
  TL_TRY(vet_seen(op, name, p));
  const int64_t place = first_outside(p, bound);
  if (place == p->count) return 0;
  return refuse(op, name, p, place, tl_format("it must be at least 0 and below %lld", (long long)bound));
}

int tl_bind_gather(tl_call* call, const char* name, const tl_positions* p, int64_t bound, tl_bound_positions* binding) {
  if (!p) return tl_fail("%s: expected %s, got NULL", call->name, name);
  TL_TRY(tl_bind_positions(call, name, p, binding));
  if (p->count > INT32_MAX || bound > INT32_MAX) {
    return tl_fail("%s: %s has %lld positions among %lld; the limit for each is 2^31 - 1", call->name, name,
                   (long long)p->count, (long long)bound);
  }
  call->bytes += (double)p->count * sizeof(int32_t);
  if (!p->unseen) return tl_vet_gather(call->name, name, p, bound);
  if (bound > 0 || p->count == 0) return 0;
  return tl_fail("%s: %s has %lld positions, and there is nothing for them to name", call->name, name,
                 (long long)p->count);
}

int64_t tl_positions_reach(const tl_positions* p, int64_t bound) {
  return p->unseen ? tl_least(p->count, bound) : tl_positions_distinct(p);
}

static int64_t distinct_in(const tl_table* sorted, const tl_positions* p) {
  return (sorted->bytes / (int64_t)sizeof(int64_t) - p->count - 1) / 2;
}

int tl_vet_order(const char* op, const char* name, const tl_positions* p, int64_t bound) {
  TL_TRY(vet_seen(op, name, p));
  const tl_table* sorted = tl_positions_sorted(p);
  if (!sorted) return -1;
  const int64_t* entries = (const int64_t*)sorted->data;
  const int64_t distinct = distinct_in(sorted, p);
  int64_t place = first_outside(p, bound);
  if (place == bound && distinct == bound && p->count == bound) return 0;
  for (int64_t group = 0; group < distinct; group++) {
    if (entries[group + 1] - entries[group] > 1) place = tl_least(place, entries[entries[group] + 1]);
  }
  return refuse(op, name, p, place,
                tl_format("the order must name each of the %lld batches once, counting from 0", (long long)bound));
}

static void* make_table(const void* subject, const int64_t* settings) {
  (void)settings;
  const tl_positions* p = subject;
  tl_table* table = tl_table_create(p->count, sizeof(int32_t));
  for (int64_t i = 0; table && i < p->count; i++) ((int32_t*)table->data)[i] = (int32_t)p->at[i];
  return table;
}

tl_table* tl_positions_table(const tl_positions* p) {
  return tl_derive(&p->derived, p, &(tl_recipe){.make = make_table, .drop = tl_table_drop});
}

typedef struct {
  int64_t value, place;
} entry;

static int by_value(const void* left, const void* right) {
  const entry *a = left, *b = right;
  return a->value != b->value ? (a->value > b->value) - (a->value < b->value) : a->place > b->place ? 1 : -1;
}

static void* make_sorted(const void* subject, const int64_t* settings) {
  (void)settings;
  const tl_positions* p = subject;
  entry* entries = malloc((size_t)p->count * sizeof *entries + 1);
  if (!entries) return tl_refuse("out of host memory");
  for (int64_t i = 0; i < p->count; i++) entries[i] = (entry){p->at[i], i};
  qsort(entries, (size_t)p->count, sizeof *entries, by_value);
  int64_t groups = 0;
  for (int64_t i = 0; i < p->count; i++) groups += i == 0 || entries[i].value != entries[i - 1].value;
  tl_table* table = tl_table_create(2 * groups + 1 + p->count, sizeof(int64_t));
  if (table) {
    int64_t *starts = (int64_t*)table->data, *values = starts + groups + 1;
    for (int64_t i = 0, group = 0, slot = 2 * groups + 1; i < p->count; i++, slot++) {
      if (i == 0 || entries[i].value != entries[i - 1].value) starts[group] = slot, values[group++] = entries[i].value;
      starts[slot] = entries[i].place;
    }
    starts[groups] = 2 * groups + 1 + p->count;
  }
  free(entries);
  return table;
}

tl_table* tl_positions_sorted(const tl_positions* p) {
  return tl_derive(&p->derived, p, &(tl_recipe){.make = make_sorted, .drop = tl_table_drop});
}

int64_t tl_positions_distinct(const tl_positions* p) {
  const tl_table* sorted = tl_positions_sorted(p);
  return sorted ? distinct_in(sorted, p) : -1;
}
