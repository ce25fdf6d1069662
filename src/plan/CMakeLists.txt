circuitsweep_library(plan
  SOURCES cells.cpp inputs.cpp keys.cpp plan.cpp plan_builder.cpp sample.cpp search.cpp
  PUBLIC cs_job cs_cluster cs_hub cs_engine)
