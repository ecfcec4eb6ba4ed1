#include "core/clock.h"

#include <time.h>

double tl_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void tl_sleep(double seconds) {
  if (!(seconds > 0)) return;
  const time_t whole = (time_t)seconds;
  const struct timespec span = {whole, (long)(1e9 * (seconds - (double)whole))};
  nanosleep(&span, NULL);
}
