#pragma once

#include <string_view>

#include "circuit/listing.h"
#include "circuit/pickle.h"

// The .pt files of EAP-IG, MIB and CircuitKit. All throw InputError, without the file's name.
namespace circuitsweep {

bool is_torch_file(std::string_view bytes);
Listing torch_listing(std::string_view bytes, const ModelShape& model);

// The same, from the parts of the archive.
Listing pickle_listing(std::string_view pickle, const StorageReader& storage, const ModelShape& model);

}  // namespace circuitsweep
