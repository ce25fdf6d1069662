find_package(CLI11 2.6 REQUIRED)

add_executable(circuitsweep
  cache.cpp compare.cpp export.cpp fetch.cpp main.cpp plan.cpp report.cpp run.cpp start.cpp status.cpp submit.cpp tokens.cpp)
circuitsweep_configure(circuitsweep)
target_link_libraries(circuitsweep PRIVATE cs_page CLI11::CLI11)
if(dnnl_FOUND)
  # Before LibTorch, which would hide its faster product (kernels/tile_product_dnnl.cpp).
  target_link_options(circuitsweep PRIVATE "LINKER:--push-state,--no-as-needed,$<TARGET_FILE:DNNL::dnnl>,--pop-state")
endif()
target_compile_definitions(circuitsweep PRIVATE CIRCUITSWEEP_VERSION="${PROJECT_VERSION}")
