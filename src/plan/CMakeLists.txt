circuitsweep_library(plan
  SOURCES builder.cpp inputs.cpp keys.cpp labels.cpp map_cells.cpp mean_rows.cpp plan.cpp planner.cpp sample.cpp search.cpp
  PUBLIC cs_job cs_cluster cs_hub cs_engine)
