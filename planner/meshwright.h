#pragma once

// The C++ API that later releases keep. Only the names below are promised; the headers that declare
// them hold more, and may move.

// `Failure`, which every function here throws, with its `Diagnostic`s.
#include "planner/base/diagnostic.h"
// `export_plan`, `export_targets` and `Export`.
#include "planner/interop/export.h"
// `import_plan`, `ImportOptions` and `Import`.
#include "planner/interop/import.h"
// `search`, `SearchOptions::top`, and `Ranking::layouts`, each with its `layout`, `cost.time.step`,
// `cost.mfu` and `cost.memory.reserved`.
#include "planner/search/search.h"
// `parse_plan`, whose `Plan` is there to be passed on.
#include "planner/plan/plan.h"
// `complete_plan_text`, which gives a `Layout` in the words of the plan file.
#include "planner/plan/write_plan.h"
