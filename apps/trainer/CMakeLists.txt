add_library(kindling_trainer ${kindling_library_type})
add_library(kindling::trainer ALIAS kindling_trainer)
kindling_configure(kindling_trainer)
set_target_properties(kindling_trainer PROPERTIES EXPORT_NAME trainer)
target_link_libraries(kindling_trainer PUBLIC kindling PRIVATE $<BUILD_INTERFACE:cxxopts::cxxopts>)
# Without <regex>, cxxopts compiles in a fraction of the time.
target_compile_definitions(kindling_trainer PRIVATE CXXOPTS_NO_REGEX)

kindling_sources(kindling_trainer catalogue
  data.cpp
  registry.cpp
  section.cpp
  sources/array_reader.cpp
  sources/array_source.cpp
  sources/image_source.cpp
  sources/table_source.cpp
  sources/text_source.cpp
  config/document.cpp
  config/recipe.cpp
  config/starting_weights.cpp
  catalogue/data.cpp
  catalogue/exported_model.cpp
  catalogue/handlers.cpp
  catalogue/loggers.cpp
  catalogue/metrics.cpp
  catalogue/models.cpp
  catalogue/optimizers.cpp
  catalogue/regression_metrics.cpp
  catalogue/room.cpp
  catalogue/schedules.cpp
  catalogue/tabular_model.cpp)
kindling_sources(kindling_trainer job
  predictor.cpp
  trainer.cpp
  console/failure.cpp
  console/standard_streams.cpp
  task/bad_values.cpp
  task/classify.cpp
  task/image_transforms.cpp
  task/objective.cpp
  task/splits.cpp
  task/targets.cpp
  task/twins.cpp
  run_folder/fingerprint.cpp
  run_folder/output_file.cpp
  run_folder/preprocessing.cpp
  run_folder/run_folder.cpp
  run_folder/run_identity.cpp
  run_folder/stored_run.cpp
  run_folder/weights_file.cpp
  job/assembly.cpp
  job/early_checks.cpp
  job/explanation.cpp
  job/job.cpp
  job/job_data.cpp
  job/job_report.cpp
  job/learner.cpp
  job/padding.cpp
  job/rank.cpp
  job/refit.cpp
  job/resume.cpp
  job/selection.cpp
  job/summary.cpp
  job/training.cpp
  prediction/onnx_inputs.cpp
  prediction/prediction_table.cpp
  prediction/table_graph.cpp
  prediction/trained_run.cpp)
kindling_sources(kindling_trainer commands
  sweep/folder.cpp
  sweep/input_files.cpp
  sweep/out_of_fold.cpp
  sweep/page.cpp
  sweep/plan.cpp
  sweep/results.cpp
  sweep/settings.cpp
  sweep/standings.cpp
  sweep/trial_data.cpp
  sweep/trial_runner.cpp
  sweep/trial_worker.cpp
  sweep/workers.cpp
  commands/closing_words.cpp
  commands/command_line.cpp
  commands/commands.cpp
  commands/compare.cpp
  commands/find_lr.cpp
  commands/inference.cpp
  commands/profile.cpp
  commands/ranks.cpp
  commands/sweep.cpp
  commands/train.cpp)
kindling_cold_units(kindling_trainer catalogue job commands)

add_executable(kindling_cli main.cpp)
kindling_configure(kindling_cli)
set_target_properties(kindling_cli PROPERTIES OUTPUT_NAME kindling INSTALL_RPATH_USE_LINK_PATH ON)
target_link_libraries(kindling_cli PRIVATE kindling_trainer)
