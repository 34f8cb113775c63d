#include <cstdint>

__global__ void double_each(float *values, int64_t count) {
    const int64_t at = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
    if (at < count) values[at] *= 2;
}

void double_on_gpu(float *values, int64_t count) { double_each<<<(count + 255) / 256, 256>>>(values, count); }
