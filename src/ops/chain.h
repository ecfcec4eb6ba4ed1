// Chains, beyond what tilua.h says of them: their steps as text, and maps, which need a compiler and so a script.
#pragma once

#include "abi/map.h"
#include "abi/program.h"
#include "core/text.h"
#include "tilua.h"

// The names of the activations and gates, by kind, and then NULL.
extern const char* const tl_function_names[TL_FUNCTIONS + 1];

// A step much as it was written.
void tl_step_text(const tl_step* step, tl_text* text);

typedef struct tl_map tl_map;

// The last node is the result. `where` says where the function was written.
tl_map* tl_map_create(const tl_node* nodes, int count, const char* where);
void tl_map_destroy(tl_map* map);

// Whether a map with these arguments could be appended. The next function asks this too.
int tl_chain_vet_arguments(const tl_chain* chain, const tl_value* arguments, int count);

// The map and the arguments must last as long as the chain.
int tl_chain_map(tl_chain* chain, tl_map* map, const tl_value* arguments, int count);

#ifndef TL_FFI
#include "core/table.h"

// The step that stands for one of a map's arguments.
tl_step tl_argument_step(const tl_value* v);

// Makes a position's axis count from the last of `rank` axes, from 0.
int tl_bind_axis(const char* op, int rank, tl_step* step);

struct tl_map {
  tl_table* nodes;
  uint64_t hash;
  tl_text where;
};
#endif
