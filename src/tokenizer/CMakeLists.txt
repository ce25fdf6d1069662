find_package(simdjson REQUIRED)

circuitsweep_library(tokenizer
  SOURCES bpe.cpp tokenizer.cpp tokenizer_file.cpp unicode.cpp
  PUBLIC cs_base
  PRIVATE simdjson::simdjson)
circuitsweep_link_c_library(cs_tokenizer onig oniguruma.h)
circuitsweep_link_c_library(cs_tokenizer utf8proc utf8proc.h)
