# Imports Arrow's libparquet: the system's, or else that of the package pyarrow, if it is installed beside torch.
function(kindling_find_parquet)
  # A system's Arrow needs dozens of further libraries, which a wheel would have to bring along.
  if(NOT TARGET Parquet::parquet_shared AND NOT SKBUILD)
    find_package(Parquet QUIET CONFIG GLOBAL)
  endif()
  get_target_property(library torch_cpu LOCATION)
  file(REAL_PATH ${library} library)
  get_filename_component(pyarrow ${library}/../../../pyarrow ABSOLUTE)
  file(GLOB parquet ${pyarrow}/libparquet.so.*)
  file(GLOB arrow ${pyarrow}/libarrow.so.*)
  if(TARGET Parquet::parquet_shared OR NOT parquet)
    return()
  endif()
  add_library(Parquet::parquet_shared SHARED IMPORTED GLOBAL)
  set_target_properties(Parquet::parquet_shared PROPERTIES
    IMPORTED_LOCATION ${parquet} INTERFACE_LINK_LIBRARIES ${arrow} INTERFACE_INCLUDE_DIRECTORIES ${pyarrow}/include)
endfunction()
