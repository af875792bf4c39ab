// A trained model inside a program: embedded_model RUN_DIR COLUMN=VALUE...
#include <iostream>
#include <string>

#include <kindling/apps/trainer/predictor.hpp>

int main(int argc, char** argv) try {
  if (argc < 2) throw std::invalid_argument("usage: embedded_model RUN_DIR COLUMN=VALUE...");
  const kindling::trainer::Predictor model(argv[1]);

  kindling::TableRecord record;
  for (int i = 2; i < argc; ++i) {
    const std::string cell = argv[i];
    record[cell.substr(0, cell.find('='))] = cell.substr(cell.find('=') + 1);
  }
  const auto predictions = model.predict_records({record});
  if (predictions.labels.empty()) {
    std::cout << predictions.values[0][0].item<double>() << '\n';
  } else {
    std::cout << predictions.labels[0] << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
