// A config is a few whole numbers, which an op's table of fields names. Users read and write it as text.
#pragma once

#include "core/types.h"

enum { TL_MAX_FIELDS = 12, TL_OPEN = -1 };  // a field that is open is left for the op to fill in

// An op sees it as a struct of int32s, in the order of its table.
typedef struct {
  int32_t at[TL_MAX_FIELDS];
} tl_config;

#ifndef TL_FFI
#include "core/text.h"

typedef enum { TL_WHOLE, TL_POWER_OF_TWO, TL_BOOLEAN, TL_WORD } tl_field_kind;

// A table ends with a field that has no name.
typedef struct {
  const char* name;
  tl_field_kind kind;
  int32_t least, most;
  const char* const* words;  // by value, then NULL
} tl_field;

tl_config tl_open_config(void);

static inline void tl_fill_open(int32_t* field, int64_t value) {
  if (*field == TL_OPEN) *field = (int32_t)value;
}

// One `name = value` of a config's text. A word has lost its quotes.
typedef struct {
  tl_text name, value;
  bool quoted;
} tl_setting;

// Reads the next from the text, and moves on. False at its end.
bool tl_next_setting(const char** text, tl_setting* setting);

int tl_read_setting(const char* op, const tl_field* fields, const tl_setting* setting, tl_config* config);

// Leaves open what the text does not name. The text may be NULL.
int tl_read_config(const char* op, const tl_field* fields, const char* text, tl_config* config);

tl_text tl_config_text(const tl_field* fields, const tl_config* config);
#endif
