// Gives a better command for the one in its argument, with the API that planner/meshwright.h keeps.
#include <iostream>

#include <planner/meshwright.h>

int main(int /*argc*/, char** argv) try {
  using namespace meshwright;
  const Import job = import_plan(argv[1], "", {.set = {"cluster.gpu=h100", "model=llama3-8b"}});
  const Plan plan = parse_plan(job.plan);
  const RankedLayout best = search(plan, {.top = 1}).layouts.front();
  std::cerr << best.cost.time.step << " s, MFU " << best.cost.mfu << ", "
            << best.cost.memory.reserved << " bytes\n";
  std::cout << export_plan(parse_plan(complete_plan_text(plan, best.layout)), job.framework).text;
} catch (const meshwright::Failure& failure) {
  std::cerr << failure.diagnostics().front().message << "\n";
  return 1;
}
