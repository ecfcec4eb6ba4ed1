#include <string.h>

#include "abi/program.h"
#include "check.h"
#include "engine/engine.h"
#include "gpu/run.h"
#include "gpu/streams.h"
#include "mock_driver.h"

static const char* const CARDS[] = {"H100", "A100", "RTX 5090"};

static tl_context* open_on(const char* card, void* stream) {
  mock = (mock_state){tl_card_named("test", card)};
  tl_context* context = tl_context_create(&(tl_context_options){.device = TL_GPU, .stream = stream});
  CHECK(context);
  return context;
}

static void close_cleanly(tl_context* context) {
  tl_context_destroy(context);
  CHECK(mock.allocations == 0 && mock.modules == 0 && mock.streams == 0 && mock.pools == 0);
  CHECK(mock.retained == 0 && mock.pushed == 0);
}

// No kernel runs, so it needs only an address of its own.
static tl_tensor matrix(int64_t rows, int64_t cols) {
  static uintptr_t count;
  return tl_row_major((void*)(++count << 32), TL_BF16, TL_GPU, 2, (int64_t[]){rows, cols});
}

static tl_layout* lower_blocks(void) {
  return tl_layout_create(64, 1, 2, 2, (int32_t[]){0, 1, 3}, (int32_t[]){0, 0, 1});
}

static void expect_launches(const tl_plan* plan) {
  int count = 0, maps = 0;
  for (const tl_action* action = plan->first; action; action = action->next) {
    const tl_launch* want = &action->launch;
    const mock_launch* got = &mock.launches[count++];
    CHECK(count <= mock.launch_count && strcmp(got->kernel, want->kernel) == 0 && got->early == want->early);
    CHECK(got->grid == want->grid && got->block == want->block && got->shared == want->shared);
    CHECK(got->cluster == tl_most(want->cluster, 1) && (!action->maps || got->first_word == action->maps->data));
    for (int i = 0; i < action->map_count; i++) maps += action->maps[i].rank > 0;
  }
  CHECK(count > 0 && count == mock.launch_count && maps == mock.encodings);
}

// The plan is for the described card, so the context must also have read the mock's card rightly.
static void run_as_planned(tl_context* context, const tl_call* call) {
  tl_backend backend;
  tl_choice choice;
  bool switched;
  mock.launch_count = mock.encodings = 0;
  CHECK(tl_gpu_enter(tl_context_gpu(context), &switched) == 0 && tl_dispatch(context, call) == 0);
  tl_gpu_leave(switched);
  CHECK(tl_pick_backend(context, call, mock.card, TL_ANY_BACKEND, &backend) == 0);
  CHECK(tl_choose(context, call, mock.card, backend, call->config, &choice) == 0);
  expect_launches(tl_foresee(context, call, mock.card, &choice));
}

TEST("launches match the plan, on every card") {
  static tl_request r;
  const tl_tensor a = matrix(4096, 512), b = matrix(512, 4096), c = matrix(4096, 4096), wide = matrix(64, 400000);
  for (int i = 0; i < COUNT(CARDS); i++) {
    tl_context* context = open_on(CARDS[i], NULL);
    tl_request_clear(&r);
    CHECK(tl_request_gemm(&r, &a, &b, &(tl_gemm_options){.out = &c}) == 0);
    CHECK(tl_request_gemm(&r, &a, &b, &(tl_gemm_options){.out = &c, .config = "split_k = 2"}) == 0);
    CHECK(tl_request_softmax(&r, &wide, &(tl_softmax_options){.out = &wide, .config = i ? NULL : "cluster = 16"}) == 0);
    CHECK(tl_request_fill(&r, &c, 1) == 0);
    for (int call = 0; call < r.call_count; call++)
      note("%s, call %d", CARDS[i], call), run_as_planned(context, &r.calls[call]);
    close_cleanly(context);
  }
}

TEST("a tensor map is encoded once for a shape, and then only given new addresses") {
  tl_context* context = open_on("H100", NULL);
  for (int i = 0; i < 4; i++) {
    const int64_t size = 512 << i / 2;
    const tl_tensor a = matrix(size, size), b = matrix(size, size), c = matrix(size, size);
    mock.launch_count = mock.encodings = mock.reused_maps = 0;
    CHECK(tl_gemm(context, &a, &b, &(tl_gemm_options){.out = &c, .config = "swap_ab = false"}, NULL) == 0);
    CHECK(mock.launches[0].first_word == a.data && (mock.reused_maps == mock.encodings) == i % 2);
  }
  close_cleanly(context);
}

TEST("a launch leaves out the unused steps of its chain, unless the driver wants them") {
  tl_context* context = open_on("H100", NULL);
  const tl_tensor a = matrix(512, 512), c = matrix(512, 512);
  tl_chain chain = {0};
  for (int i = 0; i < 3; i++) {
    mock.refuses_buffers = i == 2;
    CHECK(tl_chain_act(&chain, "relu") == 0);
    CHECK(tl_gemm(context, &a, &a, &(tl_gemm_options){&chain, &c}, NULL) == 0 && mock.launch_count == i + 1);
  }
  CHECK(mock.launches[0].bytes < 2048 && mock.launches[1].bytes == mock.launches[0].bytes + sizeof(tl_instruction));
  CHECK(mock.launches[2].bytes == 0 && mock.launches[2].first_word == a.data);
  close_cleanly(context);
}

static void prefer_config(tl_context* context, const tl_call* call, const char* wanted) {
  tl_choice choice;
  tl_text key, config;
  CHECK(tl_choose(context, call, NULL, TL_HOPPER, wanted, &choice) == 0 && tl_call_key(context, call, NULL, &key) == 0);
  CHECK(tl_choice_text(context, call, &choice, &config) == 0);
  CHECK(tl_prefer(context, call->name, "hopper", key.s, config.s) == 0);
}

TEST("a call that keeps coming gets its own addresses each time, and heeds a new preference") {
  static tl_request r;
  tl_context* context = open_on("H100", NULL);
  for (int i = 0; i < 16; i++) {
    const tl_tensor a = matrix(1024, 512), b = matrix(512, 1024), c = matrix(1024, 1024);
    tl_request_clear(&r);
    CHECK(tl_request_gemm(&r, &a, &b, &(tl_gemm_options){.out = &c}) == 0);
    if (i < 8) note("call %d", i), run_as_planned(context, r.calls);
    if (i == 8) prefer_config(context, r.calls, "split_k = 4, merge = \"pass\"");
    mock.launch_count = 0;
    CHECK(tl_gemm(context, &a, &b, &(tl_gemm_options){.out = &c}, NULL) == 0 && mock.launch_count == (i < 8 ? 1 : 2));
  }
  close_cleanly(context);
}

static int sample(tl_context* context, tl_layout* layout) {
  const tl_tensor a = matrix(128, 64), b = matrix(64, 128);
  tl_results results;
  const int status = tl_gemm(context, &a, &b, &(tl_gemm_options){.layout = layout}, &results);
  if (status == 0) tl_free(context, results.at);
  return status;
}

TEST("a layout's tables are uploaded once, and freed after it goes") {
  tl_context* context = open_on("H100", NULL);
  tl_layout* layout = lower_blocks();
  const mock_state idle = mock;
  CHECK(sample(context, layout) == 0 && tl_synchronize(context) == 0);
  const mock_state warm = mock;
  CHECK(warm.uploads > idle.uploads && warm.allocations - idle.allocations == warm.uploads - idle.uploads);
  CHECK(sample(context, layout) == 0 && mock.launch_count == warm.launch_count + 1);
  CHECK(mock.uploads == warm.uploads && mock.loads == warm.loads && mock.allocations == warm.allocations);
  tl_layout_release(layout);
  CHECK(tl_synchronize(context) == 0 && mock.allocations == idle.allocations);
  close_cleanly(context);
}

TEST("a loop over new layouts does not pile up their tables") {
  tl_context* context = open_on("H100", NULL);
  for (int i = 0, first = 0; i < 100; i++) {
    tl_layout* layout = lower_blocks();
    CHECK(sample(context, layout) == 0);
    tl_layout_release(layout);
    first = first ? first : mock.allocations;
    CHECK(mock.allocations == first);
  }
  close_cleanly(context);
}

TEST("a layout outlives a context that held its tables, and the next context uploads them again") {
  tl_layout* layout = lower_blocks();
  for (int i = 0; i < 2; i++) {
    tl_context* context = open_on("H100", NULL);
    const int uploads = mock.uploads;
    CHECK(sample(context, layout) == 0 && mock.uploads > uploads);
    close_cleanly(context);
  }
  tl_layout_release(layout);
}

static int split_product(tl_context* context) {
  const tl_tensor a = matrix(128, 65536), b = matrix(65536, 128), c = matrix(128, 128);
  return tl_gemm(context, &a, &b, &(tl_gemm_options){.out = &c, .config = "merge = \"pass\""}, NULL);
}

TEST("with a given stream and workspace, a warm call only launches, on that stream") {
  CUstream stream = (CUstream)CARDS;
  tl_context* context = open_on("H100", stream);
  tl_context_use_workspace(context, NULL, 0);
  CHECK(split_product(context) == TL_NEEDS_WORKSPACE && mock.launch_count == 0 && mock.streams == 0);
  tl_context_use_workspace(context, matrix(1, 1).data, tl_context_workspace_needed(context));
  CHECK(split_product(context) == 0);
  mock.calls = mock.launch_count = mock.encodings = 0;
  CHECK(split_product(context) == 0 && mock.launch_count > 0 && mock.calls == mock.launch_count + mock.encodings);
  for (int i = 0; i < mock.launch_count; i++) CHECK(mock.launches[i].stream == stream);
  close_cleanly(context);
}

// Runs a product with a new layout, and gives the counters that it had.
static const uint32_t* sample_on(tl_context* context, CUstream stream) {
  tl_gpu* gpu = tl_context_gpu(context);
  tl_layout* layout = lower_blocks();
  const tl_tensor a = matrix(128, 64), b = matrix(64, 128);
  tl_tensor out = tl_row_major(matrix(1, 1).data, TL_BF16, TL_GPU, 4, (int64_t[]){1, 3, 64, 64});
  tl_loan loan;
  out.layout = layout, mock.launch_count = 0;
  CHECK(tl_gpu_borrow_stream(gpu, stream, &loan) == 0);
  CHECK(tl_gemm(context, &a, &b, &(tl_gemm_options){.layout = layout, .out = &out}, NULL) == 0);
  CHECK(tl_gpu_is_capturing(gpu) == (stream && stream == mock.capturing));
  const uint32_t* counters = tl_gpu_places(gpu)->counters;
  tl_gpu_return_stream(gpu, &loan);
  CHECK(mock.launch_count > 0 && mock.launches[0].stream == stream && mock.waited_for != stream);
  CHECK(mock.pushed == 0 && mock.mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
  tl_layout_release(layout);
  return counters;
}

TEST("each borrowed stream and each capture has its own counters, and none of them is waited for") {
  CUstream side = (CUstream)CARDS;
  mock = (mock_state){tl_card_named("test", "H100"), .capturing = side};
  tl_context* context = tl_context_create(&(tl_context_options){.device = TL_GPU});
  CHECK(context);
  const uint32_t* of_graph = sample_on(context, side);
  CHECK(sample_on(context, side) == of_graph);
  mock.capture++;
  CHECK(sample_on(context, side) != of_graph);
  mock.capturing = NULL;
  const uint32_t *of_side = sample_on(context, side), *of_default = sample_on(context, NULL);
  CHECK(of_side != of_graph && of_side != of_default && sample_on(context, side) == of_side && mock.device_waits == 0);
  close_cleanly(context);
}

TEST("tables that a borrowed stream may read are freed only after a wait for the device, which is rare") {
  tl_context* context = open_on("H100", NULL);
  for (int i = 0; i < 2000; i++) {
    const int allocations = mock.allocations, waits = mock.device_waits;
    sample_on(context, NULL);
    CHECK(mock.allocations > allocations || mock.device_waits > waits);
  }
  CHECK(mock.device_waits > 0 && mock.device_waits < 20 && mock.allocations < 600);
  close_cleanly(context);
}

TEST("whichever of the driver's calls fails, the op fails, nothing leaks, and the next op works") {
  tl_layout* layout = lower_blocks();
  for (int fail_at = 1; fail_at == 1 || mock.calls >= mock.fail_at; fail_at++) {
    mock = (mock_state){tl_card_named("test", "H100"), fail_at};
    note("call %d", fail_at);
    tl_context* context = tl_context_create(&(tl_context_options){.device = TL_GPU});
    const bool failed = !context || sample(context, layout) || split_product(context);
    CHECK(failed == (mock.calls >= fail_at));
    CHECK(!failed || strstr(tl_error(), "the mock refuses") || strstr(tl_error(), "out of memory"));
    if (failed && context) CHECK(sample(context, layout) == 0 && split_product(context) == 0);
    close_cleanly(context);
  }
  CHECK(mock.fail_at > 10);
  tl_layout_release(layout);
}
