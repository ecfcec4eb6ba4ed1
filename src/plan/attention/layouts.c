// A layout as attention's kernels take it: a row of masks for each tile, and those rows as portions, longest first.
// Both are derived once, and last as long as the layout.
#include <stdlib.h>

#include "ops/layout/layout.h"
#include "plan/attention/parts.h"

enum { LONG_OVER_MEAN = 4 };

// The settings of the recipes. A tile of fewer rows than a band shares that band's masks.
enum { OWN_ROWS, OTHER_ROWS, TILES, SPLIT };

static void* find_longest_row(const void* subject, const int64_t* settings) {
  (void)settings;
  const tl_layout* l = subject;
  tl_table* found = tl_table_create(1, sizeof(int32_t));
  for (int row = 0; found && row < l->heads * l->block_rows; row++) {
    *(int32_t*)found->data = tl_max(*(int32_t*)found->data, l->row_starts[row + 1] - l->row_starts[row]);
  }
  return found;
}

int tl_longest_row(const tl_layout* layout) {
  const tl_table* found = tl_layout_derive(layout, &(tl_recipe){.make = find_longest_row, .drop = tl_table_drop});
  return found ? *(const int32_t*)found->data : -1;
}

// ---- Masks

typedef struct {
  tl_tile_masks size;
  tl_table *starts, *tiles, *masks;
} mask_tables;

static void drop_masks(void* made) {
  mask_tables* m = made;
  tl_table_drop(m->starts), tl_table_drop(m->tiles), tl_table_drop(m->masks);
  free(m);
}

static int by_number(const void* a, const void* b) { return *(const int32_t*)a - *(const int32_t*)b; }

// Adds an own tile's masks into `row`, which has one for every other tile, and lists those that it has touched.
static int mark_row(const tl_layout* l, const tl_tile_masks* size, int head, int tile, uint64_t* row,
                    int32_t* touched) {
  const tl_span blocks = tl_tiles_reached(tile, size->own_rows, l->block, l->block_rows);
  int count = 0;
  for (int block = blocks.start; block < blocks.start + blocks.size; block++) {
    const uint32_t own = tl_bands_covered(block, l->block, tile, size->own_rows);
    const int32_t* starts = l->row_starts + (int64_t)head * l->block_rows + block;
    for (const int32_t* column = l->columns + starts[0]; column < l->columns + starts[1]; column++) {
      const tl_span others = tl_tiles_reached(*column, l->block, size->other_rows, size->other_tiles);
      for (int other = others.start; other < others.start + others.size; other++) {
        if (!row[other]) touched[count++] = other;
        row[other] |= tl_mask_of_bands(own, tl_bands_covered(*column, l->block, other, size->other_rows));
      }
    }
  }
  qsort(touched, (size_t)count, sizeof *touched, by_number);
  return count;
}

// Fills in the starts, and the other two tables if they are there. Gives the number of masks.
static int64_t list_masks(const tl_layout* l, mask_tables* m, uint64_t* row, int32_t* touched) {
  int64_t listed = 0;
  for (int64_t i = 0; i < (int64_t)l->heads * m->size.own_tiles; i++) {
    const int count = mark_row(l, &m->size, (int)(i / m->size.own_tiles), (int)(i % m->size.own_tiles), row, touched);
    for (int j = 0; j < count; row[touched[j++]] = 0, listed++) {
      if (m->masks)
        ((int32_t*)m->tiles->data)[listed] = touched[j], ((uint64_t*)m->masks->data)[listed] = row[touched[j]];
    }
    ((int32_t*)m->starts->data)[i + 1] = (int32_t)listed;
  }
  return listed;
}

static int fill_masks(const tl_layout* l, mask_tables* m, uint64_t* row, int32_t* touched) {
  m->starts = tl_table_create((int64_t)l->heads * m->size.own_tiles + 1, sizeof(int32_t));
  if (!m->starts) return -1;
  const int64_t count = list_masks(l, m, row, touched);
  if (count > INT32_MAX) return tl_fail("the layout covers more than 2^31 tiles");
  m->tiles = tl_table_create(count, sizeof(int32_t)), m->masks = tl_table_create(count, sizeof(uint64_t));
  return m->tiles && m->masks ? (list_masks(l, m, row, touched), 0) : -1;
}

static void* make_masks(const void* subject, const int64_t* settings) {
  const tl_layout* l = subject;
  tl_tile_masks size = {.own_rows = (int32_t)settings[OWN_ROWS],
                        .other_rows = (int32_t)settings[OTHER_ROWS],
                        .batches = 1,
                        .heads = l->heads};
  size.own_tiles = tl_ceil_div(l->block_rows * l->block, size.own_rows);
  size.other_tiles = tl_ceil_div(l->block_cols * l->block, size.other_rows);
  mask_tables* m = calloc(1, sizeof *m);
  uint64_t* row = calloc((size_t)size.other_tiles + 1, sizeof(uint64_t) + sizeof(int32_t));
  if (m) m->size = size;
  const int status =
      m && row ? fill_masks(l, m, row, (int32_t*)(row + size.other_tiles)) : tl_fail("out of host memory");
  free(row);
  if (status && m) drop_masks(m);
  return status ? NULL : m;
}

static const mask_tables* masks_of(const tl_layout* l, const int64_t* settings) {
  const int own_rows = tl_max((int)settings[OWN_ROWS], TL_BAND);
  return tl_layout_derive(l, &(tl_recipe){make_masks, drop_masks, {own_rows, settings[OTHER_ROWS]}});
}

// ---- Portions

typedef struct {
  tl_table* lists;
  int32_t count, long_count, slot_count;
} portion_lists;

static void drop_portions(void* made) {
  tl_table_drop(((portion_lists*)made)->lists);
  free(made);
}

// The rows of masks of all tiles of all heads, and the longest that is left whole.
typedef struct {
  const mask_tables* masks;
  int heads, tiles, own_rows, longest_whole;
  double mean;
} rows;

static int length_of(const rows* r, int head, int tile) {
  const tl_tile_masks* size = &r->masks->size;
  const int32_t* starts =
      (const int32_t*)r->masks->starts->data + (int64_t)head * size->own_tiles + tile * r->own_rows / size->own_rows;
  return starts[1] - starts[0];
}

static int parts_of(const rows* r, int head, int tile) {
  return tl_max(tl_ceil_div(length_of(r, head, tile), r->longest_whole), 1);
}

// Until the slots are dealt, a portion's holds its row's length.
static int longest_first(const void* left, const void* right) {
  const tl_portion *a = left, *b = right;
  return a->slot != b->slot ? b->slot - a->slot : a->tile != b->tile ? a->tile - b->tile : a->part - b->part;
}

static void list_portions(const rows* r, int head, portion_lists* lists) {
  tl_portion* list = (tl_portion*)lists->lists->data + (int64_t)head * lists->count;
  int count = 0;
  for (int tile = 0; tile < r->tiles; tile++) {
    for (int part = 0, parts = parts_of(r, head, tile); part < parts; part++) {
      list[count++] = (tl_portion){tile, part, parts, length_of(r, head, tile)};
    }
  }
  qsort(list, (size_t)count, sizeof *list, longest_first);
  for (int rank = 0; rank < count; rank++) {
    if (list[rank].parts > 1) lists->slot_count = tl_max(lists->slot_count, rank + 1);
    if (list[rank].parts > 1 || list[rank].slot > LONG_OVER_MEAN * r->mean)
      lists->long_count = tl_max(lists->long_count, rank + 1);
    list[rank].slot = rank;
  }
}

static void* make_portions(const void* subject, const int64_t* settings) {
  const tl_layout* l = subject;
  rows r = {masks_of(l, settings), l->heads, (int)settings[TILES], (int)settings[OWN_ROWS], .longest_whole = 1};
  portion_lists* lists = !r.masks ? NULL : calloc(1, sizeof *lists);
  if (!lists) return r.masks ? tl_refuse("out of host memory") : NULL;
  for (int64_t i = 0; i < (int64_t)r.heads * r.tiles; i++) {
    const int length = length_of(&r, (int)(i / r.tiles), (int)(i % r.tiles));
    r.longest_whole = tl_max(r.longest_whole, tl_ceil_div(length, (int)settings[SPLIT])),
    r.mean += (double)length / r.heads / r.tiles;
  }
  for (int head = 0; head < r.heads; head++) {
    int64_t count = 0;
    for (int tile = 0; tile < r.tiles; tile++) count += parts_of(&r, head, tile);
    lists->count = (int32_t)tl_least(tl_most(lists->count, count), INT32_MAX);
  }
  lists->lists = tl_table_create((int64_t)r.heads * lists->count, sizeof(tl_portion));
  for (int head = 0; lists->lists && head < r.heads; head++) list_portions(&r, head, lists);
  return lists->lists ? lists : (free(lists), NULL);
}

int tl_schedule_layout(tl_plan* plan, tl_layout* layout, int split, tl_attention_schedule* s) {
  const tl_layout* l = s->by_keys ? tl_layout_transposed(layout) : layout;
  const int tiles = tl_ceil_div(s->by_keys ? s->sequences.keys : s->sequences.queries, 1 << s->shift);
  const tl_recipe recipe = {make_portions, drop_portions, {1 << s->shift, s->step, tiles, split}};
  const portion_lists* lists = l ? tl_layout_derive(l, &recipe) : NULL;
  const mask_tables* m = lists ? masks_of(l, recipe.settings) : NULL;
  if (!m) return -1;
  s->blocks = m->size, s->portion_count = lists->count, s->long_count = lists->long_count,
  s->slot_count = lists->slot_count;
  TL_TRY(tl_plan_table(plan, lists->lists, (void*)&s->portions));
  TL_TRY(tl_plan_table(plan, m->starts, (void*)&s->blocks.starts));
  TL_TRY(tl_plan_table(plan, m->tiles, (void*)&s->blocks.tiles));
  return tl_plan_table(plan, m->masks, (void*)&s->blocks.masks);
}
