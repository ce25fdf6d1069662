circuitsweep_library(data
  SOURCES answers.cpp dataset.cpp draw.cpp encoder.cpp row_encoder.cpp
  PUBLIC cs_tokenizer cs_readers cs_tasks)
