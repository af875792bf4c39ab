add_library(kindling_trainer ${kindling_library_type})
add_library(kindling::trainer ALIAS kindling_trainer)
kindling_configure(kindling_trainer)
set_target_properties(kindling_trainer PROPERTIES EXPORT_NAME trainer)
target_link_libraries(kindling_trainer PUBLIC kindling PRIVATE $<BUILD_INTERFACE:cxxopts::cxxopts>)
# Without <regex>, cxxopts compiles in a fraction of the time.
target_compile_definitions(kindling_trainer PRIVATE CXXOPTS_NO_REGEX)

kindling_sources(kindling_trainer registry
  data.cpp
  registry.cpp
  section.cpp
  detail/array_reader.cpp
  detail/array_source.cpp
  detail/built_in_data.cpp
  detail/built_in_handlers.cpp
  detail/built_in_loggers.cpp
  detail/built_in_metrics.cpp
  detail/built_in_models.cpp
  detail/built_in_optimizers.cpp
  detail/built_in_regression_metrics.cpp
  detail/built_in_schedules.cpp
  detail/document.cpp
  detail/exported_model.cpp
  detail/image_source.cpp
  detail/image_transforms.cpp
  detail/starting_weights.cpp
  detail/table_source.cpp
  detail/tabular_model.cpp
  detail/text_files.cpp
  detail/text_reader.cpp
  detail/text_source.cpp)
kindling_sources(kindling_trainer commands
  predictor.cpp
  trainer.cpp
  detail/assembly.cpp
  detail/bad_values.cpp
  detail/classify.cpp
  detail/closing_words.cpp
  detail/commands.cpp
  detail/failure.cpp
  detail/early_checks.cpp
  detail/explanation.cpp
  detail/find_lr.cpp
  detail/fingerprint.cpp
  detail/inference.cpp
  detail/job.cpp
  detail/job_data.cpp
  detail/job_report.cpp
  detail/learner.cpp
  detail/objective.cpp
  detail/onnx_inputs.cpp
  detail/output_file.cpp
  detail/padding.cpp
  detail/prediction_table.cpp
  detail/preprocessing.cpp
  detail/profile.cpp
  detail/rank.cpp
  detail/recipe.cpp
  detail/refit.cpp
  detail/resume.cpp
  detail/run_folder.cpp
  detail/run_identity.cpp
  detail/selection.cpp
  detail/splits.cpp
  detail/standard_streams.cpp
  detail/stored_run.cpp
  detail/summary.cpp
  detail/table_graph.cpp
  detail/targets.cpp
  detail/train.cpp
  detail/trained_run.cpp
  detail/twins.cpp
  detail/weights_file.cpp)
kindling_sources(kindling_trainer sweep
  detail/compare.cpp
  detail/sweep/folder.cpp
  detail/sweep/input_files.cpp
  detail/sweep/out_of_fold.cpp
  detail/sweep/page.cpp
  detail/sweep/plan.cpp
  detail/sweep/results.cpp
  detail/sweep/settings.cpp
  detail/sweep/standings.cpp
  detail/sweep/sweep.cpp
  detail/sweep/trial_data.cpp
  detail/sweep/trial_runner.cpp
  detail/sweep/trial_worker.cpp
  detail/sweep/workers.cpp)
kindling_cold_units(kindling_trainer registry commands sweep)

add_executable(kindling_cli main.cpp)
kindling_configure(kindling_cli)
set_target_properties(kindling_cli PROPERTIES OUTPUT_NAME kindling INSTALL_RPATH_USE_LINK_PATH ON)
target_link_libraries(kindling_cli PRIVATE kindling_trainer)
