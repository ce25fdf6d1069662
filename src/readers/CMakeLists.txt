find_package(Arrow REQUIRED)
find_package(Parquet REQUIRED)

circuitsweep_library(readers
  SOURCES arrow_tables.cpp fields.cpp pair_file.cpp questions.cpp records.cpp
  PUBLIC cs_base
  PRIVATE cs_tokenizer Arrow::arrow_shared Parquet::parquet_shared)
