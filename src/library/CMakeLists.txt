find_package(OpenMP REQUIRED COMPONENTS CXX)

circuitsweep_library(library
  SOURCES model.cpp
  PUBLIC cs_engine
  PRIVATE cs_data cs_hub cs_stats OpenMP::OpenMP_CXX)
target_compile_features(cs_library INTERFACE cxx_std_23)
file(GLOB public_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/circuitsweep/*.h)
target_sources(cs_library PUBLIC FILE_SET HEADERS BASE_DIRS ${PROJECT_SOURCE_DIR}/include FILES ${public_headers})
set_target_properties(cs_library PROPERTIES EXPORT_NAME circuitsweep)
