#ifndef TESTS_FUZZ_EDIT_H_
#define TESTS_FUZZ_EDIT_H_

#include <cstdint>
#include <string>

namespace shoal::fuzz {

// Changes one field of a well-formed header, or the payload's size. `place` picks among all that
// the header has, found through the schema, so a new field needs no code here. By `how`, a number
// goes a little off or to an extreme, a list gets another length, and a struct comes or goes.
void Edit(uint8_t place, uint8_t how, std::string& header, std::string& payload);

}  // namespace shoal::fuzz

#endif  // TESTS_FUZZ_EDIT_H_
