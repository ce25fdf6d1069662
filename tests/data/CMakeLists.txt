# The tests of readers, tasks and data share one program, because each program takes long to build.
circuitsweep_test(data
  SOURCES answers_test.cpp draw_test.cpp encoder_test.cpp partners_test.cpp positions_test.cpp
          ../readers/readers_test.cpp ../tasks/tasks_test.cpp
  LIBRARIES cs_data)
