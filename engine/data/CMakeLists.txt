kindling_sources(kindling readers
  dataset.cpp
  idx.cpp
  loader.cpp
  npy.cpp
  pass.cpp
  random.cpp
  scaler.cpp
  source.cpp
  splits.cpp
  synthetic.cpp
  detail/array_file.cpp
  detail/feeder.cpp
  detail/folds.cpp
  detail/length_groups.cpp
  detail/mapped.cpp
  detail/pass_orders.cpp)

kindling_sources(kindling readers
  images/augment.cpp
  images/fashion_mnist.cpp
  images/image_folder.cpp
  images/images.cpp
  images/detail/exif.cpp
  images/detail/image_file.cpp
  images/detail/image_list.cpp)
# The decoders stay out of the units, which their libraries' macros would spill into.
if(TARGET JPEG::JPEG)
  target_sources(kindling PRIVATE images/detail/jpeg.cpp)
  target_link_libraries(kindling PRIVATE JPEG::JPEG)
  kindling_feature(jpeg)
else()
  kindling_sources(kindling readers images/detail/jpeg_absent.cpp)
endif()
if(TARGET PNG::PNG)
  target_sources(kindling PRIVATE images/detail/png.cpp)
  target_link_libraries(kindling PRIVATE PNG::PNG)
  kindling_feature(png)
else()
  kindling_sources(kindling readers images/detail/png_absent.cpp)
endif()

kindling_sources(kindling json
  table/table_encoding_json.cpp)
kindling_sources(kindling readers
  table/table.cpp
  table/table_encoding.cpp
  table/detail/cell_encoder.cpp
  table/detail/cells.cpp
  table/detail/choose_columns.cpp
  table/detail/dates.cpp
  table/detail/dictionary.cpp
  table/detail/encode_table.cpp
  table/detail/fit_table.cpp
  table/detail/further_files.cpp
  table/detail/giveaways.cpp
  table/detail/labels.cpp
  table/detail/parse_table.cpp
  table/detail/rich_inputs.cpp
  table/detail/rounding_noise.cpp
  table/detail/row_store.cpp
  table/detail/row_writer.cpp
  table/detail/time_order.cpp
  table/files/detail/even_tabs.cpp
  table/files/detail/layout.cpp
  table/files/detail/read_ahead.cpp
  table/files/detail/reader.cpp
  table/files/detail/rows.cpp
  table/files/detail/table_reader.cpp)
if(TARGET Parquet::parquet_shared)
  kindling_sources(kindling parquet
    table/files/detail/parquet_file.cpp
    table/files/detail/parquet_reader.cpp
    table/files/detail/parquet_writer.cpp)
  target_link_libraries(kindling PRIVATE Parquet::parquet_shared)
  kindling_feature(parquet)
else()
  kindling_sources(kindling readers table/files/detail/parquet_absent.cpp)
endif()

kindling_sources(kindling json
  text/text.cpp
  text/text_encoding.cpp
  text/detail/text_files.cpp)
if(TARGET utf8proc::utf8proc AND TARGET PCRE2::8BIT)
  kindling_sources(kindling text
    text/detail/added_tokens.cpp
    text/detail/pattern.cpp
    text/detail/pattern_syntax.cpp
    text/detail/subwords.cpp
    text/tokenizer.cpp
    text/detail/tokenizer_file.cpp
    text/detail/unicode.cpp)
  target_link_libraries(kindling PRIVATE utf8proc::utf8proc PCRE2::8BIT)
  kindling_feature(text)
else()
  kindling_sources(kindling json text/tokenizer_absent.cpp)
endif()
