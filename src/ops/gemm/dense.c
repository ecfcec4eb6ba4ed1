// The shapes of dense products: batched, grouped and gathered.
#include "ops/gemm/parts.h"
#include "ops/positions.h"
#include "ops/vet.h"

static const int64_t MOST_GATHERED = 1 << 30;  // positions are held in 32 bits

static int refuse(const tl_call* call, const tl_tensor* a, const tl_tensor* b, tl_text why) {
  return tl_fail("%s: a is %s and b is %s; %s", call->name, tl_shape_text(a).s, tl_shape_text(b).s, why.s);
}

int tl_accept_positions(tl_call* call, tl_positions_use use, const char* name, const tl_positions* p, int64_t bound) {
  if (p->tensor && (p->tensor->rank != 1 || tl_is_float(p->tensor->dtype))) {
    return tl_fail("%s: %s must be i32 or i64 with one axis, got %s %s", call->name, name, tl_dtype_name(p->tensor),
                   tl_shape_text(p->tensor).s);
  }
  if (!p->unseen) {
    return (use == TL_AS_OFFSETS  ? tl_vet_offsets
            : use == TL_AS_GATHER ? tl_vet_gather
                                  : tl_vet_order)(call->name, name, p, bound);
  }
  const bool fits = use == TL_AS_OFFSETS  ? p->count > 0
                    : use == TL_AS_GATHER ? bound > 0 || p->count == 0
                                          : p->count == bound;
  if (!fits || p->count > INT32_MAX) {
    return tl_fail("%s: %s has %lld positions, which cannot do for %lld %s", call->name, name, (long long)p->count,
                   (long long)bound, use == TL_AS_ORDER ? "batches" : "rows");
  }
  tl_bound_positions binding;
  TL_TRY(tl_bind_positions(call, name, p, &binding));
  call->gemm.unseen[use] = binding.input;
  return 0;
}

static int batched(tl_call* call, const tl_tensor* a, const tl_tensor* b) {
  const tl_dims left = tl_leading(tl_dims_of(a), 2), right = tl_leading(tl_dims_of(b), 2);
  if (tl_broadcast(&left, &right, &call->gemm.batch)) return 0;
  return refuse(call, a, b, tl_format("their leading axes do not broadcast"));
}

static int row_groups(tl_call* call, const tl_tensor* a, const tl_tensor* b, const tl_positions* offsets) {
  tl_gemm_call* g = &call->gemm;
  if (a->rank != 2 || b->rank != 3)
    return refuse(call, a, b, tl_format("with m_offsets they must be (R, K) and (L, K, N)"));
  TL_TRY(tl_accept_positions(call, TL_AS_OFFSETS, "m_offsets", offsets, g->m));
  const long long groups = b->shape[0], given = offsets->count;
  if (given != groups + 1) {
    return refuse(call, a, b, tl_format("%lld groups need %lld m_offsets, got %lld", groups, groups + 1, given));
  }
  g->shape = TL_SHAPE_M_GROUPS, g->offsets = offsets, g->batch = (tl_dims){1, {groups}};
  return 0;
}

static int depth_groups(tl_call* call, const tl_tensor* a, const tl_tensor* b, const tl_positions* offsets) {
  tl_gemm_call* g = &call->gemm;
  if (a->rank != 2 || b->rank != 2)
    return refuse(call, a, b, tl_format("with k_offsets they must be (M, R) and (R, N)"));
  TL_TRY(tl_accept_positions(call, TL_AS_OFFSETS, "k_offsets", offsets, g->k));
  g->shape = TL_SHAPE_K_GROUPS, g->offsets = offsets, g->batch = (tl_dims){1, {offsets->count - 1}};
  return 0;
}

// It picks along the axis that the groups run along.
static int gather(tl_call* call, const tl_tensor* a, const tl_tensor* b, const tl_gemm_options* o) {
  tl_gemm_call* g = &call->gemm;
  int64_t* size = o->k_offsets ? &g->k : &g->m;
  if (*size > MOST_GATHERED) return refuse(call, a, b, tl_format("gather picks from at most 2^30 rows or columns"));
  TL_TRY(tl_accept_positions(call, TL_AS_GATHER, "gather", o->gather, *size));
  g->gather = o->gather, g->gathered_lines = *size, *size = o->gather->count;
  return 0;
}

int tl_size_dense_product(tl_call* call, const tl_tensor* a, const tl_tensor* b, const tl_gemm_options* o,
                          tl_dims* dims) {
  tl_gemm_call* g = &call->gemm;
  if (a->rank < 2 || b->rank < 2) return refuse(call, a, b, tl_format("each needs at least two axes"));
  if (o->m_offsets && o->k_offsets) return tl_fail("%s: give m_offsets or k_offsets, not both", call->name);
  g->m = a->shape[a->rank - 2], g->k = a->shape[a->rank - 1], g->n = b->shape[b->rank - 1];
  if (o->gather) TL_TRY(gather(call, a, b, o));
  if (g->k != b->shape[b->rank - 2]) {
    return refuse(call, a, b,
                  tl_format("%s %lld columns, so b must have %lld rows",
                            o->k_offsets && o->gather ? "gather names" : "a has", (long long)g->k, (long long)g->k));
  }
  TL_TRY(o->m_offsets   ? row_groups(call, a, b, o->m_offsets)
         : o->k_offsets ? depth_groups(call, a, b, o->k_offsets)
                        : batched(call, a, b));
  *dims = tl_extended(tl_extended(tl_leading(g->batch, o->m_offsets ? 1 : 0), g->m), g->n);
  call->flops = 2 * (double)g->m * (double)g->n * (double)g->k * (g->offsets ? 1 : (double)tl_dims_count(&g->batch));
  return 0;
}
