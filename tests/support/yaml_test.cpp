#include "support/yaml.h"

#include <nlohmann/json.hpp>

#include "tests/helpers/scratch.h"

namespace waferloom::testing {
namespace {

YamlValue fileOf(const std::string& text) { return YamlValue::parse(text, "f.yaml"); }
YamlValue valueOf(const std::string& text) { return fileOf("a: " + text).entries().front().second; }

TEST(Yaml, ReadsNumbersAndBooleansAsPeopleSpellThem) {
  for (const char* text : {"1e-4", "1.0e-4", "'1.0E-4'"}) EXPECT_EQ(valueOf(text).number(), 0.0001);
  EXPECT_EQ(valueOf("2e3").integer(), 2000);
  for (const char* text : {"Yes", "TRUE", "on", "1"}) EXPECT_TRUE(valueOf(text).boolean());
  for (const char* text : {"no", "False", "OFF", "0"}) EXPECT_FALSE(valueOf(text).boolean());
}

TEST(Yaml, PlainScalarsHaveTheTypesThatPyYamlGivesThem) {
  // As `yaml.safe_load` of PyYAML 6.0 returns them.
  EXPECT_EQ(
      valueOf("[+1_000, 010, -0x1F, 0b101, 1:30, 1:61, .5, '010', !!str 5, No, n, ~, NULL, None, 7x5]").toSettings(),
      Settings::parse(R"([1000, 8, -31, 5, 90, "1:61", 0.5, "010", "5", false, "n", null, null, "None", "7x5"])"));
  EXPECT_EQ(valueOf("010").integer(), 8);
  EXPECT_EQ(valueOf("0x10").number(), 16);
  EXPECT_EQ(valueOf("'010'").integer(), 10);
}

TEST(Yaml, WhatItWritesIsReadBackAlike) {
  const Settings values =
      Settings::parse(R"({"a": ["1:30", "0x10", "no", "null", "1e-4", 1e-05, 2.0, 3, null], "b": {}})");
  EXPECT_EQ(fileOf(toYamlText(values)).toSettings(), values);
  EXPECT_EQ(toYamlText(1e-5), "1.0e-05\n");
}

TEST(Yaml, RefusesWhatIsNoNumber) {
  for (const std::string text : {"1e-4x", "0,5", "nan", ".inf", "[1]"})
    EXPECT_THAT([&] { valueOf(text).number(); }, failsWith(Status::InvalidInput, "f.yaml:1: a: expected a number"));
  EXPECT_THAT([] { valueOf("2.5").integer(); }, failsWith(Status::InvalidInput, "expected a whole number"));
  EXPECT_THAT([] { valueOf("0").integer(); }, failsWith(Status::InvalidInput, "at least 1, found 0"));
}

TEST(Yaml, AByteOrderMarkAndCrLfChangeNoKeyAndNoLine) {
  YamlMap model(YamlMap(fileOf("\xEF\xBB\xBFmodel:\r\n  name: a\r\n  number_hidden_layers: 2\r\n")).require("model"));
  EXPECT_EQ(model.require("name").text(), "a");
  model.find("num_hidden_layers");
  EXPECT_THAT([&] { model.finish(); },
              failsWith(Status::InvalidInput,
                        "f.yaml:3: model.number_hidden_layers: unknown key; did you mean 'num_hidden_layers'?"));
}

TEST(Yaml, ASyntaxErrorNamesAnInvisibleCause) {
  EXPECT_THAT([] { fileOf("a:\n\tb:\n\t\tc: 1"); }, failsWith(Status::InvalidInput, "not tabs"));
  EXPECT_THAT([] { fileOf("a:\u00A01\nb: 2"); }, failsWith(Status::InvalidInput, "no-break spaces"));
  EXPECT_THAT([] { fileOf("a:\u00A01").entries(); }, failsWith(Status::InvalidInput, "no-break spaces"));
}

TEST(Yaml, EveryRepeatedKeyGivesBothLines) {
  const auto reading = [] { fileOf("max_steps: 5\nseed: [{b: 1, b: 1}]\nmax_steps: 500"); };
  EXPECT_THAT(reading, failsWith(Status::InvalidInput, "max_steps: given twice, on lines 1 and 3"));
  EXPECT_THAT(reading, failsWith(Status::InvalidInput, "seed[0].b: given twice, on lines 2 and 2"));
}

TEST(Yaml, AQuoteThatIsNeverClosedIsRefused) {
  for (const char* text : {"a: 1\nb: \"x\nc: 2\n", "a: 1\nb: 'x\nc: 2"})
    EXPECT_THAT([&] { fileOf(text); },
                failsWith(Status::InvalidInput, "f.yaml:2: b: not valid YAML: this quote is never closed"));
  EXPECT_EQ(valueOf("|\n  x\n").text(), "x\n");
}

TEST(Yaml, ATagForAnObjectIsRefused) {
  EXPECT_THAT([] { valueOf("!!python/tuple [1, 2]"); }, failsWith(Status::InvalidInput, "a config is plain data"));
}

TEST(Yaml, OwnKeysWinOverMergedOnes) {
  EXPECT_EQ(fileOf("train: &t {batch_size: 8, data_dir: here}\nval: {batch_size: 2, <<: *t}").toSettings(),
            Settings::parse(
                R"({"train": {"batch_size": 8, "data_dir": "here"}, "val": {"batch_size": 2, "data_dir": "here"}})"));
}

TEST(Yaml, AMappingThatMergesItselfIsRefused) {
  EXPECT_THAT([] { valueOf("&a {<<: *a}").entries(); }, failsWith(Status::InvalidInput, "repeats without end"));
}

TEST(Yaml, AnAliasCountsAsDeepAsWhatItStandsFor) {
  const auto nested = [](size_t depth, const std::string& inner) {
    return std::string(depth, '[') + inner + std::string(depth, ']');
  };
  EXPECT_TRUE(fileOf(nested(32, "1")).isList());
  EXPECT_THAT([&] { fileOf(nested(33, "1")); }, failsWith(Status::InvalidInput, "f.yaml:1: the file is nested more"));
  const std::string anchor = "a: &a " + nested(20, "") + "\nb: ";
  EXPECT_TRUE(fileOf(anchor + nested(11, "*a")).isMap());
  EXPECT_THAT([&] { fileOf(anchor + nested(12, "*a")); },
              failsWith(Status::InvalidInput, "f.yaml:2: with its aliases"));
}

TEST(Yaml, NullMeansUnsetButAQuotedNullIsText) {
  YamlMap map(fileOf("a:\nb: ~\nc: null\nd: \"null\""));
  for (const char* key : {"a", "b", "c"}) EXPECT_FALSE(map.find(key)) << key;
  EXPECT_EQ(map.require("d").text(), "null");
  EXPECT_THAT([&] { map.require("a"); }, failsWith(Status::InvalidInput, "f.yaml:1: a: needs a value"));
}

}  // namespace
}  // namespace waferloom::testing
