// Choosing a backend and a config. Planners rank configs afresh each time, so the context remembers their answers, and
// the tuned configs that it has been told to prefer.
#include <stdlib.h>
#include <string.h>

#include "engine/context.h"
#include "gpu/cublas.h"

typedef struct tl_preference {
  struct tl_preference* older;
  tl_text subject, config;
} preference;

static tl_text subject_of(const char* op, const char* backend, const char* key) {
  return tl_format("%s %s %s", op, backend, key);
}

static void forget_choices(tl_context* context) {
  tl_memo_clear(&context->choices), tl_clear_stencils(&context->stencils);
}

void tl_forget_preferences(tl_context* context) {
  for (preference *p = context->preferences, *older = NULL; p; p = older) older = p->older, free(p);
  context->preferences = NULL;
  forget_choices(context);
}

int tl_prefer(tl_context* context, const char* op, const char* backend, const char* key, const char* config) {
  if (!op) return tl_forget_preferences(context), 0;
  preference* p = malloc(sizeof *p);
  if (!p) return tl_fail("out of host memory");
  *p = (preference){context->preferences, subject_of(op, backend, key), tl_format("%s", config)};
  context->preferences = p;
  forget_choices(context);
  return 0;
}

// All that an answer depends on.
typedef struct {
  const tl_configurer* configurer;
  tl_traits traits;
  tl_config wanted;
  int32_t backend, preferring;
} question;

static bool take_preferred(const tl_context* context, const tl_call* call, const question* q, tl_choice* choice) {
  const tl_text subject = subject_of(call->name, tl_backend_names[q->backend], q->configurer->key(&q->traits).s);
  const preference* p = context->preferences;
  while (p && strcmp(p->subject.s, subject.s) != 0) p = p->older;
  tl_config stored;
  if (!p || tl_read_config(call->name, q->configurer->fields, p->config.s, &stored)) return false;
  *choice = (tl_choice){q->backend, stored, "tuned"};
  return q->configurer->complete(&q->traits, &choice->config) == 0 &&
         memcmp(&choice->config, &stored, sizeof stored) == 0;
}

static int answer(const tl_context* context, const tl_call* call, const question* q, tl_choice* choice) {
  if (q->preferring && take_preferred(context, call, q, choice)) return 0;
  const tl_config open = tl_open_config();
  *choice = (tl_choice){q->backend, q->wanted, q->configurer->whys[memcmp(&q->wanted, &open, sizeof open) != 0]};
  if (q->configurer->complete(&q->traits, &choice->config) == 0) return 0;
  return tl_fail("%s: the config is illegal: %s", call->name, tl_error());
}

static int choose(tl_context* context, const tl_call* call, const tl_card* card, tl_backend backend, const char* wanted,
                  bool preferring, tl_choice* choice) {
  question q = {tl_planner_of(call)->configurer, .backend = backend, .preferring = preferring};
  *choice = (tl_choice){.backend = backend};
  if (!q.configurer) return 0;
  if (backend == TL_CUBLAS && !card) return tl_choose_baseline(context, call, wanted, choice);
  TL_TRY(tl_read_config(call->name, q.configurer->fields, wanted && strcmp(wanted, "heuristic") != 0 ? wanted : NULL,
                        &q.wanted));
  if (backend == TL_REFERENCE || backend == TL_CUBLAS) return 0;
  TL_TRY(tl_card_for(context, call, &card));
  TL_TRY(tl_blame(call, q.configurer->traits(call, card, backend, &q.traits)));

  context->choices.key_bytes = sizeof q, context->choices.value_bytes = sizeof *choice;
  const tl_choice* known = tl_memo_find(&context->choices, &q);
  if (known) return *choice = *known, 0;
  TL_TRY(answer(context, call, &q, choice));
  return tl_memo_add(&context->choices, &q, choice) ? 0 : -1;
}

int tl_choose(tl_context* context, const tl_call* call, const tl_card* card, tl_backend backend, const char* wanted,
              tl_choice* choice) {
  return choose(context, call, card, backend, wanted, false, choice);
}

int tl_pick_backend(tl_context* context, const tl_call* call, const tl_card* card, tl_backend by_default,
                    tl_backend* backend) {
  const bool runs_here = !card;
  TL_TRY(tl_card_for(context, call, &card));
  TL_TRY(tl_blame(call, tl_choose_backend(call, card, by_default, backend)));
  if (*backend != TL_CUBLAS || !runs_here || tl_cublas_open(context->gpu) == 0) return 0;
  return tl_fail("%s: the cublas backend cannot run this call: %s", call->name, tl_error());
}

int tl_choose_as_asked(tl_context* context, const tl_call* call, tl_choice* choice) {
  tl_backend backend = TL_ANY_BACKEND;
  TL_TRY(tl_pick_backend(context, call, NULL, TL_ANY_BACKEND, &backend));
  return choose(context, call, NULL, backend, call->config, !call->config && context->preferences, choice);
}

int tl_choose_to_judge(tl_context* context, const tl_call* call, tl_backend judged, tl_choice* choice) {
  *choice = (tl_choice){.backend = judged};
  if (judged == TL_CUBLAS) TL_TRY(tl_choose_baseline(context, call, "heuristic", choice));
  *choice = tl_choose_judge(call, choice);
  return 0;
}

int tl_choice_text(tl_context* context, const tl_call* call, const tl_choice* choice, tl_text* text) {
  if (choice->backend == TL_CUBLAS) return tl_baseline_text(context, call, choice, text);
  *text = tl_config_text(tl_planner_of(call)->configurer->fields, &choice->config);
  return 0;
}

static int find_traits(tl_context* context, const tl_call* call, const tl_card* card, tl_backend backend,
                       tl_traits* traits) {
  *traits = (tl_traits){0};
  TL_TRY(tl_card_for(context, call, &card));
  return tl_blame(call, tl_planner_of(call)->configurer->traits(call, card, backend, traits));
}

int tl_list_choices(tl_context* context, const tl_call* call, const tl_card* card, tl_backend backend,
                    tl_choice choices[TL_MAX_CONFIGS], int* count) {
  const tl_configurer* configurer = tl_planner_of(call)->configurer;
  *count = 0;
  if (backend == TL_CUBLAS && !card) return tl_list_baselines(context, call, choices, count);
  if (!configurer || backend == TL_REFERENCE || backend == TL_CUBLAS) return 0;
  tl_traits traits;
  tl_config configs[TL_MAX_CONFIGS];
  TL_TRY(find_traits(context, call, card, backend, &traits));
  for (int i = 0, listed = configurer->list(&traits, configs); i < listed; i++) {
    if (configurer->complete(&traits, &configs[i]) == 0)
      choices[(*count)++] = (tl_choice){backend, configs[i], configurer->whys[1]};
  }
  return 0;
}

int tl_call_key(tl_context* context, const tl_call* call, const tl_card* card, tl_text* key) {
  tl_traits traits;
  TL_TRY(find_traits(context, call, card, TL_PORTABLE, &traits));
  *key = tl_planner_of(call)->configurer->key(&traits);
  return 0;
}
