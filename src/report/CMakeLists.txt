circuitsweep_library(report
  SOURCES arrays.cpp compare.cpp csv.cpp display.cpp manifest.cpp scorer.cpp tables.cpp
          baseline_tables.cpp family_pairs.cpp overlap_tables.cpp score_tables.cpp
  PUBLIC cs_sweep cs_stats)
set_source_files_properties(manifest.cpp PROPERTIES COMPILE_DEFINITIONS
  "CIRCUITSWEEP_VERSION=\"${PROJECT_VERSION}\";CIRCUITSWEEP_TORCH_VERSION=\"${Torch_VERSION}\"")
add_subdirectory(page)
