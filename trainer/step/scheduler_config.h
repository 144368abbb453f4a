#pragma once

#include "trainer/step/scheduler.h"

namespace waferloom {

/// The arguments of any scheduler. Which of the members it fills depends on `stem`.
struct SchedulerConfig : ArgumentsConfig {
  /// `stem` is the name without "LR" or "WD".
  SchedulerConfig(const Source& source, std::string stem, Scheduler::Target target);

  std::string stem;
  Scheduler::Target target;
  /// For a formula: its rule, and its arguments as the config and as the rule names them.
  const SchedulerRule* rule = nullptr;
  Settings settings = Settings::object();
  Settings settingsOfRule = Settings::object();
  std::vector<Scheduler> parts;
  std::vector<double> pieces;
  Settings milestones;
  Keys tags;

 private:
  void declareFormula();
  void check() override;
};

const Registry<SchedulerConfig>& schedulerRegistry();
Type<Scheduler> schedulerType();

/// What a scheduler for `target` calls an argument that has this name for the learning rate.
std::string spelledFor(Scheduler::Target target, const std::string& argumentOfRates);

}  // namespace waferloom
