circuitsweep_library(tables
  SOURCES arrays.cpp compare.cpp csv.cpp display.cpp earlier.cpp manifest.cpp map_rows.cpp outputs.cpp
          overlap_tables.cpp score_tables.cpp scorer.cpp series_pairs.cpp summary.cpp tables.cpp
  PUBLIC cs_run cs_stats)
target_compile_definitions(cs_tables PRIVATE
  CIRCUITSWEEP_VERSION="${PROJECT_VERSION}" CIRCUITSWEEP_TORCH_VERSION="${Torch_VERSION}")
