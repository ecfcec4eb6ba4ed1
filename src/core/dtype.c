#include "core/dtype.h"

#include "core/text.h"

#define FACTS(constant, name, bytes, digits) {name, bytes, digits},
const tl_dtype_facts tl_dtypes[TL_EXPECTED + 1] = {TL_DTYPE_TABLE(FACTS){"expected", sizeof(tl_expected), 0}};

int tl_pick_dtype(const char* op, const char* option, const char* given, bool floats, int* dtype) {
  if (!given) return 0;
  const char* names[TL_EXPECTED + 1] = {0};
  int dtypes[TL_EXPECTED], count = 0, place = 0;
  for (int i = 0; i < TL_EXPECTED; i++) {
    if (!floats || tl_is_wide_float(i)) names[count] = tl_dtypes[i].name, dtypes[count++] = i;
  }
  const int status = tl_pick(op, option, given, names, &place);
  if (status == 0) *dtype = dtypes[place];
  return status;
}
