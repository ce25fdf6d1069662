circuitsweep_library(page
  SOURCES circuit_figures.cpp circuits_section.cpp claims.cpp curves_section.cpp document.cpp escape.cpp
          map_figure.cpp maps.cpp maps_section.cpp matrix.cpp neuron_figures.cpp numbers.cpp old_tables.cpp
          overlap_section.cpp ranking.cpp read_runs.cpp report.cpp results_file.cpp run.cpp shades.cpp svg.cpp
          transfer_section.cpp verdict_section.cpp
  PUBLIC cs_tables)
