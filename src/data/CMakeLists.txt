find_package(Arrow REQUIRED)
find_package(Parquet REQUIRED)
find_package(simdjson REQUIRED)
find_path(ONIGURUMA_INCLUDE_DIR oniguruma.h REQUIRED)
find_library(ONIGURUMA_LIBRARY onig REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

circuitsweep_library(data
  SOURCES answers.cpp bpe.cpp dataset.cpp draw.cpp encoder.cpp fields.cpp generator.cpp pair_file.cpp
          questions.cpp records.cpp tables.cpp tasks.cpp tokenizer.cpp tokenizer_file.cpp unicode.cpp
  PUBLIC cs_base
  PRIVATE Arrow::arrow_shared Parquet::parquet_shared simdjson::simdjson ${ONIGURUMA_LIBRARY} ${UTF8PROC_LIBRARY})
target_include_directories(cs_data SYSTEM PRIVATE ${ONIGURUMA_INCLUDE_DIR} ${UTF8PROC_INCLUDE_DIR})
