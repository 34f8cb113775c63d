#include <ATen/core/Tensor.h>
#include <torch/csrc/utils/pybind.h>

void double_on_gpu(float *values, int64_t count);

at::Tensor twice(const at::Tensor &input) {
    TORCH_CHECK(input.scalar_type() == at::kFloat, "only float32 is supported");
    if (!input.is_cuda() || input.numel() == 0) return input.mul(2);
    at::Tensor output = input.clone(at::MemoryFormat::Contiguous);
    double_on_gpu(output.data_ptr<float>(), output.numel());
    return output;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("twice", &twice); }
