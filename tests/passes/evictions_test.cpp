#include "passes/grid/evictions.h"

#include <gmock/gmock.h>

#include <map>
#include <random>
#include <set>

namespace waferloom::testing {
namespace {

using Kind = ScheduledAction::Kind;

/// Layers of one tensor each, and then their gradients in reverse, each of which reads its layer's input.
Schedule forwardAndBackward(int layers, double transferCycles) {
  Schedule schedule;
  for (int step = 0; step < 2 * layers; ++step) {
    schedule.tensors.push_back({100, transferCycles, step});
    std::vector<int> inputs;
    if (step > 0) inputs.push_back(step - 1);
    if (step >= layers && step < 2 * layers - 1) inputs.push_back(2 * layers - 2 - step);
    schedule.steps.push_back({.inputs = inputs, .outputs = {step}, .cycles = 10});
  }
  return schedule;
}

/// Replays a plan, and gives the most that it holds at once if every version is freed after its last use.
int64_t peakBytesOf(const Schedule& schedule, const std::vector<ScheduledAction>& actions) {
  struct Version {
    int tensor;
    size_t first;
    size_t last;
  };
  std::vector<Version> versions;
  std::map<int, size_t> latest;
  std::set<int> spilled;
  std::vector<int64_t> bytes(actions.size());
  int nextStep = 0;
  for (size_t now = 0; now < actions.size(); ++now) {
    const auto& [kind, subject, outputs] = actions[now];
    std::vector<int> written = outputs;
    if (kind == Kind::Spill) {
      spilled.insert(subject);
      versions.at(latest.at(subject)).last = now;
    } else if (kind == Kind::Fetch) {
      EXPECT_TRUE(spilled.contains(subject));
      written = {subject};
    } else {
      EXPECT_TRUE(kind == Kind::Run ? subject == nextStep++ : subject < nextStep);
      for (const int input : schedule.steps[subject].inputs) versions.at(latest.at(input)).last = now;
      bytes[now] = schedule.steps[subject].scratchBytes;
    }
    for (const int tensor : written) {
      latest[tensor] = versions.size();
      versions.push_back({tensor, now, now});
    }
  }
  EXPECT_EQ(nextStep, std::ssize(schedule.steps));
  for (const auto& [tensor, first, last] : versions)
    for (size_t now = first; now <= last; ++now) bytes[now] += schedule.tensors[tensor].bytes;
  return std::ranges::max(bytes);
}

int64_t countOf(Kind kind, const std::vector<ScheduledAction>& actions) {
  return std::ranges::count(actions, kind, &ScheduledAction::kind);
}

TEST(Evictions, WhatFitsIsLeftAlone) { EXPECT_EQ(planEvictions(forwardAndBackward(16, 50), 1800, 1).size(), 32); }

TEST(Evictions, TheCheaperOfSendingAndComputingIsChosen) {
  const std::vector<ScheduledAction> fastLink = planEvictions(forwardAndBackward(16, 1), 900, 1);
  EXPECT_EQ(countOf(Kind::Rerun, fastLink), 0);
  EXPECT_GE(countOf(Kind::Spill, fastLink), 16 - 9);
  const std::vector<ScheduledAction> slowLink = planEvictions(forwardAndBackward(16, 1e6), 900, 1);
  EXPECT_EQ(countOf(Kind::Spill, slowLink), 0);
  // With room for twice the root of the layers, checkpoints make do with one more forward pass.
  EXPECT_LE(countOf(Kind::Rerun, slowLink), 16);
}

TEST(Evictions, RandomSchedulesKeepWithinTheBudget) {
  for (int seed = 0; seed < 300; ++seed) {
    std::mt19937 generator(seed);
    const auto below = [&](int count) { return static_cast<int>(generator() % count); };
    Schedule schedule;
    for (int number = 0; number < 60; ++number) {
      Schedule::Step step = {.scratchBytes = below(100), .cycles = 1.0 + below(100)};
      const int known = static_cast<int>(schedule.tensors.size());
      std::set<int> inputs;
      for (int count = below(4); known > 0 && count > 0; --count)
        inputs.insert(below(2) == 0 ? known - 1 : below(known));
      step.inputs = {inputs.begin(), inputs.end()};
      for (int count = 1 + below(2); count > 0; --count) {
        step.outputs.push_back(static_cast<int>(schedule.tensors.size()));
        schedule.tensors.push_back({1 + below(100), 1.0 + below(1000), number});
      }
      schedule.steps.push_back(step);
    }
    const int64_t budgetBytes = 600 + below(600);
    EXPECT_LE(peakBytesOf(schedule, planEvictions(schedule, budgetBytes, 1)), budgetBytes) << "seed " << seed;
  }
}

}  // namespace
}  // namespace waferloom::testing
