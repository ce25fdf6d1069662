find_package(Arrow REQUIRED)
find_package(Parquet REQUIRED)

circuitsweep_library(readers
  SOURCES csv.cpp fields.cpp pair_file.cpp parquet.cpp records.cpp
  PUBLIC cs_base
  PRIVATE cs_tokenizer Arrow::arrow_shared Parquet::parquet_shared)
