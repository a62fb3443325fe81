add_executable(flashstore_cli
  failure.c interrupt.c key_file.c main.c small_file.c
  commands/check.c commands/command.c commands/commit.c commands/copy.c commands/diff.c
  commands/doctor.c commands/export.c commands/forget.c commands/gc.c commands/init.c commands/key.c
  commands/key_move.c commands/key_takeover.c commands/label.c commands/list.c commands/repair.c
  commands/restore.c commands/restore_job.c commands/run.c commands/save.c commands/stat.c
  commands/table.c
  export/description.c export/fill.c export/layout.c
  input/arguments.c input/labels.c input/numbers.c input/options.c input/snapshot_name.c
  input/suggestion.c
  output/document.c output/encoded.c output/help.c output/problems.c output/progress.c output/text.c
  restore/destination.c restore/extract.c restore/file_writer.c restore/folders.c restore/placement.c
  restore/plan.c restore/sync.c restore/workspace.c
  save/part_file.c save/read_log.c save/safetensors.c save/sources.c save/walk.c save/writers.c
  tree/contents.c tree/exclusions.c tree/open_files.c tree/path.c tree/pieces.c tree/tree.c
  tree/tree_blob.c)
target_include_directories(flashstore_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(flashstore_cli PRIVATE flashstore_process
                      flashstore::flashstore flashstore::jansson flashstore::xxhash Threads::Threads)
set_target_properties(flashstore_cli PROPERTIES OUTPUT_NAME flashstore)
add_dependencies(flashstore_cli flashstore_process_tools)
