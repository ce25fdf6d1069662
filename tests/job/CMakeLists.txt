circuitsweep_test(job SOURCES job_test.cpp LIBRARIES cs_job)
