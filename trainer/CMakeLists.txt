waferloom_room(trainer
  SOURCES
    config.cpp cpu_backend.cpp csx_backend.cpp data_loader.cpp learner.cpp optimizer.cpp progress.cpp schedule.cpp
    trainer.cpp
  USES frontend runtime)
