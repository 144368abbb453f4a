waferloom_tool(custom-model SOURCES custom_model.cpp LIBRARIES waferloom::trainer)
waferloom_tool(tiny-bert SOURCES tiny_bert.cpp LIBRARIES waferloom::commands)
