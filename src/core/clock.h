// The wall clock.
#pragma once

// Seconds since some fixed moment; never goes back.
double tl_seconds(void);

// Returns early on a signal, and at once for a time that is not above 0.
void tl_sleep(double seconds);
