// The reference's kernels for the CPU. Each takes the parameters of its GPU kernel, keeps no state and cannot fail.
#pragma once

// Fills the running matrix of a tl_reference_product. Uses about 200 KiB of stack.
void tl_product_on_cpu(const void* params);
void tl_fp8_product_on_cpu(const void* params);

// Runs the one step that a tl_reference_chain names.
void tl_step_on_cpu(const void* params);

// One pass of a tl_attention_problem. Uses about 100 KiB of stack.
void tl_attention_on_cpu(const void* params);

void tl_softmax_on_cpu(const void* params);  // a tl_softmax_problem
void tl_norm_on_cpu(const void* params);     // a tl_norm_reference
void tl_cross_entropy_on_cpu(const void* params);
void tl_pointwise_on_cpu(const void* params);  // a tl_pointwise_problem, and so on
void tl_reduce_on_cpu(const void* params);
void tl_index_add_on_cpu(const void* params);
void tl_sort_on_cpu(const void* params);
void tl_topk_on_cpu(const void* params);
void tl_route_on_cpu(const void* params);
void tl_grouping_on_cpu(const void* params);
void tl_move_on_cpu(const void* params);
void tl_rope_on_cpu(const void* params);
void tl_draw_on_cpu(const void* params);
void tl_copy_blocks_on_cpu(const void* params);
