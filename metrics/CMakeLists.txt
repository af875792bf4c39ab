kindling_sources(kindling metrics accuracy.cpp average.cpp regression.cpp)
