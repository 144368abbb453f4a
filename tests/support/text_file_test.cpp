#include "support/text_file.h"

#include "tests/helpers/scratch.h"

namespace waferloom::testing {
namespace {

using namespace std::string_literals;

std::string asUtf16(std::u16string_view text, bool isBigEndian) {
  std::string bytes;
  for (const char16_t unit : u"\uFEFF" + std::u16string(text))
    for (const unsigned shift : {isBigEndian ? 8U : 0U, isBigEndian ? 0U : 8U})
      bytes += static_cast<char>(unit >> shift);
  return bytes;
}

std::string textOf(std::string_view bytes, int64_t mostBytes = 1 << 24) {
  const ScratchFolder folder;
  return readText(folder.write("f.txt", bytes), mostBytes);
}

TEST(TextFile, EveryWayOfSavingGivesTheSameText) {
  // In UTF-16, Ċ and č hold the bytes of LF and CR.
  const std::string clean = "é Ċč\n\n😀 end";
  for (const std::string& bytes : {clean, "\xEF\xBB\xBF" + clean, "é Ċč\r\n\r\n😀 end"s, "é Ċč\r\r😀 end"s,
                                   asUtf16(u"é Ċč\r\n\r\n😀 end", true), asUtf16(u"é Ċč\n\n😀 end", false)})
    EXPECT_EQ(textOf(bytes), clean);
  EXPECT_EQ(textOf(""), "");
}

TEST(TextFile, NoBlockOrPieceCutsALetterOrALineEnd) {
  std::u16string units = u"a";
  std::string clean = "a";
  const auto append = [&](int times, const char16_t* saved, const char* read) {
    for (int i = 0; i < times; ++i) {
      units += saved;
      clean += read;
    }
  };
  append(600'000, u"😀", "😀");
  append(20'000, u"b\r\n", "b\n");
  EXPECT_TRUE(textOf(asUtf16(units, false)) == clean);
}

TEST(TextFile, ALineIsFoundAgainByItsOffset) {
  const ScratchFolder folder;
  TextFile file(folder.write("f.txt", asUtf16(u"one\r\ntwo\r\n\r\nlast", true)));
  EXPECT_EQ(file.readLine(), "one");
  const int64_t second = file.offset();
  for (const char* line : {"two", "", "last"}) EXPECT_EQ(file.readLine(), line);
  EXPECT_EQ(file.readLine(), std::nullopt);
  file.seek(second);
  EXPECT_EQ(file.readLine(), "two");
}

TEST(TextFile, WhatItCannotDecodeIsNamed) {
  for (const std::string& bytes : {"a\0b\0"s, "\0a\0b"s, "\xFF\xFE\0\0a\0\0\0"s})
    EXPECT_THAT([&] { textOf(bytes); }, failsWith(Status::InvalidInput, "UTF-32, or UTF-16 without a byte order mark"));
  EXPECT_THAT([] { textOf(asUtf16(u"ab", false) + "c"); },
              failsWith(Status::InvalidInput, "cut short within a letter"));
  for (const std::u16string& units : {std::u16string{0xD83D}, std::u16string{0xD83D, 'a'}, std::u16string{0xDE00}})
    EXPECT_THAT([&] { textOf(asUtf16(units, true)); }, failsWith(Status::InvalidInput, "starts as UTF-16, but"));
}

TEST(TextFile, TheLimitIsExact) {
  EXPECT_EQ(textOf("12345", 5), "12345");
  EXPECT_THAT([] { textOf("123456", 5); }, failsWith(Status::InvalidInput, "f.txt is larger than 5 B"));
}

}  // namespace
}  // namespace waferloom::testing
