// A route's `filter`: the values that each of some headers must have one of.
#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "wire-record.h"

struct HeaderFilter {
  struct Rule {
    std::string name;
    std::set<std::string, std::less<>> values;
  };
  // With none, every record passes.
  std::vector<Rule> rules;

  bool Passes(const WireRecord& record) const {
    return std::all_of(rules.begin(), rules.end(), [&](const Rule& rule) {
      Span value = record.LastHeader(rule.name);
      return value.data && rule.values.count(std::string_view(value.data, value.size)) > 0;
    });
  }
};
