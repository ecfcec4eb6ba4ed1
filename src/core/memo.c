#include "core/memo.h"

#include <stdlib.h>
#include <string.h>

#include "core/error.h"

enum { BUCKET_BITS = 12, BUCKETS = 1 << BUCKET_BITS, MOST_ENTRIES = 4 * BUCKETS };

typedef struct tl_memo_entry {
  struct tl_memo_entry* next;
  _Alignas(16) char bytes[];  // the value, then the key
} entry;

uint64_t tl_hash(uint64_t hash, const void* bytes, size_t count) {
  for (size_t at = 0; at + sizeof hash <= count; at += sizeof hash) {
    uint64_t word = 0;
    memcpy(&word, (const char*)bytes + at, sizeof word);
    hash = ((hash ^ hash >> 32) + word + 1) * 0x9E3779B97F4A7C15;
  }
  return hash;
}

uint64_t tl_quick_hash(const void* bytes, size_t count) {
  uint64_t sum = 0;
  for (size_t at = 0; at + sizeof sum <= count; at += sizeof sum) {
    uint64_t word = 0;
    memcpy(&word, (const char*)bytes + at, sizeof word);
    sum = (sum << 13 | sum >> 51) + word;
  }
  return tl_hash(0, &sum, sizeof sum);
}

static entry** bucket_of(const tl_memo* memo, const void* key) {
  return &memo->buckets[tl_quick_hash(key, memo->key_bytes) >> (64 - BUCKET_BITS)];
}

void* tl_memo_find(const tl_memo* memo, const void* key) {
  for (entry* e = memo->buckets ? *bucket_of(memo, key) : NULL; e; e = e->next) {
    if (memcmp(e->bytes + memo->value_bytes, key, memo->key_bytes) == 0) return e->bytes;
  }
  return NULL;
}

void* tl_memo_add(tl_memo* memo, const void* key, const void* value) {
  if (memo->count == MOST_ENTRIES) tl_memo_clear(memo);
  if (!memo->buckets) memo->buckets = calloc(BUCKETS, sizeof(entry*));
  entry* e = memo->buckets ? malloc(sizeof *e + memo->value_bytes + memo->key_bytes) : NULL;
  if (!e) return tl_refuse("out of host memory");
  memcpy(e->bytes, value, memo->value_bytes);
  memcpy(e->bytes + memo->value_bytes, key, memo->key_bytes);
  entry** bucket = bucket_of(memo, key);
  e->next = *bucket, *bucket = e;
  memo->count++;
  return e->bytes;
}

void tl_memo_clear(tl_memo* memo) {
  for (int i = 0; memo->buckets && i < BUCKETS; i++) {
    for (entry *e = memo->buckets[i], *next = NULL; e; e = next) {
      next = e->next;
      free(e);
    }
  }
  free((void*)memo->buckets);
  memo->buckets = NULL, memo->count = 0;
}
