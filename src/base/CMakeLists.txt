circuitsweep_library(base
  SOURCES files.cpp hash.cpp json.cpp log.cpp partners.cpp python_json.cpp text.cpp
  PUBLIC nlohmann_json::nlohmann_json Threads::Threads)
circuitsweep_link_c_library(cs_base xxhash xxhash.h)
