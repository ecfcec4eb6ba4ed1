// Remembers what is slow to work out: a table from keys of one size to values of one size.
#pragma once

#include "core/types.h"

// Set the two sizes, and zero the rest. Keys are compared as bytes, so their padding must be zeroed.
typedef struct {
  size_t key_bytes, value_bytes;
  int count;
  struct tl_memo_entry** buckets;
} tl_memo;

// The value for this key, or NULL. It stays in place until the next tl_memo_add.
void* tl_memo_find(const tl_memo* memo, const void* key);

// Stores a copy of the value, and returns it, or NULL without memory. A table that has grown large starts afresh.
void* tl_memo_add(tl_memo* memo, const void* key, const void* value);

void tl_memo_clear(tl_memo* memo);

// Mixes bytes into a hash, eight at a time.
uint64_t tl_hash(uint64_t hash, const void* bytes, size_t count);

// Quicker and weaker. Its top bits serve to pick a place in a table, where keys are then compared.
uint64_t tl_quick_hash(const void* bytes, size_t count);
