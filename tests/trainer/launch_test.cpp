#include "trainer/ranks/launch.h"

#include <map>

#include "tests/helpers/scratch.h"

namespace waferloom::testing {
namespace {

using Variables = std::map<std::string, std::string>;

Environment environmentOf(Variables variables, Variables more = {}) {
  more.merge(variables);
  return [more](const char* name) { return more.contains(name) ? std::optional(more.at(name)) : std::nullopt; };
}

std::pair<int, int> rankIn(const Variables& variables, const Variables& more = {}) {
  const Launch launch = Launch::from(environmentOf(variables, more));
  return {launch.rank, launch.ranks};
}

Variables batchScript() { return {{"SLURM_JOB_ID", "4711"}, {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "7"}}; }

Variables stepOnTwoNodes() {
  return {{"SLURM_JOB_ID", "4711"},
          {"SLURM_STEP_ID", "2"},
          {"SLURM_PROCID", "3"},
          {"SLURM_NTASKS", "7"},
          {"SLURM_STEP_NUM_TASKS", "4"},
          {"SLURM_STEP_NUM_NODES", "2"},
          {"SLURM_STEP_NODELIST", "n[08-09]"},
          {"SLURM_JOB_NODELIST", "n[07-09]"}};
}

TEST(Launch, IsThatOfTheInnermostLauncher) {
  EXPECT_EQ(rankIn({}), std::pair(0, 1));
  EXPECT_EQ(rankIn({{"RANK", "major"}}), std::pair(0, 1));
  EXPECT_EQ(rankIn(batchScript()), std::pair(0, 1));
  EXPECT_EQ(rankIn(batchScript(), {{"SLURM_STEP_ID", "0"}}), std::pair(0, 7));
  EXPECT_EQ(rankIn(stepOnTwoNodes()), std::pair(3, 4));
  EXPECT_EQ(rankIn(stepOnTwoNodes(), {{"RANK", "5"}, {"WORLD_SIZE", "8"}}), std::pair(5, 8));
}

TEST(Launch, NamesAVariableThatIsWrong) {
  EXPECT_THAT(([] { rankIn({{"RANK", "2"}, {"WORLD_SIZE", "2"}}); }),
              failsWith(Status::InvalidInput, "RANK must be a whole number from 0 to 1, and is '2'"));
  EXPECT_THAT(([] { MeetingPlace::from(environmentOf(stepOnTwoNodes(), {{"MASTER_PORT", "70000"}})); }),
              failsWith(Status::InvalidInput, "MASTER_PORT must be a whole number from 1 to 65535"));
  EXPECT_THAT(([] { MeetingPlace::from(environmentOf({{"RANK", "0"}, {"WORLD_SIZE", "2"}})); }),
              failsWith(Status::InvalidInput, "set MASTER_ADDR"));
}

TEST(Launch, UnderSlurmRanksMeetOnTheStepsFirstNodeAtAPortOfTheirOwn) {
  const MeetingPlace place = MeetingPlace::from(environmentOf(stepOnTwoNodes()));
  EXPECT_EQ(place.host, "n08");
  EXPECT_FALSE(place.isOnOneHost);
  for (const Variables& other : {Variables{{"SLURM_STEP_ID", "3"}}, Variables{{"SLURM_JOB_ID", "4712"}}})
    EXPECT_NE(MeetingPlace::from(environmentOf(stepOnTwoNodes(), other)).port, place.port);
  EXPECT_EQ(MeetingPlace::from(environmentOf(stepOnTwoNodes(), {{"MASTER_ADDR", "n08-ib"}})).host, "n08-ib");
  EXPECT_EQ(MeetingPlace::from(environmentOf(stepOnTwoNodes(), {{"SLURM_STEP_NUM_NODES", "1"}})).host, "127.0.0.1");
}

TEST(Launch, ReadsTheFirstOfSlurmsHosts) {
  for (const auto& [hosts, first] :
       Variables{{"node-a", "node-a"}, {"a,b", "a"}, {"n[7,9-12],m", "n7"}, {"rack[2-3]-node[07-12]", "rack2-node07"}})
    EXPECT_EQ(firstHostOf(hosts), first);
}

}  // namespace
}  // namespace waferloom::testing
