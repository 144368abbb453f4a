# Writes OUTPUT, a source file that defines `compilerDigest()` as a hash of the contents of FILES.
foreach(file IN LISTS FILES)
  file(SHA256 ${file} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 digest "${hashes}")
file(WRITE ${OUTPUT} "#include \"runtime/compiler_digest.h\"\nconst char* waferloom::compilerDigest() { return \"${digest}\"; }\n")
