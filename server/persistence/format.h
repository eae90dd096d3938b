// The numbers of the formats, which data directories and dumps share. Each is
// written in the oldest format that can hold it, so that older releases still
// read it.

#ifndef TENSORD_SERVER_PERSISTENCE_FORMAT_H_
#define TENSORD_SERVER_PERSISTENCE_FORMAT_H_

namespace tensord::dump {
class Elements;
}  // namespace tensord::dump

namespace tensord::program {
class StoredProgram;
}  // namespace tensord::program

namespace tensord::persistence {

inline constexpr int kFirstFormat = 1;
inline constexpr int kFormatOfTables = 2;  // And of strings.
inline constexpr int kNewestFormat = kFormatOfTables;

// The oldest format that can hold each.
int FormatOf(const dump::Elements& elements);
int FormatOf(const program::StoredProgram& program);

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_FORMAT_H_
