#include "plan/card.h"

#include "core/error.h"
#include "core/geometry.h"

enum { KIB = 1024, MIB = KIB * KIB, MOST_BLOCKS = 24, RESERVED_BYTES = KIB };

#define GIB (1LL << 30)

// A cluster lies within one group of multiprocessors, and those groups differ a little from one H100 to the next. A
// card newer than the H100 runs the PTX of 8.0.
static const tl_card CARDS[] = {
    {"H100",
     90,
     90,
     132,
     2048,
     227 * KIB,
     228 * KIB,
     50LL * MIB,
     80 * GIB,
     {0, 132, 66, 39, 30, 22, 17, 15, 15, 9, 7, 7, 7, 7, 7, 7, 7}},
    {"A100", 80, 80, 108, 2048, 163 * KIB, 164 * KIB, 40LL * MIB, 80 * GIB, {0, 108}},
    {"RTX 5090", 120, 80, 170, 1536, 99 * KIB, 100 * KIB, 96LL * MIB, 32 * GIB, {0, 170}},
};

const tl_card* tl_card_named(const char* op, const char* name) {
  const char* names[TL_COUNT(CARDS) + 1] = {0};
  int place = 0;
  for (int i = 0; i < TL_COUNT(CARDS); i++) names[i] = CARDS[i].name;
  return tl_pick(op, "card", name, names, &place) ? NULL : &CARDS[place];
}

const char* tl_card_name(int place) { return place < TL_COUNT(CARDS) ? CARDS[place].name : NULL; }

const char* tl_why_not_hopper(const tl_card* card) {
  if (card->capability != 90) return "it needs compute capability 9.0";
  return card->built_for != 90 ? "the driver was told to run PTX, and these kernels have none" : NULL;
}

int tl_card_holds(const tl_card* card, int threads, int shared_bytes, int cluster) {
  const int64_t fitting = tl_least(card->sm_threads / threads, card->sm_shared_bytes / (shared_bytes + RESERVED_BYTES));
  return (int)tl_least(fitting, MOST_BLOCKS) * (cluster > 1 ? card->clusters[cluster] * cluster : card->sms);
}
