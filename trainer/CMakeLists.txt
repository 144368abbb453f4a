add_subdirectory(config)
add_subdirectory(ranks)
add_subdirectory(storage)
add_subdirectory(step)

waferloom_room(trainer
  SOURCES
    callbacks/catalog.cpp callbacks/checkpoints.cpp callbacks/flags.cpp callbacks/loss_curve.cpp callbacks/monitors.cpp
    callbacks/profilers.cpp callbacks/progress_logger.cpp callbacks/tensorboard_logger.cpp
    capture_state.cpp checkpoint_folder.cpp data_loader.cpp logging.cpp masks.cpp restore_state.cpp run_folder.cpp
    sparsifier.cpp trainer.cpp trainer_checkpoints.cpp trainer_config.cpp trainer_loop.cpp trainer_ranks.cpp
    training_loop.cpp
  USES step
  LIBRARIES Crc32c::crc32c)
