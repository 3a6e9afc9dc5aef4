// What the library and `syncwise exec` say to each other. src/channel.rs has the other side.

// Flags in a call's number.
#define TRACED 0x10000
#define RUNTIME_12 0x20000

#ifndef __ASSEMBLER__
#include <stdint.h>

#define INTERNAL __attribute__((visibility("hidden")))

enum { ARGUMENTS = 24, FRAMES = 38 };
enum { HELLO = 0xffff, DONE = 0xfffe, FAULT = 0xfffd };

struct trace {
  uint64_t depth;
  void* frames[FRAMES];
};

struct request {
  uint64_t number;
  uint64_t arguments[ARGUMENTS];
  struct trace trace;
};

// Sends a request, and does as it is told until the answer comes.
INTERNAL uint64_t ask(const struct request* request);
INTERNAL extern __thread int is_asking;
INTERNAL void handle_faults(void);
INTERNAL void note_protected(uint64_t address, uint64_t bytes);
#endif
