#pragma once

#include <variant>

namespace circuitsweep {

// Calls the lambda that takes the alternative which `variant` holds. A missing lambda is a compile error.
template <class Variant, class... Lambdas>
auto match(const Variant& variant, Lambdas... lambdas) {
  struct Overloads : Lambdas... {
    using Lambdas::operator()...;
  };
  return std::visit(Overloads{lambdas...}, variant);
}

}  // namespace circuitsweep
