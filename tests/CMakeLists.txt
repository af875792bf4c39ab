if(NOT TARGET Catch2::Catch2WithMain)
  add_custom_target(kindling_tests COMMAND echo "kindling: for the tests, install Catch2 3.3 or later, and remove ${PROJECT_BINARY_DIR}"
    COMMAND false VERBATIM)
  return()
endif()
add_custom_target(kindling_tests)

function(kindling_test_program name)
  add_executable(${name} ${ARGN})
  kindling_configure(${name})
  target_link_libraries(${name} PRIVATE kindling)
  # Tests spend their time in the library, so optimizing them would only slow the build.
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU,Clang>:-O0>)
endfunction()

# Adds a test, and the target `for_NAME`, which builds just the programs that it needs.
function(kindling_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "NEEDS")
  add_test(NAME ${name} ${test_UNPARSED_ARGUMENTS})
  add_custom_target(for_${name})
  if(test_NEEDS)
    add_dependencies(for_${name} ${test_NEEDS})
  endif()
endfunction()

# An executable of Catch2 tests. ctest runs it once for each tag.
function(kindling_test_executable name)
  kindling_test_program(${name})
  target_link_libraries(${name} PRIVATE Catch2::Catch2WithMain ZLIB::ZLIB)
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${name} PRIVATE KINDLING_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
  add_dependencies(kindling_tests ${name})
  foreach(tag IN LISTS ARGN)
    kindling_test(${tag} COMMAND ${name} "[${tag}]" NEEDS ${name})
  endforeach()
endfunction()

kindling_test(layering COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/layering.cmake)

kindling_test_executable(unit_tests engine data device io optim metrics handlers models distributed replay)
# The units are few, because each one spends about half its time on what the headers bring along.
kindling_sources(unit_tests engine
  engine/data/files_test.cpp
  engine/data/loader_test.cpp
  engine/device/device_test.cpp
  engine/distributed/agreement_test.cpp
  engine/distributed/training_test.cpp
  engine/events_test.cpp
  engine/extension_test.cpp
  engine/io/checkpoint_file_test.cpp
  engine/io/safetensors_test.cpp
  engine/loop_test.cpp
  engine/optim/optimizer_test.cpp
  engine/resume_test.cpp
  engine/step/ignored_labels_test.cpp
  engine/stopping_test.cpp
  engine/update/schedule_test.cpp
  engine/update/update_test.cpp)
kindling_sources(unit_tests readers
  engine/data/folds_test.cpp
  engine/data/images/augment_test.cpp
  engine/data/mapped_test.cpp
  engine/data/splits_test.cpp
  engine/data/table/csv_test.cpp
  engine/data/table/doubtful_cells_test.cpp
  engine/data/table/misleading_tables_test.cpp
  engine/data/table/rich_inputs_test.cpp
  engine/data/table/table_test.cpp
  engine/data/table/time_order_test.cpp)
kindling_sources(unit_tests handlers
  handlers/checkpoint_test.cpp
  handlers/logging_test.cpp
  handlers/nan_guard_test.cpp
  handlers/profiler_test.cpp
  handlers/report_test.cpp
  handlers/safe_defaults_test.cpp
  handlers/sinks_test.cpp
  handlers/stopping_test.cpp
  handlers/tensorboard_test.cpp
  handlers/training_aids_test.cpp
  metrics/building_blocks_test.cpp
  metrics/faults_test.cpp
  metrics/laws_test.cpp
  metrics/values_test.cpp)
# These need torch::nn, torch::optim or torch::data.
kindling_sources(unit_tests torch
  engine/data/lengths_test.cpp
  engine/data/torch_loader_test.cpp
  engine/device/sync_guard_test.cpp
  engine/optim/sparse_test.cpp
  engine/step/steps_test.cpp
  engine/step/sync_batch_norm_test.cpp
  engine/step/truncated_step_test.cpp
  handlers/silent_faults_test.cpp
  handlers/validation_test.cpp
  models/exported_test.cpp
  models/models_test.cpp
  models/onnx_test.cpp
  models/resnet_test.cpp
  models/weights_test.cpp)
kindling_sources(unit_tests replay
  engine/replay/random_steps_test.cpp
  engine/replay/ranks_test.cpp
  engine/replay/replay_test.cpp)
if(TARGET hwy::hwy)
  kindling_sources(unit_tests replay
    engine/fused/cpu/dense_step_test.cpp
    models/recommender_step_test.cpp
    models/tabular_step_test.cpp)
  kindling_test(fused COMMAND unit_tests "[fused]" NEEDS unit_tests)
  kindling_test_executable(kernel_tests kernels)
  target_sources(kernel_tests PRIVATE engine/kernels/cpu/table_test.cpp)
endif()
if(TARGET utf8proc::utf8proc AND TARGET PCRE2::8BIT)
  kindling_sources(unit_tests torch engine/data/text/read_text_test.cpp engine/data/text/tokenizer_test.cpp)
  if(KINDLING_BUILD_TRAINER)
    kindling_sources(unit_tests trainer apps/trainer/run_folder/stored_tokenizer_test.cpp apps/trainer/sources/text_test.cpp)
  endif()
endif()
if(TARGET CURL::libcurl)
  kindling_sources(unit_tests handlers handlers/mlflow_test.cpp)
endif()
if(TARGET CURL::libcurl AND TARGET OpenSSL::Crypto)
  kindling_sources(unit_tests engine engine/io/download_test.cpp)
endif()

# The same tests of the device path run on a GPU, where they are skipped without one, and on the simulated device. That
# displaces CUDA, and so has an executable of its own.
kindling_test_executable(gpu_tests)
kindling_sources(gpu_tests device
  engine/device/accelerator_test.cpp
  engine/device/mapped_view_test.cpp
  engine/fused/cuda/dense_step_test.cpp
  engine/fused/cuda/recommender_step_test.cpp
  engine/replay/auto_replay_test.cpp
  engine/step/every_device_test.cpp)
kindling_test(gpu COMMAND gpu_tests NEEDS gpu_tests)
set_tests_properties(gpu PROPERTIES SKIP_RETURN_CODE 4)

kindling_test_executable(sim_tests sim accelerator fused_cuda)
kindling_sources(sim_tests sim_device
  sim/backend.cpp
  sim/kernels.cpp
  sim/runtime.cpp)
# LibTorch's macros that register kernels use __COUNTER__.
target_compile_options(sim_tests PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-c2y-extensions>)
target_sources(sim_tests PRIVATE sim/launcher.cpp)
set_source_files_properties(sim/launcher.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU,Clang>:-O2>)
kindling_sources(sim_tests sim
  sim/compiled_test.cpp
  sim/fused_test.cpp
  sim/launches_test.cpp
  sim/models_test.cpp
  sim/profiler_test.cpp
  sim/ranks_test.cpp
  sim/sim_test.cpp)
target_sources(sim_tests PRIVATE $<TARGET_OBJECTS:gpu_tests>)

# Driven by the Python checks, which compare them with other libraries.
foreach(program python/dump_data python/dump_text python/dump_tokens python/forward_backward python/resnet_logits
  python/score_metrics
    python/write_onnx dashboards/log_known_values)
  cmake_path(GET program FILENAME name)
  kindling_test_program(${name} EXCLUDE_FROM_ALL ${program}.cpp)
endforeach()

# scripts/fuzz builds its own. These keep the targets compiling, and before the linter.
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL
  fuzz/chat.cpp
  fuzz/csv.cpp
  fuzz/exif.cpp
  fuzz/exported.cpp
  fuzz/harness.cpp
  fuzz/idx.cpp
  fuzz/npy.cpp
  fuzz/safetensors.cpp
  fuzz/shards.cpp
  fuzz/tokenizer.cpp)
kindling_configure(fuzz_targets)
target_link_libraries(fuzz_targets PRIVATE kindling)
add_dependencies(kindling_tests fuzz_targets)

if(KINDLING_BUILD_TRAINER)
  kindling_sources(sim_tests sim sim/trainer_test.cpp)
  target_link_libraries(sim_tests PRIVATE kindling::trainer)

  kindling_sources(unit_tests trainer
    apps/trainer/catalogue/optimizers_test.cpp
    apps/trainer/commands/profile_test.cpp
    apps/trainer/commands/trainer_test.cpp
    apps/trainer/config/bad_input_test.cpp
    apps/trainer/config/right_defaults_test.cpp
    apps/trainer/job/job_test.cpp
    apps/trainer/job/kept_weights_test.cpp
    apps/trainer/job/own_step_test.cpp
    apps/trainer/job/ranks_test.cpp
    apps/trainer/job/refit_test.cpp
    apps/trainer/job/resume_test.cpp
    apps/trainer/job/true_scores_test.cpp
    apps/trainer/prediction/export_test.cpp
    apps/trainer/prediction/inference_test.cpp
    apps/trainer/run_folder/kept_logs_test.cpp
    apps/trainer/run_folder/output_file_test.cpp
    apps/trainer/run_folder/run_folder_test.cpp
    apps/trainer/run_folder/stored_runs_test.cpp
    apps/trainer/sweep/sweep_safety_test.cpp
    apps/trainer/sweep/sweep_test.cpp
    apps/trainer/task/tasks_test.cpp
    apps/trainer/train_test.cpp)
  kindling_sources(unit_tests readers
    apps/trainer/catalogue/tabular_test.cpp
    apps/trainer/sources/csv_source_test.cpp
    apps/trainer/sources/picture_recipe_test.cpp
    apps/trainer/sources/readers_test.cpp)
  kindling_sources(unit_tests torch apps/trainer/config/starting_weights_test.cpp)
  target_link_libraries(unit_tests PRIVATE kindling::trainer)
  target_compile_definitions(unit_tests PRIVATE KINDLING_COMMAND="$<TARGET_FILE_NAME:kindling_cli>")
  add_dependencies(unit_tests kindling_cli)
  kindling_test(trainer COMMAND unit_tests "[trainer]" WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} NEEDS unit_tests)
  set_tests_properties(trainer PROPERTIES COST 1000)  # It takes longest, and so must begin first.
  kindling_test(own_step COMMAND unit_tests "[own_step]" NEEDS unit_tests)
  kindling_test(ranks COMMAND unit_tests "[ranks]" NEEDS unit_tests)
  kindling_test(sweep COMMAND unit_tests "[sweep]" NEEDS unit_tests)
  kindling_test(killed COMMAND unit_tests "[killed]" NEEDS unit_tests)

  add_subdirectory(docs)

  kindling_test_program(replay_trainer EXCLUDE_FROM_ALL python/replay_trainer.cpp)
  target_link_libraries(replay_trainer PRIVATE kindling::trainer)

  if(TARGET kindling_examples)
    kindling_sources(unit_tests trainer apps/examples_test.cpp)
    add_dependencies(kindling_tests kindling_examples)
    kindling_test(examples COMMAND unit_tests "[examples]" WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} NEEDS unit_tests kindling_examples)
  endif()
endif()

if(TARGET JPEG::JPEG AND TARGET PNG::PNG)
  kindling_sources(unit_tests readers engine/data/images/images_test.cpp)
  if(KINDLING_BUILD_TRAINER)
    kindling_sources(unit_tests readers apps/trainer/sources/image_source_test.cpp)
  endif()
endif()
