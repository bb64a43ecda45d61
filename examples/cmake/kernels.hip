// What <hip/hip_runtime.h> would declare.
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);

template <typename T> __global__ void scale(T *values, T factor) {
  values[__builtin_amdgcn_workitem_id_x()] *= factor;
}
template __global__ void scale<float>(float *, float);
template __global__ void scale<double>(double *, double);

extern "C" __global__ void reduce(const float *values, float *sum) {
  __shared__ float partial[256];
  unsigned id = __builtin_amdgcn_workitem_id_x();
  partial[id] = values[id];
  for (unsigned stride = 128; stride > 0; stride /= 2) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
    if (id < stride)
      partial[id] += partial[id + stride];
  }
  if (id == 0)
    *sum = partial[0];
}
