circuitsweep_library(run
  SOURCES check_model.cpp compute.cpp device_choice.cpp meter.cpp prepare.cpp rank.cpp runner.cpp self_check.cpp sweep.cpp
    team_training.cpp train.cpp worker.cpp
  PUBLIC cs_schedule)
