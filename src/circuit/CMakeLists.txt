find_path(LIBZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(LIBZIP_LIBRARY zip REQUIRED)

circuitsweep_library(circuit
  SOURCES circuit.cpp listing.cpp names.cpp pickle.cpp read.cpp scores.cpp select.cpp size.cpp variants.cpp torch_file.cpp
          write.cpp
  PUBLIC cs_base
  PRIVATE ${LIBZIP_LIBRARY})
target_include_directories(cs_circuit SYSTEM PRIVATE ${LIBZIP_INCLUDE_DIR})
