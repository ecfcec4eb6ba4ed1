// gemm_backward. With c = a b, the gradients are da = grad b' and db = a' grad, each a product of its own. A function
// here that gives a tensor gives NULL if it fails.
#include <string.h>

#include "ops/gemm/parts.h"
#include "ops/layout/layout.h"
#include "ops/vet.h"

static const char* const OP = "gemm_backward";

static tl_dims batch_of(const tl_tensor* t) { return tl_leading(tl_seen_dims(t), 2); }

// Whether two shapes are the same but for leading sizes of 1.
static bool alike(const tl_dims* a, const tl_dims* b) { return tl_broadcasts_to(a, b) && tl_broadcasts_to(b, a); }

// The usual case, in which there are no batches to work out.
static bool are_matrices(const tl_tensor* a, const tl_tensor* b, const tl_tensor* c) {
  return a->rank == 2 && b->rank == 2 && c->rank == 2;
}

static int vet_operands(const tl_tensor* grad, const tl_tensor* a, const tl_tensor* b) {
  const tl_tensor* operands[] = {grad, a, b};
  const char* names[] = {"grad", "a", "b"};
  for (int i = 0; i < TL_COUNT(names); i++) {
    const tl_tensor* t = operands[i];
    TL_TRY(tl_vet_float(OP, names[i], t));
    if (t->rank < 2) return tl_fail("%s: %s is %s; it needs at least two axes", OP, names[i], tl_shape_text(t).s);
    if (t->device == grad->device) continue;
    return tl_fail("%s: grad is on the %s and %s on the %s", OP, tl_device_name(grad->device), names[i],
                   tl_device_name(t->device));
  }
  if (!!grad->layout + !!a->layout + !!b->layout > 1) return tl_fail("%s: only one of grad, a and b can be sparse", OP);
  if (grad->dtype == a->dtype && b->dtype == a->dtype) return 0;
  return tl_fail("%s: grad is %s, a is %s and b is %s; they must have one dtype", OP, tl_dtype_name(grad),
                 tl_dtype_name(a), tl_dtype_name(b));
}

// Mistakes in the offsets are those of gemm with the same a and b.
static int vet_shapes(const tl_tensor* grad, const tl_tensor* a, const tl_tensor* b, const tl_gemm_options* o) {
  const bool grouped = o->m_offsets || o->k_offsets;
  if (grouped && (grad->layout || a->layout || b->layout)) return tl_fail("%s: a sparse product takes no offsets", OP);
  if (!grouped && are_matrices(grad, a, b) && a->shape[1] == b->shape[0] && grad->shape[0] == a->shape[0] &&
      grad->shape[1] == b->shape[1]) {
    return 0;
  }
  const tl_dims g = tl_seen_dims(grad), left = tl_seen_dims(a), right = tl_seen_dims(b);
  const tl_dims own = batch_of(grad), of_a = batch_of(a), of_b = batch_of(b);
  tl_dims batch;
  if (grouped) TL_TRY(tl_size_dense_product(&(tl_call){.name = OP, .device = a->device}, a, b, o, &batch));
  if (grouped) batch = tl_leading(batch, 2);
  bool fits = (grouped ? own.rank == batch.rank : tl_broadcast(&of_a, &of_b, &batch)) &&
              tl_from_end(&left, 0) == tl_from_end(&right, 1) && tl_from_end(&g, 1) == tl_from_end(&left, 1) &&
              tl_from_end(&g, 0) == tl_from_end(&right, 0);
  if (fits && grad->layout) fits = tl_broadcast(&batch, &(tl_dims){2, {1, own.at[1]}}, &batch);
  if (fits && alike(&batch, &own)) return 0;
  return tl_fail("%s: grad is %s, which is not the shape of the product of a %s and b %s", OP, tl_dims_text(g).s,
                 tl_dims_text(left).s, tl_dims_text(right).s);
}

static const tl_tensor* turned(tl_request* r, const tl_tensor* t) {
  if (!t) return NULL;
  tl_tensor view = t->layout ? *t : tl_swapped_view(t);
  view.transposed = t->layout && !t->transposed;
  return tl_add_view(r, t, view);
}

// Of a row-major t.
static const tl_tensor* reshaped(tl_request* r, const tl_tensor* t, tl_dims dims, tl_layout* layout) {
  if (!t) return NULL;
  const tl_dims own = tl_dims_of(t);
  if (!layout && !t->layout && tl_dims_equal(&own, &dims)) return t;
  tl_tensor view = tl_contiguous(t->data, t->dtype, t->device, &dims);
  view.layout = layout;
  return tl_add_view(r, t, view);
}

static const tl_tensor* product(tl_request* r, const tl_tensor* x, const tl_tensor* y, tl_gemm_options o) {
  return tl_request_gemm(r, x, y, &o) ? NULL : tl_take_result(r);
}

// Sums t over the axes on which `dims` was broadcast, and rounds it once.
static const tl_tensor* summed_to(tl_request* r, const tl_tensor* t, const tl_dims* dims, const char* dtype) {
  if (!t) return NULL;
  for (int64_t rank = t->rank, axis = rank - 3; axis >= 0; axis--) {
    if (t->shape[axis] == tl_from_end(dims, (int)(rank - 1 - axis))) continue;
    if (tl_request_reduce(r, "sum", t, &axis)) return NULL;
    t = tl_take_result(r);
  }
  if (strcmp(dtype, tl_dtype_name(t)) == 0) return t;
  return tl_request_clone(r, t, dtype) ? NULL : tl_take_result(r);
}

// The product x y, as the gradient of `of`, and stored as that is.
static const tl_tensor* gradient(tl_request* r, const tl_tensor* x, const tl_tensor* y, const tl_tensor* of,
                                 tl_gemm_options o) {
  if (are_matrices(x, y, of)) return product(r, x, y, o);
  const bool turn = of->transposed;
  if (turn) {
    const tl_tensor* first = turned(r, y);
    y = turned(r, x), x = first;
  }
  const tl_dims of_x = batch_of(x), of_y = batch_of(y), wanted = batch_of(of);
  const char* dtype = o.dtype;
  tl_layout* l = o.layout = of->layout;
  tl_dims batch = {0}, dims = tl_dims_of(of);
  tl_broadcast(&of_x, &of_y, &batch);
  const bool sums = !alike(&batch, &wanted);
  if (sums) o.dtype = x->dtype == TL_F64 ? "f64" : "f32";
  const tl_tensor* full = product(r, x, y, o);
  if (full && sums && l) {
    const int64_t area = (int64_t)l->block * l->block, copies = l->heads == 1 ? full->layout->heads : 1;
    full = reshaped(r, full, (tl_dims){4, {full->shape[0], copies, l->nnz, area}}, NULL);
    dims = (tl_dims){4, {of->shape[0], 1, l->nnz, area}};
  }
  const tl_tensor* result = reshaped(r, sums ? summed_to(r, full, &dims, dtype) : full, tl_dims_of(of), l);
  return turn ? turned(r, result) : result;
}

// All its batches' rows as one matrix, if that needs no copy.
static const tl_tensor* stacked(tl_request* r, const tl_tensor* t) {
  const int64_t width = t->shape[t->rank - 1];
  if (t->layout || !tl_is_contiguous(t)) return NULL;
  return reshaped(r, t, (tl_dims){2, {tl_count_of(t) / tl_most(width, 1), width}}, NULL);
}

// One weight that all batches share has a gradient that sums over their rows, which one deeper product does at once.
static const tl_tensor* gradient_of_b(tl_request* r, const tl_tensor* grad, const tl_tensor* a, const tl_tensor* b,
                                      tl_gemm_options o) {
  const bool shared = b->rank == 2 && !are_matrices(grad, a, b) && tl_count_of(b) > 0;
  const tl_tensor *rows = shared ? stacked(r, a) : NULL, *grad_rows = rows ? stacked(r, grad) : NULL;
  return grad_rows ? gradient(r, turned(r, rows), grad_rows, b, o) : gradient(r, turned(r, a), grad, b, o);
}

static int grouped_gradients(tl_request* r, const tl_tensor* grad, const tl_tensor* a, const tl_tensor* b,
                             tl_gemm_options o, tl_dtype da_dtype, const tl_tensor* gradients[2]) {
  tl_gemm_options crossed = o;  // groups of rows forward are groups along K for the weights, and the other way round
  crossed.m_offsets = o.k_offsets, crossed.k_offsets = o.m_offsets;
  if (o.m_offsets) {
    o.dtype = tl_dtypes[da_dtype].name;
    gradients[0] = product(r, grad, turned(r, b), o);
  } else {
    const tl_dims dims = tl_dims_of(a);
    tl_gemm_options into = crossed;
    into.dtype = NULL, into.out = turned(r, gradients[0] = tl_add_tensor(r, OP, &dims, da_dtype, a->device, NULL));
    if (!into.out || !product(r, b, turned(r, grad), into)) return -1;
  }
  gradients[1] = gradients[0] ? product(r, turned(r, a), grad, crossed) : NULL;
  return 0;
}

// With that axis and the first exchanged.
static const tl_tensor* exchanged(tl_request* r, const tl_tensor* t, int axis) {
  return !t || axis == 0 ? t : tl_add_view(r, t, tl_exchanged_view(t, 0, axis));
}

static const tl_tensor* gathered(tl_request* r, const tl_tensor* a, int axis, const tl_positions* gather) {
  if (tl_accept_positions(&(tl_call){.name = OP, .device = a->device}, TL_AS_GATHER, "gather", gather, a->shape[axis]))
    return NULL;
  if (tl_request_take(r, exchanged(r, a, axis), gather, NULL)) return NULL;
  r->calls[r->call_count - 1].name = OP;
  return exchanged(r, tl_take_result(r), axis);
}

// A line of a gets the sum of the gradients of its copies, rounded once.
static const tl_tensor* scattered(tl_request* r, const tl_tensor* copies, const tl_tensor* a, int axis,
                                  const tl_positions* gather, tl_dtype dtype) {
  const tl_dims dims = tl_dims_of(a);
  const tl_tensor* da = tl_add_tensor(r, OP, &dims, dtype, a->device, NULL);
  if (!da || tl_request_fill(r, da, 0)) return NULL;
  tl_take_result(r);
  if (tl_request_index_add(r, exchanged(r, da, axis), gather, exchanged(r, copies, axis))) return NULL;
  r->calls[r->call_count - 1].name = OP;
  return tl_take_result(r), da;
}

int tl_request_gemm_backward(tl_request* r, const tl_tensor* grad, const tl_tensor* a, const tl_tensor* b,
                             const tl_gemm_backward_options* given) {
  static const tl_gemm_backward_options NONE;
  if (!given) given = &NONE;
  TL_TRY(vet_operands(grad, a, b));
  int dtype = (int)a->dtype;
  TL_TRY(tl_pick_dtype(OP, "dtype", given->dtype, true, &dtype));
  const tl_gemm_options o = {.dtype = tl_dtypes[dtype].name,
                             .precision = given->precision,
                             .backend = given->backend,
                             .m_offsets = given->m_offsets,
                             .k_offsets = given->k_offsets};
  const int axis = a->rank - (o.k_offsets ? 1 : 2);
  if (given->gather && (grad->layout || a->layout || b->layout))
    return tl_fail("%s: a sparse product takes no gather", OP);
  const tl_tensor *left = given->gather ? gathered(r, a, axis, given->gather) : a, *gradients[2] = {0};
  const tl_dtype da_dtype = given->gather && dtype != TL_F64 ? TL_F32 : dtype;
  if (!left) return -1;
  TL_TRY(vet_shapes(grad, left, b, &o));
  if (o.m_offsets || o.k_offsets) {
    TL_TRY(grouped_gradients(r, grad, left, b, o, da_dtype, gradients));
  } else {
    tl_gemm_options for_a = o;
    for_a.dtype = tl_dtypes[da_dtype].name;
    gradients[1] = gradient_of_b(r, grad, left, b, o);
    gradients[0] = gradients[1] ? gradient(r, grad, turned(r, b), left, for_a) : NULL;
  }
  if (gradients[0] && gradients[1] && given->gather)
    gradients[0] = scattered(r, gradients[0], a, axis, given->gather, dtype);
  if (!gradients[0] || !gradients[1]) return -1;
  tl_add_result(r, gradients[0]);
  tl_add_result(r, gradients[1]);
  return 0;
}
