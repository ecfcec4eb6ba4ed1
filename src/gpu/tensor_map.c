#ifndef TL_NO_CUDA
#include "gpu/tensor_map.h"

#include <string.h>

#include "gpu/state.h"

enum { MAX_RANK = 5 };

static const CUtensorMapDataType DATA_TYPES[] = {
    [TL_BF16] = CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, [TL_F16] = CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
    [TL_F32] = CU_TENSOR_MAP_DATA_TYPE_FLOAT32,   [TL_F64] = CU_TENSOR_MAP_DATA_TYPE_FLOAT64,
    [TL_I32] = CU_TENSOR_MAP_DATA_TYPE_INT32,     [TL_I64] = CU_TENSOR_MAP_DATA_TYPE_INT64,
    [TL_E4M3] = CU_TENSOR_MAP_DATA_TYPE_UINT8,    [TL_E5M2] = CU_TENSOR_MAP_DATA_TYPE_UINT8};

static CUtensorMapSwizzle swizzle_mode(int bytes) {
  switch (bytes) {
    case 32: return CU_TENSOR_MAP_SWIZZLE_32B;
    case 64: return CU_TENSOR_MAP_SWIZZLE_64B;
    case 128: return CU_TENSOR_MAP_SWIZZLE_128B;
    default: return CU_TENSOR_MAP_SWIZZLE_NONE;
  }
}

// The driver says only "invalid argument", so the message lists what it was given.
static int refuse(const tl_tensor_map_spec* spec) {
  tl_set_error("%s; address %p, swizzle %d", tl_error(), spec->data, spec->swizzle);
  for (int axis = 0; axis < spec->rank; axis++) {
    tl_set_error("%s; axis %d has size %lld, stride %lld, box %d", tl_error(), axis, (long long)spec->sizes[axis],
                 axis > 0 ? (long long)spec->strides[axis] : 1, spec->box[axis]);
  }
  return -1;
}

int tl_tensor_map_encode(tl_tensor_map* map, const tl_tensor_map_spec* spec) {
  if (!tl_cu.cuTensorMapEncodeTiled) return tl_fail("no GPU is open");
  if (spec->rank < 1 || spec->rank > MAX_RANK) return tl_fail("a tensor map has 1 to 5 axes, not %d", spec->rank);
  if (spec->dtype == TL_EXPECTED) return tl_fail("a tensor map cannot hold expected values");
  cuuint64_t sizes[MAX_RANK], byte_strides[MAX_RANK];
  cuuint32_t box[MAX_RANK];
  const cuuint32_t every_element[MAX_RANK] = {1, 1, 1, 1, 1};
  for (int axis = 0; axis < MAX_RANK; axis++) {
    sizes[axis] = (cuuint64_t)spec->sizes[axis];
    byte_strides[axis] = (cuuint64_t)spec->strides[axis] * (cuuint64_t)tl_dtype_size(spec->dtype);
    box[axis] = (cuuint32_t)spec->box[axis];
  }
  CUtensorMap encoded;  // aligned as the driver's header asks, which `map` need not be
  _Static_assert(sizeof encoded == sizeof *map, "tl_tensor_map stands for a CUtensorMap");
  const CUtensorMapDataType type = spec->tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : DATA_TYPES[spec->dtype];
  if (TL_CU(cuTensorMapEncodeTiled, &encoded, type, (cuuint32_t)spec->rank, spec->data, sizes, byte_strides + 1, box,
            every_element, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_mode(spec->swizzle),
            spec->fetch_ahead ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B : CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)) {
    return refuse(spec);
  }
  memcpy(map, &encoded, sizeof *map);
  return 0;
}

static int readdress(tl_tensor_map* map, const void* known, const tl_tensor_map_spec* spec) {
  CUtensorMap aligned;
  memcpy(&aligned, known, sizeof aligned);
  if (TL_CU(cuTensorMapReplaceAddress, &aligned, spec->data)) return refuse(spec);
  memcpy(map, &aligned, sizeof *map);
  return 0;
}

// The driver replaces an address in a quarter of the time that it takes to encode a map.
int tl_tensor_map_recall(tl_gpu* gpu, tl_tensor_map* map, const tl_tensor_map_spec* spec) {
  _Static_assert(offsetof(tl_tensor_map_spec, data) == 0, "the key is all that follows the address");
  const void* key = &spec->dtype;
  gpu->tensor_maps.key_bytes = sizeof *spec - sizeof spec->data, gpu->tensor_maps.value_bytes = sizeof *map;
  const void* known = tl_memo_find(&gpu->tensor_maps, key);
  if (known) return readdress(map, known, spec);
  TL_TRY(tl_tensor_map_encode(map, spec));
  return tl_memo_add(&gpu->tensor_maps, key, map) ? 0 : -1;
}
#endif
