find_package(OpenMP REQUIRED COMPONENTS CXX)

circuitsweep_library(library
  SOURCES model.cpp
  PUBLIC cs_engine
  PRIVATE cs_data cs_hub cs_stats OpenMP::OpenMP_CXX)
target_compile_features(cs_library INTERFACE cxx_std_20)
set_target_properties(cs_library PROPERTIES EXPORT_NAME circuitsweep)
