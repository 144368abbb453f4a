#include "tools/command_line.h"

int main(int argc, char** argv) { return waferloom::runCommandLine(argc, argv); }
