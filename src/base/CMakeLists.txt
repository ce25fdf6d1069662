find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

circuitsweep_library(base
  SOURCES files.cpp hash.cpp json.cpp log.cpp text.cpp
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE ${XXHASH_LIBRARY})
target_include_directories(cs_base SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
