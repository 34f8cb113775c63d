# The default toolchain file of sandboxed builds. It keeps the build folder's path out of RPATHs.
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
