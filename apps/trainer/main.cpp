#include <kindling/apps/trainer/trainer.hpp>

int main(int argc, char** argv) { return kindling::trainer::main(argc, argv); }
