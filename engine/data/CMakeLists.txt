kindling_sources(kindling readers *.cpp detail/*.cpp)

kindling_sources(kindling readers images/*.cpp images/detail/*.cpp)
# The decoders stay out of the units, which their libraries' macros would spill into.
kindling_optional(jpeg "" NEEDS JPEG::JPEG SOURCES images/detail/jpeg.cpp ABSENT images/detail/jpeg_absent.cpp)
kindling_optional(png "" NEEDS PNG::PNG SOURCES images/detail/png.cpp ABSENT images/detail/png_absent.cpp)
kindling_optional(webp readers NEEDS WebP::webpdemux WebP::webp
  SOURCES images/detail/webp.cpp ABSENT images/detail/webp_absent.cpp)

kindling_sources(kindling readers table/*.cpp table/detail/*.cpp table/files/detail/*.cpp)
kindling_sources(kindling json table/table_encoding_json.cpp)
kindling_optional(parquet parquet NEEDS Parquet::parquet_shared
  SOURCES table/files/detail/parquet_*.cpp ABSENT table/files/detail/parquet_absent.cpp)

kindling_optional(text text NEEDS utf8proc::utf8proc PCRE2::8BIT
  SOURCES text/tokenizer.cpp text/detail/*.cpp ABSENT text/tokenizer_absent.cpp)
kindling_sources(kindling text_tasks text/text*.cpp text/detail/text_files.cpp text/detail/tokenizer_folder.cpp
  text/tasks/detail/*.cpp text/jinja/detail/*.cpp)
