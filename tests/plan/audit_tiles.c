// Walks a product's schedule as its kernels do.
#include <stdlib.h>
#include <string.h>

#include "abi/gemm/schedule.h"
#include "audit.h"

enum { MOST = 1 << 20 };

static bool is_padding(const tl_tile* t) { return t->row >= t->row_end || t->col >= t->col_end; }

// Parts that merge within the launch wait for each other in neighbouring blocks. Through global memory they share out
// the tile's columns.
static void undo_share(const tl_schedule* s, int index, tl_tile* t) {
  CHECK(t->col == t->origin || (s->merge == TL_MERGE_GRID && t->parts > 1));
  if (s->merge == TL_MERGE_PASS || t->parts == 1) return;
  const int end = tl_min(t->origin + s->tile_n, s->n);
  CHECK(t->part == (index - s->unsplit) % s->splits);
  if (s->merge == TL_MERGE_CLUSTER) return;
  CHECK(t->parts * s->share >= s->tile_n);
  CHECK(t->col == t->origin + t->part * s->share && t->col_end == tl_min(t->col + s->share, end));
  t->col = t->origin, t->col_end = end;
}

tile_list list_tiles(const tl_schedule* s, int size) {
  static tl_tile all[MOST];
  const int cluster = s->cluster_m * s->cluster_n;
  tile_list tiles = {all};
  CHECK(size * cluster <= MOST);
  for (int rank = 0; rank < cluster; rank++) {
    tl_cursor cursor = {0};
    for (int i = 0; i < size && tl_schedule_tile(s, &cursor, i, rank, &all[tiles.count]); i++) {
      undo_share(s, i, &all[tiles.count++]);
    }
  }
  return tiles;
}

static int by_place(const void* left, const void* right) {
  const tl_tile *a = left, *b = right;
  const int apart[] = {
      is_padding(a) - is_padding(b), a->outer - b->outer, a->inner - b->inner, a->row - b->row, a->col - b->col,
      a->k_begin - b->k_begin,       a->k_end - b->k_end};
  int i = 0;
  while (i < COUNT(apart) - 1 && apart[i] == 0) i++;
  return apart[i];
}

static bool same_place(const tl_tile* a, const tl_tile* b) {
  return a->outer == b->outer && a->inner == b->inner && a->row == b->row && a->col == b->col;
}

// Takes the parts of one tile off the front of the sorted list.
static void take_parts(tile_list* tiles, tl_tile want, bool required) {
  int parts = 0, k = want.k_begin;
  for (const tl_tile* t = tiles->at; parts < tiles->count && same_place(t, &want); t++, parts++) {
    CHECK(t->row_end == want.row_end && t->col_end == want.col_end && t->k_begin == k && t->k_end >= k);
    CHECK((t->partial >= 0) == (t->parts > 1));
    k = t->k_end;
  }
  CHECK(parts > 0 ? parts == tiles->at->parts && k == want.k_end : !required);
  tiles->at += parts, tiles->count -= parts;
}

void audit_dense_tiles(const tl_schedule* s, tile_list tiles) {
  qsort(tiles.at, tiles.count, sizeof *tiles.at, by_place);
  while (tiles.count > 0 && is_padding(&tiles.at[tiles.count - 1])) tiles.count--;
  for (int batch = 0; batch < s->outer * s->inner; batch++) {
    tl_tile t = {batch / s->inner, batch % s->inner, 0, s->m, 0, s->n, 0, s->k};
    if (s->shape == TL_SHAPE_M_GROUPS) t.row = s->offsets[batch], t.row_end = s->offsets[batch + 1];
    if (s->shape == TL_SHAPE_K_GROUPS) t.k_begin = s->offsets[batch], t.k_end = s->offsets[batch + 1];
    for (; t.row < t.row_end; t.row += s->tile_m) {
      for (t.col = 0; t.col < s->n; t.col += s->tile_n) {
        t.col_end = tl_min(t.col + s->tile_n, s->n);
        take_parts(&tiles, t, s->shape != TL_SHAPE_TRIANGLE || t.col < tl_min(t.row + s->tile_m, s->m));
      }
    }
  }
  CHECK(tiles.count == 0);
}

static bool is_stored_at(const tl_layout* l, int number, int head, int row, int column) {
  const int32_t* starts = l->row_starts + head * l->block_rows + row;
  return row < l->block_rows && number >= starts[0] && number < starts[1] && l->columns[number] == column;
}

// Adds to each block's count the columns of it that the tile reaches.
static void visit_blocks(const tl_product* p, const tl_tile* t, const tl_layout* l, bool turned, int* reached) {
  const tl_schedule* s = &p->schedule;
  const bool sampled = s->shape == TL_SHAPE_SAMPLED;
  const int height = TL_BAND_ROWS / l->block, head = s->heads > 1 ? t->inner : 0;
  const int end = sampled ? tl_min(t->col + s->tile_n, t->col_end) : t->k_end;
  for (int position = sampled ? t->col : t->k_begin; position < end; position += 16) {
    for (int r = 0, at = position >> p->sparsity.shift; r < height; r++) {
      const int number = p->sparsity.blocks[at * height + r], row = t->row / l->block + r;
      const int column = p->sparsity.columns[at];
      if (number < 0) continue;
      CHECK(is_stored_at(l, number, head, turned ? column : row, turned ? row : column));
      reached[number] += 16;
    }
  }
}

// A sparse A's result is dense, so even a band with no blocks is written.
static void audit_bands(const tl_schedule* s, tile_list tiles) {
  tl_schedule dense = *s;
  dense.shape = TL_SHAPE_DENSE, dense.inner *= s->heads, dense.k = 0;
  for (int i = 0; i < tiles.count; i++) tiles.at[i].k_begin = tiles.at[i].k_end = 0;
  audit_dense_tiles(&dense, tiles);
}

void audit_sparse_tiles(const tl_product* p, tile_list tiles, const tl_layout* stored, bool turned) {
  static int reached[MOST];
  const tl_schedule* s = &p->schedule;
  const bool sampled = s->shape == TL_SHAPE_SAMPLED;
  const int across = sampled ? 1 : tl_ceil_div(s->n, s->tile_n), count = s->outer * s->inner * across * stored->nnz;
  CHECK(count <= MOST);
  memset(reached, 0, count * sizeof *reached);
  for (const tl_tile* t = tiles.at; t < tiles.at + tiles.count; t++) {
    if (is_padding(t)) continue;
    const int batch = t->outer * s->inner + (s->heads > 1 ? 0 : t->inner), column = sampled ? 0 : t->col / s->tile_n;
    CHECK(!sampled || (t->parts == s->splits && (t->parts > 1 || (t->k_begin == 0 && t->k_end == s->k))));
    visit_blocks(p, t, stored, turned, reached + (batch * across + column) * stored->nnz);
  }
  for (int i = 0; i < count; i++) CHECK(reached[i] == stored->block * (sampled ? s->splits : 1));
  if (!sampled) audit_bands(s, tiles);
}

static tl_tile slots[MOST];  // an empty one has no parts
static int slot_count;

int64_t fill_slots(tile_list tiles) {
  CHECK(forget_slots() == 0);
  for (const tl_tile* t = tiles.at; t < tiles.at + tiles.count; t++) {
    if (t->partial < 0) continue;
    CHECK(t->partial < MOST && slots[t->partial].parts == 0);
    slots[t->partial] = *t, slot_count = tl_most(slot_count, t->partial + 1);
  }
  return slot_count;
}

void merge_slots(tile_list tiles) {
  for (const tl_tile* t = tiles.at; t < tiles.at + tiles.count; t++) {
    CHECK(t->partial >= 0 && t->partial + t->parts <= slot_count);
    for (tl_tile* part = &slots[t->partial]; part < &slots[t->partial + t->parts]; part++) {
      CHECK(part->parts == t->parts && same_place(part, t));
      part->parts = 0;
    }
  }
}

int forget_slots(void) {
  int unmerged = 0;
  for (; slot_count > 0; slots[slot_count].parts = 0) unmerged += slots[--slot_count].parts > 0;
  return unmerged;
}
