// The stages by which a product's arguments become a call, in their order.
#pragma once

#include "abi/gemm/positions.h"
#include "ops/request.h"

// Validates positions against `bound` rows or batches, or if the host has not seen them, makes their tensor an input.
int tl_accept_positions(tl_call* call, tl_positions_use use, const char* name, const tl_positions* p, int64_t bound);

// Fill in the call's sizes, its positions or layout, and its FLOPs, and give the shape of the product.
int tl_size_dense_product(tl_call* call, const tl_tensor* a, const tl_tensor* b, const tl_gemm_options* o,
                          tl_dims* dims);
int tl_size_sparse_product(tl_call* call, const tl_tensor* a, const tl_tensor* b, const tl_gemm_options* o,
                           tl_dims* dims);

// Binds the chain, and then `accumulate` and the last store: fills in the call's steps and outputs, adds to its inputs,
// and adds the results to the request.
int tl_bind_chain(tl_request* r, tl_call* call, tl_dims dims, const tl_gemm_options* o);

// Counts the call's bytes.
int tl_count_traffic(tl_call* call);
