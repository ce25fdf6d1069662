circuitsweep_library(gpu SOURCES survey.cpp PRIVATE cs_base ${CMAKE_DL_LIBS})
circuitsweep_stamp_gpu_interface(cs_gpu)
