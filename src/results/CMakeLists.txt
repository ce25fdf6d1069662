circuitsweep_library(results
  SOURCES cell_records.cpp circuits.cpp encoding.cpp folder.cpp input_files.cpp lock.cpp model_notes.cpp output_set.cpp
          progress.cpp report_files.cpp results.cpp stages.cpp
  PUBLIC cs_plan cs_store)
