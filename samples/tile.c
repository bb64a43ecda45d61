// Faulty, for gfx942. The store reads the product while the matrix unit is still working on it.
#include "gpu.h"

typedef float float4 __attribute__((ext_vector_type(4)));

KERNEL tile(GLOBAL const float *a, GLOBAL const float *b, GLOBAL float4 *c) {
  unsigned lane = __builtin_amdgcn_workitem_id_x();
  float4 product;
  __asm__ volatile("v_mfma_f32_16x16x4_f32 %0, %1, %2, 0\n"
                   "s_nop 3"
                   : "=&v"(product) : "v"(a[lane]), "v"(b[lane]));
  c[lane] = product;
}
