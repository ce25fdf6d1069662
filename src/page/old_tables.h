#pragma once

#include "page/run.h"

namespace circuitsweep::page {

// Tables without the column `distinct` were written under a laxer rule for verdicts, and counted every copy
// of a pair. This decides their verdicts anew, from results.h5 if it can, and says so in Run::cautions.
// It leaves other tables as they are. Throws InputError if results.h5 is damaged.
void revise_old_tables(Run& run);

}  // namespace circuitsweep::page
