kindling_sources(kindling metrics accuracy.cpp average.cpp device_memory.cpp regression.cpp)
