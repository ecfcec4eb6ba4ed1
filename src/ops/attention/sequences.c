// The sizes of attention's operands, and where its sequences lie in them: side by side, packed, or in pages.
#include "ops/attention/parts.h"
#include "ops/positions.h"
#include "ops/vet.h"

enum { MOST_HEADS = 1 << 15, PAGE_GRAIN = 16 };
enum { BATCH, HEADS, ROWS, WIDTH };

static int refuse(const tl_call* call, tl_text why) {
  const tl_tensor* const* t = call->inputs;
  return tl_fail("%s: q is %s, k is %s and v is %s; %s", call->name, tl_shape_text(t[TL_INPUT_Q]).s,
                 tl_shape_text(t[TL_INPUT_K]).s, tl_shape_text(t[TL_INPUT_V]).s, why.s);
}

static tl_dims four_axes(const tl_tensor* t) {
  return t->rank == 4 ? tl_dims_of(t) : (tl_dims){4, {1, t->shape[1], t->shape[0], t->shape[2]}};
}

static int vet_shapes(const tl_call* call, const tl_dims* q, const tl_dims* k, const tl_dims* v, bool paged) {
  const long long heads = q->at[HEADS], key_heads = k->at[HEADS];
  if (k->at[BATCH] != v->at[BATCH] || key_heads != v->at[HEADS] || k->at[ROWS] != v->at[ROWS]) {
    return refuse(call, tl_format("k and v may differ only in their last axis"));
  }
  if (q->at[WIDTH] != k->at[WIDTH]) return refuse(call, tl_format("q and k must have one size on their last axis"));
  if (!paged && q->at[BATCH] != k->at[BATCH]) return refuse(call, tl_format("they must have one batch size"));
  if (key_heads ? heads % key_heads : heads) {
    return refuse(call, tl_format("q's %lld heads must be a multiple of k's %lld", heads, key_heads));
  }
  if (tl_most(q->at[WIDTH], v->at[WIDTH]) > TL_MOST_HEAD_WIDTH) {
    return refuse(call, tl_format("the last axis, a head's size, can be at most %d", TL_MOST_HEAD_WIDTH));
  }
  const int64_t longest = tl_most(tl_most(q->at[ROWS], k->at[ROWS]), tl_most(q->at[BATCH], k->at[BATCH]));
  if (tl_most(heads, key_heads) <= MOST_HEADS && longest <= TL_MOST_ROWS) return 0;
  return refuse(call, tl_format("the limits are 2^15 heads, and 2^28 rows and sequences"));
}

static int vet_exclusions(const char* op, const tl_attention_options* o) {
  const char* other = o->layout          ? "layout"
                      : o->block_indices ? "block_indices"
                      : o->pages         ? "pages"
                      : o->kv_lengths    ? "kv_lengths"
                                         : NULL;
  if (o->q_offsets && other) return tl_fail("%s: q_offsets and %s exclude each other", op, other);
  if (o->kv_offsets && !o->q_offsets) return tl_fail("%s: kv_offsets needs q_offsets", op);
  return o->pages && !o->kv_lengths ? tl_fail("%s: pages needs kv_lengths, the length of each sequence", op) : 0;
}

static int bind_list(tl_call* call, const char* name, const tl_positions* p, int64_t count, tl_bound_positions* bound) {
  TL_TRY(tl_bind_positions(call, name, p, bound));
  const tl_dims dims = tl_positions_dims(p);
  if (dims.rank == 1 && p->count == count) return 0;
  return tl_fail("%s: %s has the shape %s; for %d sequences it must be (%lld)", call->name, name, tl_dims_text(dims).s,
                 call->attention.sequences.count, (long long)count);
}

static int bind_offsets(tl_call* call, const char* name, const tl_positions* p, int rows, tl_bound_positions* bound) {
  TL_TRY(bind_list(call, name, p, call->attention.sequences.count + 1, bound));
  if (!p->unseen) return tl_vet_offsets(call->name, name, p, rows);
  return p->count > 1 || rows == 0 ? 0 : tl_fail("%s: %s has no sequence to hold %d rows", call->name, name, rows);
}

static int bind_packed(tl_call* call, const tl_attention_options* o) {
  tl_attention_call* a = &call->attention;
  tl_sequences* s = &a->sequences;
  s->count = (int32_t)tl_most(tl_least(o->q_offsets->count - 1, TL_MOST_ROWS), 0);
  TL_TRY(bind_offsets(call, "q_offsets", o->q_offsets, s->queries, &a->q_offsets));
  if (o->kv_offsets) return bind_offsets(call, "kv_offsets", o->kv_offsets, s->keys, &a->kv_offsets);
  a->kv_offsets = a->q_offsets;
  return s->keys == s->queries ? 0 : refuse(call, tl_format("they have other numbers of rows, so give kv_offsets"));
}

// Entries past a sequence's length are not looked at.
static int vet_pages(const tl_call* call, const tl_positions* pages, const tl_positions* lengths) {
  const tl_sequences* s = &call->attention.sequences;
  if (pages->unseen || lengths->unseen || (pages->least >= 0 && pages->greatest < s->pool)) return 0;
  for (long long number = 0; number < s->count; number++) {
    const int64_t* row = pages->at + number * (s->keys / s->page);
    for (long long i = 0; i * s->page < lengths->at[number]; i++) {
      if (row[i] >= 0 && row[i] < s->pool) continue;
      return tl_fail("%s: pages holds %lld at (%lld, %lld), which is outside the pool of %d pages", call->name,
                     (long long)row[i], number, i, s->pool);
    }
  }
  return 0;
}

static int bind_pages(tl_call* call, const tl_positions* pages, const tl_dims* k) {
  tl_sequences* s = &call->attention.sequences;
  TL_TRY(tl_bind_positions(call, "pages", pages, &call->attention.pages));
  const tl_dims dims = tl_positions_dims(pages);
  if (dims.rank != 2 || dims.at[0] != s->count) {
    return tl_fail("%s: pages has the shape %s; it must be a tensor (%d, n), with a row for each sequence", call->name,
                   tl_dims_text(dims).s, s->count);
  }
  s->page = (int32_t)k->at[ROWS], s->pool = (int32_t)k->at[BATCH];
  if (s->page == 0 || s->page % PAGE_GRAIN) {
    return refuse(call, tl_format("with pages, k and v are (pool, heads, page, size), and a page is a multiple of 16"));
  }
  if (dims.at[1] > TL_MOST_ROWS / s->page) return tl_fail("%s: a sequence's pages hold at most 2^28 keys", call->name);
  s->keys = s->pool > 0 ? (int32_t)dims.at[1] * s->page : 0;
  return 0;
}

static int bind_lengths(tl_call* call, const tl_positions* lengths) {
  const tl_sequences* s = &call->attention.sequences;
  TL_TRY(bind_list(call, "kv_lengths", lengths, s->count, &call->attention.kv_lengths));
  return lengths->unseen ? 0 : tl_vet_gather(call->name, "kv_lengths", lengths, s->keys + 1);
}

int tl_bind_sequences(tl_call* call, const tl_attention_options* o) {
  TL_TRY(vet_exclusions(call->name, o));
  tl_dims dims[3];
  for (int i = TL_INPUT_Q; i <= TL_INPUT_V; i++) {
    if (call->inputs[i]->rank != (o->q_offsets ? 3 : 4)) {
      return refuse(call, tl_format("each must be %s", o->q_offsets ? "(rows, heads, size), since they are packed"
                                                                    : "(batch, heads, rows, size)"));
    }
    dims[i] = four_axes(call->inputs[i]);
  }
  const tl_dims *q = &dims[TL_INPUT_Q], *k = &dims[TL_INPUT_K], *v = &dims[TL_INPUT_V];
  TL_TRY(vet_shapes(call, q, k, v, o->pages));
  tl_attention_call* a = &call->attention;
  a->widths[0] = (int32_t)q->at[WIDTH], a->widths[1] = (int32_t)v->at[WIDTH];
  a->sequences = (tl_sequences){(int32_t)q->at[BATCH], (int32_t)q->at[HEADS],
                                (int32_t)tl_most(q->at[HEADS] / tl_most(k->at[HEADS], 1), 1), (int32_t)q->at[ROWS],
                                .keys = (int32_t)k->at[ROWS]};
  if (o->q_offsets) return bind_packed(call, o);
  if (o->pages) TL_TRY(bind_pages(call, o->pages, k));
  if (o->kv_lengths) TL_TRY(bind_lengths(call, o->kv_lengths));
  return o->pages ? vet_pages(call, o->pages, o->kv_lengths) : 0;
}
