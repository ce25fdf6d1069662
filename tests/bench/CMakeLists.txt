add_executable(engine_profile engine_profile.cpp)
circuitsweep_configure(engine_profile)
target_link_libraries(engine_profile PRIVATE cs_base cs_engine cs_kernels)

add_executable(scheduler_simulation scheduler_simulation.cpp)
circuitsweep_configure(scheduler_simulation)
target_link_libraries(scheduler_simulation PRIVATE cs_run)

# What gpu.py runs, for pack-for-gpu to build and for pack to pack.
set(gpu_programs circuitsweep engine_profile cli_test cluster_test engine_test kernels_test)
add_custom_target(gpu_programs)
add_dependencies(gpu_programs ${gpu_programs})
list(JOIN gpu_programs "\n" lines)
file(WRITE ${PROJECT_BINARY_DIR}/gpu_programs.txt "${lines}\n")
