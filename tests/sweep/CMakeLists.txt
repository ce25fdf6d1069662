circuitsweep_test(job SOURCES job_test.cpp LIBRARIES cs_job)
circuitsweep_test(sweep SOURCES runner_test.cpp studies_test.cpp LIBRARIES cs_sweep cs_test_tiny)
