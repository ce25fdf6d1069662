find_package(CLI11 2.6 REQUIRED)

add_executable(circuitsweep main.cpp plan.cpp run.cpp start.cpp stored.cpp submit.cpp)
circuitsweep_configure(circuitsweep)
target_link_libraries(circuitsweep PRIVATE cs_page CLI11::CLI11)
if(dnnl_FOUND)
  # Before LibTorch, which would hide its faster product (kernels/tile_product_dnnl.cpp).
  target_link_options(circuitsweep PRIVATE "LINKER:--push-state,--no-as-needed,$<TARGET_FILE:DNNL::dnnl>,--pop-state")
endif()
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS CIRCUITSWEEP_VERSION="${PROJECT_VERSION}")

# Files that the program carries: a variable holds each one's text.
foreach(file IN ITEMS slurm/launch.sh slurm/cpu.sbatch slurm/gpu.sbatch slurm/array.sbatch src/cli/starter.yaml
                      src/cli/job.schema.json)
  cmake_path(GET file FILENAME name)
  string(MAKE_C_IDENTIFIER ${name} variable)
  file(READ ${PROJECT_SOURCE_DIR}/${file} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${file})
endforeach()
configure_file(start_files.h.in ${PROJECT_BINARY_DIR}/generated/start_files.h @ONLY)
configure_file(submit_scripts.h.in ${PROJECT_BINARY_DIR}/generated/submit_scripts.h @ONLY)
target_include_directories(circuitsweep SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)
