// error: `no_such_header.h` cannot be found
// error: "Tile" is undefined
// error: `-- -Iinclude`
#include "no_such_header.h"
__global__ void k(Tile tile) {}
