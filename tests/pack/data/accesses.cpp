// Each access has a line of its own, which the tests name.
#include <string.h>

struct Pair {
  char first[8];
  char second[8];
};

static void Put(char* bytes, int index) { bytes[index] = 1; }  // put

extern "C" void touch(char* buffer, int how, int index, char* out) {
  static char table[13];
  char local[13] = {};
  Pair pair = {};
  char* volatile alias = how == 3 ? table : local;
  if (how == 0) Put(buffer, index);                    // call
  if (how == 1) *out = buffer[index];                  // get
  if (how == 2) memcpy(out, buffer, index + 1);        // copy
  if (how == 3) alias[index] = 1;                      // table
  if (how == 4) *out = alias[index];                   // local
  if (how == 5) *out = (pair.first[index] = 1);        // member
  if (how == 6) *out = 100 / (index - buffer[0] - 1);  // divide
  out[1] = pair.second[0];
}
