circuitsweep_test(stats SOURCES stats_test.cpp LIBRARIES cs_stats)
