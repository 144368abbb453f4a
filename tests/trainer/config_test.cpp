#include "tests/helpers/runs.h"
#include "trainer/config/reference.h"

namespace waferloom::testing {
namespace {

struct LidConfig : Config {
  using Config::Config;
  bool isShut = field("shut", types::boolean(), true, "Whether it is shut");
};

struct BoxConfig : Config {
  using Config::Config;
  int64_t width = field({"width", "breadth"}, types::integer(1, 99), kRequired, "Across");
  int64_t depth = field("depth", types::integer(), Derived{width, "`width`"}, "Front to back");
  std::string colour = field("colour", types::oneOf({"red", "green"}, {"gold"}), "red", "Outside");
  std::optional<double> mass = field("mass", types::positive(), kUnset, "If known");
  LidConfig lid = section<LidConfig>("lid", "On top");
  OtherKeys idle = withoutEffect({"label"});
  OtherKeys refused = unsupported({"wheels"});

  void check() override { require(depth <= width, {"depth", "width"}, "must be at most the width"); }
};

struct CrateConfig : BoxConfig {
  explicit CrateConfig(const Source& source = {}) : BoxConfig(source) { changeDefault("colour", colour, "green"); }
  int64_t slats =
      field("slats", types::integer().where("odd", [](int64_t count) { return count % 2 == 1; }), 3, "On a side");

  void postInit() override { change("depth", depth, depth * slats); }
};

template <typename Class>
Keys mistakesIn(const std::string& text) {
  Keys lines;
  try {
    readConfig<Class>(yaml(text));
  } catch (const InputErrors& errors) {
    for (const Mistake& mistake : errors.each())
      lines.push_back(fmt::format("{} {}", static_cast<int>(mistake.status), mistake.message));
  }
  return lines;
}

TEST(ConfigClass, FillsInDefaultsThatMayDependOnOtherFields) {
  const auto box = readConfig<BoxConfig>(yaml("{breadth: '7', colour: GREEN, wheels: false}"));
  EXPECT_EQ(box.depth, 7);
  EXPECT_EQ(box.mass, std::nullopt);
  EXPECT_EQ(box.resolved().dump(), R"({"width":7,"depth":7,"colour":"green","lid":{"shut":true}})");
}

TEST(ConfigClass, ReportsEveryMistakeInTheOrderOfItsLines) {
  EXPECT_THAT(
      mistakesIn<BoxConfig>(
          "wheels: 4\nlid: {shut: maybe, hinge: 1}\nwidth: 2\ndepth: 3\ncolour: gold\nmas: 1\nlabel: x"),
      ::testing::ElementsAre("3 test.yaml:1: wheels: waferloom does not support this setting; remove it to run without",
                             "2 test.yaml:2: lid.shut: expected true or false, found 'maybe'",
                             "2 test.yaml:2: lid.hinge: unknown key", "2 test.yaml:4: depth: must be at most the width",
                             "3 test.yaml:5: colour: waferloom does not support gold; it has red, green",
                             "2 test.yaml:6: mas: unknown key; did you mean 'mass'?"));
  EXPECT_THAT([] { readConfig<BoxConfig>(yaml("{wheels: 4, width: 0}")); }, failsWith(Status::InvalidInput, "wheels"));
  EXPECT_THAT([] { readConfig<BoxConfig>(yaml("{wheels: 4, width: 1}")); }, failsWith(Status::Unsupported, "wheels"));
}

TEST(ConfigClass, OneSlipIsOneMistake) {
  for (const char* text : {"{widht: 9, depth: 5}", "{width: 100, depth: 5}", "{depth: 5}", "{width: 9, breadth: 9}"})
    EXPECT_THAT(mistakesIn<BoxConfig>(text), ::testing::SizeIs(1)) << text;
}

TEST(ConfigClass, AnEmptyValueTakesTheDefaultWithAWarning) {
  const Warnings warnings;
  EXPECT_EQ(readConfig<BoxConfig>(yaml("width: 1\ncolour:\nmass:")).colour, "red");
  EXPECT_THAT(warnings.text(), ::testing::EndsWith("test.yaml:2: colour: is empty, so the default applies: \"red\"\n"));
}

TEST(ConfigClass, ASubclassAddsFieldsAndAHookWhoseResultIsChecked) {
  const auto crate = readConfig<CrateConfig>(yaml("{width: 9, depth: 2}"));
  EXPECT_EQ(crate.colour, "green");
  EXPECT_EQ(crate.depth, 6);
  EXPECT_EQ(crate.resolved()["depth"], 6);
  EXPECT_EQ(readConfig<CrateConfig>(yaml("{width: 9, depth: 2, colour: red}")).colour, "red");
  EXPECT_THAT(mistakesIn<CrateConfig>("{width: 9, depth: 4}"),
              ::testing::ElementsAre(::testing::HasSubstr("at most the width")));
  EXPECT_THAT(mistakesIn<CrateConfig>("{width: 9, slats: 2}"),
              ::testing::ElementsAre(::testing::HasSubstr("must be odd, found 2")));
}

TEST(ConfigClass, TheReferenceComesFromTheDeclarations) {
  const std::string reference = referenceFrom({{"crate", CrateConfig().schema()}}, "crate");
  for (const char* line :
       {"| `width`, `breadth` | integer 1 to 99 | required | Across |\n",
        "| `depth` | integer from 1 | `width` | Front to back |\n",
        "| `colour` | `red`, `green` | `green` | Outside |\n", "| `slats` | integer from 1; odd | `3` | On a side |\n",
        "Not supported: `wheels`.\n", "### `crate.lid`\n"})
    EXPECT_THAT(reference, ::testing::HasSubstr(line));
}

TEST(Registry, ChoosesAClassByName) {
  Registry<BoxConfig> registry("container", {"barrel"});
  registry.add<BoxConfig>({"box"}, "");
  registry.add<CrateConfig>({"crate"}, "");
  const auto reading = [&](const std::string& text) {
    return [=] { return registry.taggedBy("name").read(yaml(text)); };
  };
  EXPECT_EQ(reading("{name: Crate, width: 3, depth: 1}")()->depth, 3);
  EXPECT_THAT(reading("{name: crat}"), failsWith(Status::InvalidInput, "did you mean 'crate'"));
  EXPECT_THAT(reading("{name: barrel}"), failsWith(Status::Unsupported, "it has box, crate"));
  EXPECT_THAT([&] { registry.add<BoxConfig>({"box"}, ""); }, failsWith(Status::InvalidInput, "registered twice"));
}

}  // namespace
}  // namespace waferloom::testing
