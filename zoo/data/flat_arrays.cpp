// Arrays that lie in a file just as in memory: `.npy`, and bare numbers.
#include <ATen/ops/empty.h>
#include <fmt/ranges.h>

#include <regex>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"
#include "zoo/data/shards.h"

namespace waferloom::zoo {
namespace {

int64_t bytesIn(const std::filesystem::path& path) {
  std::error_code error;
  const auto bytes = static_cast<int64_t>(file_size(path, error));
  if (error) fail(Status::InvalidInput, "cannot read {}: {}", path.string(), error.message());
  return bytes;
}

void readBytes(const std::filesystem::path& path, int64_t offset, std::span<char> bytes) {
  if (!openFile(path).seekg(offset).read(bytes.data(), std::ssize(bytes)))
    fail(Status::InvalidInput, "{} has been cut short: it ends before byte {}", path.string(),
         offset + std::ssize(bytes));
}

class FlatArray final : public StoredArray {
 public:
  FlatArray(const std::filesystem::path& file, std::vector<int64_t> sizes, at::ScalarType type, int64_t offset)
      : type_(type), offset_(offset) {
    path = file;
    name = file.stem().string();
    shape = std::move(sizes);
    isReal = at::isFloatingType(type);
  }

  at::Tensor read(int64_t firstRow, int64_t rows) const override {
    std::vector<int64_t> sizes = shape;
    sizes.front() = rows;
    const at::Tensor values = at::empty(sizes, type_);
    readBytes(path, offset_ + firstRow * (static_cast<int64_t>(values.nbytes()) / rows),
              {static_cast<char*>(values.data_ptr()), values.nbytes()});
    // Few ops take the other unsigned types, and text stays bytes.
    return type_ == at::kByte ? values : values.to(isReal ? at::kFloat : at::kLong);
  }

 private:
  at::ScalarType type_;
  int64_t offset_;
};

at::ScalarType typeOfNpy(const std::filesystem::path& path, const std::string& description) {
  const std::map<std::string, at::ScalarType> types = {
      {"|b1", at::kByte},  {"|u1", at::kByte},   {"|i1", at::kChar},  {"<u2", at::kUInt16},
      {"<i2", at::kShort}, {"<u4", at::kUInt32}, {"<i4", at::kInt},   {"<u8", at::kUInt64},
      {"<i8", at::kLong},  {"<f2", at::kHalf},   {"<f4", at::kFloat}, {"<f8", at::kDouble}};
  if (!types.contains(description))
    fail(Status::InvalidInput, "{} has the type '{}'; save it as little-endian integers or reals", path.string(),
         printable(description));
  return types.at(description);
}

}  // namespace

ArrayPtr openRaw(const std::filesystem::path& path, at::ScalarType type) {
  const auto width = static_cast<int64_t>(c10::elementSize(type));
  const int64_t bytes = bytesIn(path);
  if (bytes % width != 0)
    fail(Status::InvalidInput, "{} has {} bytes, which is no multiple of {}; it is cut short, or has another dtype",
         path.string(), bytes, width);
  return std::make_shared<FlatArray>(path, std::vector{bytes / width}, type, 0);
}

ArrayPtr openNpy(const std::filesystem::path& path) {
  constexpr int64_t kLongestHeader = 4096;
  const int64_t bytes = bytesIn(path);
  std::string start(std::min(bytes, kLongestHeader), '\0');
  readBytes(path, 0, start);
  // The header is a Python dict, which ends its line. Before it stand a version, and a length that may be a line end.
  const size_t brace = start.find("{'");
  const size_t end = start.find('\n', brace);
  const std::string header = end == std::string::npos ? "" : start.substr(brace, end - brace);
  std::smatch type;
  std::smatch extents;
  if (!start.starts_with("\x93NUMPY") || !std::regex_search(header, type, std::regex("'descr': *'?([^',]*)")) ||
      !std::regex_search(header, extents, std::regex(R"('shape': *\(([\d, ]*)\))")))
    fail(Status::InvalidInput, "{} is not a .npy file{}", path.string(),
         start.starts_with("PK") ? ", but an archive; save each of its arrays with numpy.save" : "");

  std::vector<int64_t> shape;
  std::istringstream numbers(extents[1]);
  const at::ScalarType element = typeOfNpy(path, type[1]);
  auto needed = static_cast<double>(c10::elementSize(element));
  for (std::string number; std::getline(numbers, number, ',') && !trimmed(number).empty();)
    needed *=
        static_cast<double>(shape.emplace_back(parseInteger(number).value_or(std::numeric_limits<int64_t>::max())));
  if (shape.size() > 1 && std::regex_search(header, std::regex("'fortran_order': *True")))
    fail(Status::InvalidInput,
         "{} is in Fortran order, where a sample is scattered over the file; save numpy.ascontiguousarray of it",
         path.string());
  const auto offset = static_cast<int64_t>(end + 1);
  if (needed != static_cast<double>(bytes - offset))
    fail(Status::InvalidInput, "{} has shape {}, which is {:.0f} bytes, but has {}", path.string(), shape, needed,
         bytes - offset);
  return std::make_shared<FlatArray>(path, shape, element, offset);
}

}  // namespace waferloom::zoo
