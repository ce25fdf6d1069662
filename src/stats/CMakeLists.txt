circuitsweep_library(stats SOURCES ability.cpp bootstrap.cpp comparison.cpp faithfulness.cpp overlap.cpp verdict.cpp PUBLIC cs_base)
# Vectorise the loops over resamples, and keep the intervals' bits the same on every processor.
target_compile_options(cs_stats PRIVATE -O3 -ffp-contract=off)
