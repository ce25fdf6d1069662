#include "cli/program.h"
