// The fields of an op's configs, as the planners hold them, for the REPL to complete.
#pragma once

#include "core/types.h"

typedef struct {
  const char* name;
  const char* const* words;  // its values and then NULL, if those are words
  bool is_boolean;
} tl_config_field;

// Describes the field at that place. False past the last, and for an op that has no configs.
bool tl_config_field_at(const char* op, int place, tl_config_field* field);
