// NVML comes with the driver, but its header does not always come with the toolkit: the calls used are declared here.
// Each returns 0 for success.
#ifndef TL_NO_CUDA
#include "gpu/monitor.h"

#include <dlfcn.h>

#include "gpu/driver.h"

enum { NVML_CLOCK_SM = 1, BUS_ID_BYTES = 32 };

static struct {
  void* card;
  int (*clock)(void* card, int kind, unsigned* mhz);
  int (*reasons)(void* card, unsigned long long* mask);
} nvml;

int tl_gpu_read_limits(tl_gpu_limits* limits) {
  CUdevice device = 0;
  int sm_khz = 0, memory_khz = 0, bus_bits = 0;
  TL_TRY(TL_CU(cuCtxGetDevice, &device));
  TL_TRY(TL_CU(cuDeviceGetAttribute, &sm_khz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE, device));
  TL_TRY(TL_CU(cuDeviceGetAttribute, &memory_khz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, device));
  TL_TRY(TL_CU(cuDeviceGetAttribute, &bus_bits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, device));
  limits->mhz = sm_khz / 1e3;
  limits->gbps = 2 * (memory_khz / 1e6) * (bus_bits / 8.0);  // two transfers a cycle
  return 0;
}

// NVML numbers cards differently from CUDA, so the card is found by its place on the bus.
static bool open_nvml(void) {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  if (!library) return false;
  int (*initialise)(void) = dlsym(library, "nvmlInit_v2");
  int (*find)(const char* bus_id, void** card) = dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2");
  nvml.clock = dlsym(library, "nvmlDeviceGetClockInfo");
  nvml.reasons = dlsym(library, "nvmlDeviceGetCurrentClocksEventReasons");
  if (!nvml.reasons) nvml.reasons = dlsym(library, "nvmlDeviceGetCurrentClocksThrottleReasons");  // its older name
  CUdevice device = 0;
  char bus_id[BUS_ID_BYTES];
  return initialise && find && nvml.clock && nvml.reasons && !TL_CU(cuCtxGetDevice, &device) &&
         !TL_CU(cuDeviceGetPCIBusId, bus_id, sizeof bus_id, device) && !initialise() && !find(bus_id, &nvml.card);
}

bool tl_gpu_read_clock(tl_gpu_clock* clock) {
  static bool tried, open;
  if (!tried) open = open_nvml();
  tried = true;
  if (!open || nvml.clock(nvml.card, NVML_CLOCK_SM, &clock->mhz) != 0) return false;
  unsigned long long reasons = 0;
  clock->reasons = nvml.reasons(nvml.card, &reasons) == 0 ? reasons : 0;
  return true;
}
#endif
