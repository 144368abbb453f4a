waferloom_room(report
  SOURCES
    advice.cpp counted_cycles.cpp instructions.cpp layer_names.cpp layouts.cpp listing.cpp memory.cpp modules.cpp
    report.cpp report_file.cpp routes.cpp stages.cpp step_estimate.cpp timeline.cpp
    views/comparison.cpp views/floor_plan.cpp views/floor_plan_svg.cpp views/module_csv.cpp views/overview.cpp
    views/page.cpp views/perfetto.cpp views/reading.cpp views/stage_table.cpp views/summary.cpp
  USES passes simulator)
waferloom_embed(page/*.js runtime/report/page_scripts.inc)
waferloom_embed(page/*.css runtime/report/page_style.inc)
waferloom_embed(page/*.html runtime/report/page_markup.inc)
