#   cmake -B build -DCMAKE_CXX_COMPILER=clang++-22
#   cmake --build build --target kernels-accept     record today's state
#   cmake --build build                             fails if the GPU code has drifted
cmake_minimum_required(VERSION 3.20)
project(kernels CXX)

# Plain clang, so that the example builds without ROCm. A real project has enable_language(HIP).
add_library(kernels SHARED kernels.hip)
set_source_files_properties(kernels.hip PROPERTIES LANGUAGE CXX)
target_compile_options(kernels PRIVATE
  -xhip -nogpuinc -nogpulib -O2 -g --offload-arch=gfx90a --offload-arch=gfx1100)

include(Wavemend.cmake)
wavemend_gate(kernels SIZES sizes.toml BASELINE accepted.json)
