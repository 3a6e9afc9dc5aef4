// A system call does not fault on a protected page: it fails. So the usual ways to read and write files ask first.
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "protocol.h"

// Every page that was ever protected lies between these.
static _Atomic uint64_t lowest = UINT64_MAX, highest;

void note_protected(uint64_t address, uint64_t bytes) {
  if (address < lowest) lowest = address;
  if (address + bytes > highest) highest = address + bytes;
}

static void announce(const void* buffer, size_t bytes, int is_write) {
  uint64_t address = (uint64_t)buffer;
  if (bytes == 0 || address >= highest || address + bytes <= lowest || is_asking) return;
  struct request access = {.number = FAULT, .arguments = {address, is_write, bytes}};
  access.trace.depth = backtrace(access.trace.frames, FRAMES);
  ask(&access);
}

#define PASS_ON(name, ...)                    \
  static __typeof__(name)* _Atomic next;      \
  if (!next) next = dlsym(RTLD_NEXT, #name); \
  return next(__VA_ARGS__)

ssize_t read(int file, void* buffer, size_t bytes) {
  announce(buffer, bytes, 1);
  PASS_ON(read, file, buffer, bytes);
}

ssize_t write(int file, const void* buffer, size_t bytes) {
  announce(buffer, bytes, 0);
  PASS_ON(write, file, buffer, bytes);
}

ssize_t pread(int file, void* buffer, size_t bytes, off_t offset) {
  announce(buffer, bytes, 1);
  PASS_ON(pread, file, buffer, bytes, offset);
}

ssize_t pwrite(int file, const void* buffer, size_t bytes, off_t offset) {
  announce(buffer, bytes, 0);
  PASS_ON(pwrite, file, buffer, bytes, offset);
}

size_t fread(void* buffer, size_t size, size_t count, FILE* file) {
  announce(buffer, size * count, 1);
  PASS_ON(fread, buffer, size, count, file);
}

size_t fwrite(const void* buffer, size_t size, size_t count, FILE* file) {
  announce(buffer, size * count, 0);
  PASS_ON(fwrite, buffer, size, count, file);
}
