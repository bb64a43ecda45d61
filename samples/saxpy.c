// Clean, for gfx1100.
#include "gpu.h"

__attribute__((noinline)) float scale(float a, float x, float y) { return a * x + y; }

KERNEL saxpy(float a, GLOBAL const float *x, GLOBAL float *y) {
  unsigned lane = __builtin_amdgcn_workitem_id_x();
  y[lane] = scale(a, x[lane], y[lane]);
}
