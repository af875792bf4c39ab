kindling_sources(kindling nn cnn.cpp mlp.cpp)
