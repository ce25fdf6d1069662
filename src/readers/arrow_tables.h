#pragma once

#include "readers/csv.h"  // The new name of this header.
