find_package(yaml-cpp REQUIRED)
circuitsweep_library(job
  SOURCES job.cpp job_entries.cpp job_json.cpp job_setting.cpp job_yaml.cpp
  PUBLIC cs_base cs_circuit cs_data cs_stats
  PRIVATE yaml-cpp::yaml-cpp)

circuitsweep_library(sweep
  SOURCES cells.cpp estimate.cpp folder.cpp inputs.cpp keys.cpp magnitude.cpp plan.cpp plan_builder.cpp
          prepare.cpp progress.cpp resources.cpp results.cpp runner.cpp
          sample.cpp search.cpp stages.cpp sweep.cpp totals.cpp work.cpp worker.cpp
  PUBLIC cs_job cs_cluster cs_store cs_hub cs_model cs_engine)
