#include "ops/request.h"

#include <string.h>

#include "core/error.h"
#include "ops/vet.h"

const char* const tl_backend_names[] = {"hopper", "portable", "cublas", "reference", NULL};
const char* const tl_precision_names[] = {"tf32", "fast", NULL};
const char* const tl_mask_mode_names[] = {"add", "keep", NULL};
const char* const tl_corner_names[] = {"top_left", "bottom_right", NULL};

void tl_request_clear(tl_request* r) { r->call_count = r->own_count = r->result_count = 0, r->warning[0] = 0; }

void tl_request_settle(tl_request* r) {
  for (tl_own_tensor* own = r->own; own < r->own + r->own_count; own++) {
    if (own->base) own->tensor.data = own->base->data;
  }
}

tl_call* tl_add_call(tl_request* r, tl_family family, const char* name, tl_device device) {
  tl_call* call = &r->calls[r->call_count++];
  memset(call, 0, offsetof(tl_call, inputs));
  call->family = family, call->name = name, call->device = device, call->backend = TL_ANY_BACKEND;
  return call;
}

const tl_tensor* tl_add_tensor(tl_request* r, const char* op, const tl_dims* dims, tl_dtype dtype, tl_device device,
                               tl_layout* layout) {
  const tl_dims own = layout ? (tl_dims){4, {dims->at[0], layout->nnz, layout->block, layout->block}} : *dims;
  if (tl_vet_size(op, &own)) return NULL;
  const uintptr_t nowhere = (uintptr_t)(TL_MAX_OWN + r->own_count) << 54;
  tl_own_tensor* made = &r->own[r->own_count++];
  made->tensor = tl_contiguous((void*)nowhere, dtype, device, &own);  // NOLINT(performance-no-int-to-ptr)
  made->tensor.layout = layout, made->base = NULL;
  return &made->tensor;
}

const tl_tensor* tl_add_view(tl_request* r, const tl_tensor* base, tl_tensor view) {
  r->own[r->own_count] = (tl_own_tensor){view, base};
  return &r->own[r->own_count++].tensor;
}
