// What the placer is asked, and what it answers. It knows nothing of wafers or of a contest: a kernel is whatever its
// `KernelModel` says.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace waferloom::placer {

/// Into how many parts a kernel cuts its tensors. Each entry in which the two ends of a wire differ costs an adapter.
using Split = std::array<int, 3>;

/// One way to run a kernel.
struct Variant {
  int width = 1;
  int height = 1;
  double time = 0;
  Split split = {};

  int64_t area() const { return int64_t{width} * height; }
};

/// Implement this to place kernels of your own. It is called from several threads at once.
class KernelModel {
 public:
  virtual ~KernelModel() = default;

  /// The variants that fit their memory and take at most `timeLimit`, which may be infinite. One that is no smaller
  /// than another of the same split may be left out.
  virtual std::vector<Variant> variants(double timeLimit) const = 0;
  /// Whether a variant may be turned by 90 degrees.
  virtual bool mayRotate() const { return true; }
};

struct Kernel {
  /// For messages.
  std::string name;
  /// Equal kernels should share one, so that they are sized once.
  std::shared_ptr<const KernelModel> model;
};

/// Its ends are indices into `Problem::kernels`.
struct Wire {
  int from = 0;
  int to = 0;
  /// Multiplies its length.
  double weight = 1;
  auto operator<=>(const Wire&) const = default;
};

struct Figures {
  /// Of the slowest kernel.
  double time = 0;
  /// Manhattan distances between the kernels' centres.
  double wireLength = 0;
  int64_t adapters = 0;
};

struct Weights {
  double time = 1;
  double wireLength = 0;
  double adapter = 0;

  /// Lower is better.
  double scoreOf(const Figures& figures) const {
    return time * figures.time + wireLength * figures.wireLength + adapter * static_cast<double>(figures.adapters);
  }
};

struct Problem {
  int width = 1;
  int height = 1;
  std::vector<Kernel> kernels;
  std::vector<Wire> wires;
  Weights weights;
};

/// Where one kernel lies. (x, y) is its corner with the smallest coordinates.
struct Spot {
  Variant variant;
  bool isRotated = false;
  int x = 0;
  int y = 0;

  int width() const { return isRotated ? variant.height : variant.width; }
  int height() const { return isRotated ? variant.width : variant.height; }
  bool overlaps(const Spot& other) const {
    return x < other.x + other.width() && other.x < x + width() && y < other.y + other.height() &&
           other.y < y + height();
  }
};

/// One for each kernel.
using FloorPlan = std::vector<Spot>;

Figures measure(const FloorPlan& plan, const std::vector<Wire>& wires);

}  // namespace waferloom::placer
