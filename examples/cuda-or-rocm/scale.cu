#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

__global__ void scale_each(float *values, float factor) { values[threadIdx.x] *= factor; }

void scale(float *values, int count, float factor) { scale_each<<<1, count>>>(values, factor); }
