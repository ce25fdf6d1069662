circuitsweep_test(stats OPTIMISED SOURCES comparison_test.cpp stats_test.cpp verdict_test.cpp LIBRARIES cs_stats)
