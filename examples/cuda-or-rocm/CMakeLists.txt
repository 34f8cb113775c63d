cmake_minimum_required(VERSION 3.24)

# A fragile way to choose, which a profile makes safe: it clears the other vendor's variables, and the seal hides the rest.
if((EXISTS "$ENV{ROCM_PATH}" OR EXISTS /opt/dtk) AND NOT EXISTS /bin/nvcc)
    set(CMAKE_HIP_ARCHITECTURES $ENV{NVTE_ROCM_ARCH})
    project(scale LANGUAGES HIP CXX)
    find_package(hip REQUIRED)
    set_source_files_properties(scale.cu PROPERTIES LANGUAGE HIP)
    set(LIBRARIES hip::host)
else()
    project(scale LANGUAGES CUDA CXX)
    find_package(CUDAToolkit REQUIRED)
    find_library(CUDNN cudnn HINTS ENV CUDNN_PATH PATH_SUFFIXES lib64 REQUIRED)
    set(LIBRARIES CUDA::cudart ${CUDNN})
endif()

add_library(scale SHARED scale.cu)
target_link_libraries(scale PRIVATE ${LIBRARIES})
