#include "support/yaml.h"

#include "tests/helpers/scratch.h"

namespace waferloom::testing {
namespace {

YamlMap mapOf(const std::string& text) { return YamlMap(YamlValue::parse(text, "f.yaml")); }

TEST(Yaml, ReadsNumbersAndBooleansAsPeopleSpellThem) {
  YamlMap map = mapOf("{a: 1e-4, b: '1.0E-4', c: +1_000, d: 2e3, e: Yes, f: OFF, g: .5}");
  EXPECT_EQ(map.number("a", 0), 0.0001);
  EXPECT_EQ(map.number("b", 0), 0.0001);
  EXPECT_EQ(map.integer("c", 0), 1000);
  EXPECT_EQ(map.integer("d", 0), 2000);
  EXPECT_TRUE(map.boolean("e", false));
  EXPECT_FALSE(map.boolean("f", true));
  EXPECT_EQ(map.number("g", 0), 0.5);
}

TEST(Yaml, RefusesWhatIsNoNumber) {
  for (const std::string text : {"1e-4x", "0,5", "nan", "inf", "[1]"})
    EXPECT_THAT([&] { mapOf("rate: " + text).number("rate", 0); },
                failsWith(Status::InvalidInput, "f.yaml:1: rate: expected a number"));
  EXPECT_THAT([] { mapOf("n: 2.5").integer("n", 0); }, failsWith(Status::InvalidInput, "expected a whole number"));
  EXPECT_THAT([] { mapOf("n: 010").integer("n", 0); }, failsWith(Status::InvalidInput, "leading zero"));
  EXPECT_THAT([] { mapOf("n: 0").integer("n", 1); }, failsWith(Status::InvalidInput, "at least 1, found 0"));
}

TEST(Yaml, AnUnknownKeyGetsItsLineAndTheNearestName) {
  YamlMap model = mapOf("\xEF\xBB\xBFmodel:\r\n  name: a\r\n  number_hidden_layers: 2\r\n").section("model");
  model.find("name");
  model.find("num_hidden_layers");
  EXPECT_THAT([&] { model.finish(); },
              failsWith(Status::InvalidInput,
                        "f.yaml:3: model.number_hidden_layers: unknown key; did you mean 'num_hidden_layers'?"));
}

TEST(Yaml, ASyntaxErrorNamesAnInvisibleCause) {
  EXPECT_THAT([] { mapOf("a:\n\tb:\n\t\tc: 1"); }, failsWith(Status::InvalidInput, "not tabs"));
  EXPECT_THAT([] { mapOf("a:\u00A01\nb: 2"); }, failsWith(Status::InvalidInput, "no-break spaces"));
  EXPECT_THAT([] { mapOf("a: 1\rb: 2\r"); }, failsWith(Status::InvalidInput, "line ends"));
}

TEST(Yaml, ARepeatedKeyGivesBothLines) {
  EXPECT_THAT([] { mapOf("max_steps: 5\nseed: 1\nmax_steps: 500"); }, failsWith(Status::InvalidInput, "lines 1 and 3"));
}

TEST(Yaml, OwnKeysWinOverMergedOnes) {
  YamlMap file = mapOf("train: &t {batch_size: 8, data_dir: here}\nval: {batch_size: 2, <<: *t}");
  YamlMap validation = file.section("val");
  EXPECT_EQ(validation.integer("batch_size", 0), 2);
  EXPECT_EQ(validation.require("data_dir").text(), "here");
  EXPECT_EQ(file.section("train").integer("batch_size", 0), 8);
}

TEST(Yaml, AMappingThatMergesItselfIsRefused) {
  EXPECT_THAT([] { mapOf("a: &a {<<: *a}").section("a"); }, failsWith(Status::InvalidInput, "nested more than"));
}

TEST(Yaml, NullMeansUnsetButAQuotedNullIsText) {
  YamlMap map = mapOf("a:\nb: ~\nc: null\nd: \"null\"");
  for (const char* key : {"a", "b", "c"}) EXPECT_FALSE(map.find(key)) << key;
  EXPECT_EQ(map.require("d").text(), "null");
  EXPECT_THAT([&] { map.require("a"); }, failsWith(Status::InvalidInput, "f.yaml:1: a: needs a value"));
}

}  // namespace
}  // namespace waferloom::testing
