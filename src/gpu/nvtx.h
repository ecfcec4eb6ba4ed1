// Named ranges for ncu and nsys. They do nothing unless a profiler is attached.
#pragma once

void tl_range_push(const char* name);
void tl_range_pop(void);
