// Clean, for gfx1100.
__attribute__((noinline)) float scale(float a, float x, float y) { return a * x + y; }

kernel void saxpy(float a, global const float *x, global float *y) {
  unsigned lane = __builtin_amdgcn_workitem_id_x();
  y[lane] = scale(a, x[lane], y[lane]);
}
