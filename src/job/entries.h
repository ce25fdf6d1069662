#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "job/job.h"
#include "job/setting.h"

// What the table of keys cannot say a key at a time: the defaults that depend on other keys, and the checks
// of keys against each other. Each function takes an entry whose keys have just been read from `map`, and the
// job as far as it has been read. Each throws InputError.
namespace circuitsweep {

inline constexpr std::string_view kNotOnControls = "nothing is discovered on a control dataset";

// The name that the results give a model, dataset or circuit, or nothing if the entry has no source yet.
std::string entry_name(const Setting& map);

// The fewest last parts of `folder` that only one of the models' `names` ends in. Empty if there are none.
std::string short_folder_name(const std::filesystem::path& folder, const std::vector<std::string>& names);

void complete_model(const Setting& map, ModelEntry& model, const Job& job);
void complete_dataset(const Setting& map, DatasetEntry& dataset, const Job& job);
void complete_circuit(const Setting& map, CircuitEntry& circuit, const Job& job);
void check_found_on(const Setting& map, const CircuitEntry& circuit, const Job& job);

void check_has_cells(const Setting& map, const Job& job);  // `map` is the whole job

// Adds the circuit's cells, with their random circuits, to `total`, and refuses more than kMaxCells.
void add_cells(const Setting& circuits, const Job& job, const CircuitEntry& circuit, double& total);

}  // namespace circuitsweep
