kindling_sources(kindling steps *.cpp detail/*.cpp)
