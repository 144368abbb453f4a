// The kernel models of the ISPD 2020 contest. docs/placer.md gives the formulas.
#pragma once

#include <string_view>

#include "passes/placer/problem.h"

namespace waferloom::contest {

enum class NodeKind : unsigned char { Conv, DBlock, CBlock };
inline constexpr std::array<std::string_view, 3> kNodeKinds = {"conv", "dblock", "cblock"};

/// A kernel's problem sizes, in the order of a `.paint` file: H W C K R S T U, or for a block H W F.
struct NodeSizes {
  NodeKind kind = NodeKind::Conv;
  std::vector<int64_t> values;

  std::string_view kindName() const { return kNodeKinds.at(static_cast<size_t>(kind)); }
  auto operator<=>(const NodeSizes&) const = default;
};

/// Into how many parts H and W are cut, and each convolution's C and K.
struct Parameters {
  int64_t h = 1;
  int64_t w = 1;
  std::vector<int64_t> c;
  std::vector<int64_t> k;
};

struct Demands {
  int64_t width = 0;
  int64_t height = 0;
  double time = 0;
  double memory = 0;
};

/// One convolution, or a block of them side by side.
class NodeModel : public placer::KernelModel {
 public:
  /// No side of a variant is longer than `longestSide`.
  NodeModel(const NodeSizes& sizes, double memoryLimit, int longestSide);

  size_t convolutionCount() const { return convolutions_.size(); }
  Demands demandsOf(const Parameters& parameters) const;

  /// A split is (h, w, c). A block's height follows its largest c, so its convolutions lose nothing by sharing one.
  std::vector<placer::Variant> variants(double timeLimit) const override;
  Parameters parametersOf(const placer::Variant& variant) const;

 private:
  struct Convolution {
    int64_t imageHeight;
    int64_t imageWidth;
    int64_t inChannels;
    int64_t outChannels;
    int64_t filterHeight;
    int64_t filterWidth;
    int64_t stride;

    double time(int64_t h, int64_t w, int64_t c, int64_t k) const;
    double memory(int64_t h, int64_t w, int64_t c, int64_t k) const;
  };

  /// 0 if no k keeps to the limits.
  int64_t leastK(const Convolution& convolution, const placer::Split& split, double timeLimit) const;
  void addVariants(std::vector<placer::Variant>& variants, const placer::Split& split, double timeLimit) const;

  std::vector<Convolution> convolutions_;
  double memoryLimit_;
  int longestSide_;
};

}  // namespace waferloom::contest
