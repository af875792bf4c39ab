kindling_sources(kindling nn cnn.cpp embedding.cpp mlp.cpp recommender.cpp)

if(TARGET hwy::hwy)
  kindling_sources(kindling fused recommender_step.cpp)
else()
  kindling_sources(kindling nn recommender_step_absent.cpp)
endif()
