// A model variant from outside the library: BERT with a new field, a constraint and a hook. This program is the whole
// `waferloom` command, which now also knows `name: tiny_bert`:
//
//   tiny-bert config validate examples/tiny_bert.yaml
//   tiny-bert fit examples/tiny_bert.yaml
#include "tools/command_line.h"
#include "zoo/models/bert.h"

namespace {

using namespace waferloom;

bool isPowerOfTwo(int64_t number) { return (number & (number - 1)) == 0; }

struct TinyBertConfig : zoo::BertConfig {
  using BertConfig::BertConfig;
  int64_t shrink =
      field("shrink", types::integer(1, 64).where("a power of two", isPowerOfTwo), 4, "Divides both widths");

  void postInit() override {
    change("hidden_size", hiddenSize, hiddenSize / shrink);
    change("filter_size", filterSize, filterSize / shrink);
    // `config show` prints the widths that result, which must not shrink again.
    change("shrink", shrink, 1);
  }

  void check() override {
    BertConfig::check();
    require(numHiddenLayers <= 4, {"num_hidden_layers"}, "a TinyBERT has at most 4 layers");
    require(hiddenSize > 0 && filterSize > 0, {"shrink"}, "leaves no width");
  }
};

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only a name that is taken would throw.
int main(int argc, char** argv) {
  zoo::modelRegistry().add<TinyBertConfig>({"tiny_bert"}, "A shallow BERT with narrower layers");
  return runCommandLine(argc, argv);
}
