#include "host/config_fields.h"

#include <string.h>

#include "plan/planner.h"

// An op's name starts with that of its family.
static const tl_planner* planner_named(const char* op) {
  static const struct {
    const char* family;
    const tl_planner* planner;
  } FAMILIES[] = {{"gemm", &tl_dense_planner},
                  {"softmax", &tl_softmax_planner},
                  {"attention", &tl_attention_planner},
                  {"rmsnorm_backward", &tl_norm_backward_planner},
                  {"layernorm_backward", &tl_norm_backward_planner},
                  {"rmsnorm", &tl_norm_planner},
                  {"layernorm", &tl_norm_planner},
                  {"cross_entropy", &tl_cross_entropy_planner}};
  for (int i = 0; i < TL_COUNT(FAMILIES); i++) {
    if (strncmp(op, FAMILIES[i].family, strlen(FAMILIES[i].family)) == 0) return FAMILIES[i].planner;
  }
  return NULL;
}

bool tl_config_field_at(const char* op, int place, tl_config_field* field) {
  const tl_planner* planner = planner_named(op);
  if (!planner) return false;
  const tl_field* found = planner->configurer->fields;
  for (int i = 0; i < place && found->name; i++) found++;
  *field = (tl_config_field){found->name, found->words, found->kind == TL_BOOLEAN};
  return found->name != NULL;
}
