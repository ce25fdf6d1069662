circuitsweep_library(page
  SOURCES comparisons.cpp curves.cpp document.cpp drawing.cpp folders.cpp matrix.cpp portraits.cpp ranking.cpp
          report.cpp runs.cpp stored.cpp svg.cpp verdict_section.cpp verdicts.cpp words.cpp
  PUBLIC cs_tables)
