circuitsweep_library(test_support SOURCES support.cpp PUBLIC cs_base)
target_include_directories(cs_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(cs_test_support PRIVATE CIRCUITSWEEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

circuitsweep_library(test_tiny SOURCES tiny.cpp PUBLIC cs_test_support cs_circuit)
circuitsweep_library(test_dense
  SOURCES dense.cpp dense_attribution.cpp dense_fills.cpp dense_maps.cpp dense_metrics.cpp dense_transformer.cpp wide.cpp
  PUBLIC cs_test_tiny cs_model)
