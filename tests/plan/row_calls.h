// Random calls of the ops on rows, and of the routing ops.
#pragma once

#include "draw.h"

int draw_norm(tl_request* r);
int draw_cross_entropy(tl_request* r);
int draw_topk(tl_request* r);
int draw_route(tl_request* r);
int draw_take(tl_request* r);
int draw_scatter(tl_request* r);
int draw_rope(tl_request* r);
