#pragma once

#include "planner/interop/dialect.h"

namespace meshwright::interop {

/// The framework's spelling of the value of `entry`'s one key. Null if it has none.
Facts encode(const Entry& entry, const Facts& value, const Facts& facts);

/// The reverse. Null for a value that means nothing here.
Facts decode(const Entry& entry, const Facts& value, const Facts& facts);

/// Whether two values are equal but for the case of their letters.
bool same_word(const Facts& one, const Facts& other);

/// The same, where `choices` is one value or a list of them.
bool is_one_of(const Facts& choices, const Facts& value);

/// Whether each key of `where` has that value, or one of that list. Null stands for none.
bool facts_match(const Facts& where, const Facts& facts);

/// `false`, or a word for it such as `no`.
bool says_no(const Facts& value);

/// Whether a setting has the entry's `value`: alone, or with `as: each_word` among others.
bool selects(const Entry& entry, const Facts& value);

}  // namespace meshwright::interop
