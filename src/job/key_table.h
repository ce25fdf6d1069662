#pragma once

#include <string>
#include <vector>

#include "base/hash.h"
#include "job/job.h"
#include "job/setting.h"

// What follows from the table of job keys: reading, the manifest, the schema and part of the result keys.
namespace circuitsweep {

// `root` has been through spell_out (overrides.h). Throws InputError.
Job read_keys(const Setting& root);

Json job_schema();  // in JSON Schema, for editors

// These add the KeyEffect::HashedByTable keys of the job itself, or of one of its entries, to a result key.
void hash_keys(Hasher& hasher, const Job& job);
void hash_keys(Hasher& hasher, const Job& job, const ModelEntry& model);
void hash_keys(Hasher& hasher, const Job& job, const DatasetEntry& dataset);
void hash_keys(Hasher& hasher, const Job& job, const CircuitEntry& circuit);

struct DeclaredKey {
  std::string name;  // as --set takes it: "seeds" or "datasets.metric"
  KeyEffect effect;
};

// The keys of a job and of its three kinds of entry.
std::vector<DeclaredKey> declared_keys();

}  // namespace circuitsweep
