// Faulty, for gfx906. The compiler cannot see inside inline assembly, so it neither waits for the
// load nor keeps the first DPP add away from the multiply.
#include "gpu.h"

KERNEL reduce(GLOBAL const float *in, GLOBAL float *out) {
  unsigned lane = __builtin_amdgcn_workitem_id_x();
  float value;
  __asm__ volatile("global_load_dword %0, %1, off glc" : "=v"(value) : "v"(in + lane));
  float sum;
  __asm__ volatile("v_mul_f32 %0, %1, %1\n"
                   "v_add_f32_dpp %0, %0, %0 row_shr:1 bound_ctrl:1\n"
                   "s_nop 1\n"
                   "v_add_f32_dpp %0, %0, %0 row_shr:2 bound_ctrl:1"
                   : "=&v"(sum) : "v"(value));
  out[lane] = sum;
}
