waferloom_tool(custom-model SOURCES custom_model.cpp LIBRARIES waferloom::trainer)
