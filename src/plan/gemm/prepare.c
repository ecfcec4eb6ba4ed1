// What the parameters of all our kernels need alike.
#include "abi/gemm/schedule.h"
#include "plan/gemm/backends.h"

enum { MOST_BLOCKS = 1 << 30 };

static bool has_operand(const tl_instruction* step) { return step->kind == TL_STEP_MUL || step->kind == TL_STEP_ADD; }

static int tensor_arguments(const tl_instruction* map) {
  int count = 0;
  for (const tl_instruction* step = map + 1; step->kind == TL_STEP_ARGUMENT; step++)
    count += step->operand.data != NULL;
  return count;
}

static int slabs_needed(const tl_instruction* step) {
  if (step->kind == TL_STEP_DACT) return 3;
  if (step->kind == TL_STEP_MAP) return tensor_arguments(step);
  return has_operand(step) && step->operand.row != 0 && step->operand.col != 0 ? 2 : 1;
}

bool tl_is_plain_row(const tl_instruction* step, tl_step_kind kind) {
  const bool surely_read = kind == TL_STEP_MUL || ((float)step->a != 0 && !step->weight);
  return step->kind == kind && surely_read && step->operand.row == 0 && step->operand.col != 0;
}

// The kernels add a row as x b + v, and multiply by one as x v + b. So a scalar mul before the one, or a scalar add
// after the other, costs nothing. That saves a rounding, and what is a row depends on the shape and the config.
static void fold_scalars(tl_program* chain) {
  int length = 0;
  for (int i = 0; i < chain->length; i++) {
    tl_instruction step = chain->steps[i];
    const tl_instruction* next = &chain->steps[i + 1 < chain->length ? i + 1 : i];
    if (step.kind == TL_STEP_AFFINE && step.b == 0 && tl_is_plain_row(next, TL_STEP_ADD)) {
      const double scale = step.a;
      step = chain->steps[++i], step.b = scale;
    } else if (tl_is_plain_row(&step, TL_STEP_MUL) && next->kind == TL_STEP_AFFINE && next->a == 1) {
      step.b = chain->steps[++i].b;
    }
    chain->steps[length++] = step;
  }
  chain->length = length;
}

// A coarse GELU starts by halving x, which a bias before it can do for nothing.
static void fold_halves(tl_program* chain) {
  for (int i = 1; i < chain->length; i++) {
    tl_instruction *bias = &chain->steps[i - 1], *gelu = &chain->steps[i];
    if (gelu->kind != TL_STEP_COARSE_GELU || !tl_is_plain_row(bias, TL_STEP_ADD) || bias->a != 1) continue;
    bias->a /= 2, bias->b /= 2, gelu->which = TL_HALVED;
  }
}

void tl_count_slabs(tl_gemm_params* params) {
  const tl_program* chain = &params->gemm.chain;
  params->slabs = 1;
  for (int i = 0; i < chain->length; i++) params->slabs = tl_max(params->slabs, slabs_needed(&chain->steps[i]));
}

int tl_prepare_params(tl_gemm_params* params, const tl_problem* p) {
  const tl_program* program = &p->program;
  tl_copy_program(&params->gemm.chain, program);
  tl_schedule* s = &params->gemm.schedule;
  const int64_t size = tl_schedule_measure(s);
  if (size * tl_cluster_blocks(s) > MOST_BLOCKS) return tl_fail("the product has more than 2^30 tiles");
  params->size = (int32_t)size;
  for (tl_instruction* step = params->gemm.chain.steps; step < params->gemm.chain.steps + program->length; step++) {
    if (has_operand(step)) step->b = step->kind == TL_STEP_ADD ? 1 : -0.0;
  }
  if (!p->batch_invariant) fold_scalars(&params->gemm.chain), fold_halves(&params->gemm.chain);
  for (int i = 0; i < params->gemm.chain.length; i++) {
    tl_instruction* step = &params->gemm.chain.steps[i];
    const bool scattered = s->shape == TL_SHAPE_SAMPLED || (program->symmetric && step->kind == TL_STEP_STORE);
    step->operand.aligned = tl_matrix_aligned(&step->operand);
    step->operand.plain = step->operand.aligned && step->operand.col == 1 && step->operand.row < 1 << 27 && !scattered;
  }
  tl_count_slabs(params);
  return 0;
}

int tl_size_grid(const tl_card* card, const tl_gemm_params* params, int blocks_a_multiprocessor, tl_launch* launch) {
  const tl_schedule* s = &params->gemm.schedule;
  const int resident = card->clusters[launch->cluster] * launch->cluster * blocks_a_multiprocessor;
  if (resident == 0)
    return tl_fail("this card cannot hold a cluster of %d blocks of %s", launch->cluster, launch->kernel);
  launch->grid = (int64_t)params->size * tl_cluster_blocks(s);
  if (s->scheduler != TL_SCHEDULER_NONE) launch->grid = tl_least(launch->grid, resident);
  return 0;
}
