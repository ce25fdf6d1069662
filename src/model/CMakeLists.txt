circuitsweep_library(model
  SOURCES checkpoint.cpp config.cpp family.cpp safetensors.cpp
  PUBLIC cs_base circuitsweep::torch)

find_package(CURL 7.87 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
circuitsweep_library(hub
  SOURCES download.cpp http.cpp hub.cpp hub_settings.cpp
  PUBLIC cs_base
  PRIVATE cs_model CURL::libcurl OpenSSL::Crypto)
