// Stands in for libcudart, libcuda and libcublas. It knows nothing of CUDA: each call goes to `syncwise exec` with its
// arguments as they are, like a system call, and that process reads and writes this one's memory.
#define _GNU_SOURCE
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "protocol.h"

enum { REGISTER_ARGUMENTS = 6, POLLS = 40, NESTED_LAUNCHES = 4, MISSING_CONFIGURATION = 52, NOT_DONE = 2 };
enum { RETURN, MAP, UNMAP, PROTECT, CALL, PRINT, EXIT };

struct order {
  uint64_t kind, a, b, c, d;
};

struct dim3 {
  unsigned x, y, z;
};

// What `<<<>>>` was given, and where.
struct configuration {
  struct dim3 grid, block;
  size_t shared;
  void* stream;
  struct trace trace;
};

INTERNAL extern char first_stub[];

static struct sockaddr_un server = {AF_UNIX, ""};
static pthread_mutex_t joining = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t closer;
// The server forgets this process when the anchor closes. A forked child takes over its parent's kernels.
static int anchor = -1;
static uint64_t session, parent_session;

__thread int is_asking;
static __thread int channel = -1;
static __thread struct configuration configurations[NESTED_LAUNCHES];
static __thread int pushed;
static __thread const struct trace* popped;

static void give_up(const char* why) {
  fflush(stdout);
  fprintf(stderr, "error: %s\n", why);
  _exit(NOT_DONE);
}

static void send_request(int socket, const struct request* request) {
  for (size_t sent = 0; sent < sizeof *request;) {
    ssize_t count = send(socket, (const char*)request + sent, sizeof *request - sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) give_up("`syncwise exec` has ended");
    if (count > 0) sent += count;
  }
}

// Most answers come sooner than a sleeping thread can be woken, so it polls first.
static void receive(int socket, void* into, size_t bytes) {
  for (int polls = 0; bytes > 0; polls++) {
    ssize_t count = recv(socket, into, bytes, polls < POLLS ? MSG_DONTWAIT : 0);
    if (count > 0) {
      into = (char*)into + count;
      bytes -= count;
    } else if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
      sched_yield();
    } else {
      give_up("`syncwise exec` has ended");
    }
  }
}

static void print(int socket, FILE* stream, size_t bytes) {
  char text[1024];
  for (size_t count; bytes > 0; bytes -= count) {
    count = bytes < sizeof text ? bytes : sizeof text;
    receive(socket, text, count);
    fwrite(text, 1, count, stream);
  }
  fflush(stream);
}

static void report_done(int socket, uint64_t result) {
  struct request done = {.number = DONE, .arguments = {result}};
  send_request(socket, &done);
}

static uint64_t converse(int socket, const struct request* request) {
  send_request(socket, request);
  for (;;) {
    struct order order;
    receive(socket, &order, sizeof order);
    switch (order.kind) {
      case RETURN:
        return order.a;
      case MAP:
        report_done(socket, (uint64_t)mmap(0, order.a, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        break;
      case UNMAP:
        handle_faults();
        mmap((void*)order.a, order.b, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
        break;
      case PROTECT:
        handle_faults();
        note_protected(order.a, order.b);
        mprotect((void*)order.a, order.b, order.c);
        break;
      case CALL:
        is_asking = 0;
        ((void (*)(uint64_t, uint64_t, uint64_t))order.a)(order.b, order.c, order.d);
        is_asking = 1;
        report_done(socket, 0);
        break;
      case PRINT:
        print(socket, order.a == STDERR_FILENO ? stderr : stdout, order.b);
        break;
      default:
        fflush(stdout);
        _exit(order.a);
    }
  }
}

static int open_channel(void) {
  int opened = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (opened < 0 || connect(opened, (struct sockaddr*)&server, sizeof server))
    give_up("this stand-in for CUDA works only under `syncwise exec`, which cannot be reached");
  struct ucred peer;
  socklen_t size = sizeof peer;
  // Where only ancestors may read a process's memory, an orphan would be out of the server's reach.
  if (!getsockopt(opened, SOL_SOCKET, SO_PEERCRED, &peer, &size)) prctl(PR_SET_PTRACER, peer.pid, 0, 0, 0);
  struct request hello = {.number = HELLO, .arguments = {session, parent_session, getpid(), (uint64_t)first_stub}};
  session = converse(opened, &hello);
  return opened;
}

uint64_t ask(const struct request* request) {
  int saved = errno;
  is_asking = 1;
  if (channel < 0) {
    pthread_mutex_lock(&joining);
    if (anchor < 0) anchor = open_channel();
    channel = open_channel();
    pthread_mutex_unlock(&joining);
    pthread_setspecific(closer, &channel);
  }
  uint64_t answer = converse(channel, request);
  is_asking = 0;
  errno = saved;
  return answer;
}

static void close_channel(void* unused) {
  (void)unused;
  close(channel);
  channel = -1;
}

static void start_afresh(void) {
  pthread_mutex_init(&joining, 0);
  if (anchor < 0) return;
  close_channel(0);
  close(anchor);
  anchor = -1;
  parent_session = session;
  session = 0;
}

__attribute__((constructor)) static void start(void) {
  const char* path = getenv("SYNCWISE_SOCKET");
  if (path) strncpy(server.sun_path, path, sizeof server.sun_path - 1);
  pthread_key_create(&closer, close_channel);
  pthread_atfork(0, 0, start_afresh);
}

// `stack` holds the return address, then the arguments that did not fit the registers.
INTERNAL uint64_t forward(uint64_t number, const uint64_t* registers, const uint64_t* stack) {
  struct request request = {.number = number, .trace = {1, {(void*)stack[0]}}};
  memcpy(request.arguments, registers, REGISTER_ARGUMENTS * 8);
  memcpy(request.arguments + REGISTER_ARGUMENTS, stack + 1, (ARGUMENTS - REGISTER_ARGUMENTS) * 8);
  if (number & TRACED && popped) {
    request.trace = *popped;
    popped = 0;
  } else if (number & TRACED) {
    request.trace.depth = backtrace(request.trace.frames, FRAMES);
  }
  return ask(&request);
}

// The launch itself comes from a stub that nvcc writes. Only this call comes from the user's line.
unsigned __cudaPushCallConfiguration(struct dim3 grid, struct dim3 block, size_t shared, void* stream) {
  if (pushed == NESTED_LAUNCHES) give_up("launches are nested too deeply in each other's arguments");
  struct configuration* next = &configurations[pushed++];
  *next = (struct configuration){.grid = grid, .block = block, .shared = shared, .stream = stream};
  next->trace.depth = backtrace(next->trace.frames, FRAMES);
  return 0;
}

int __cudaPopCallConfiguration(struct dim3* grid, struct dim3* block, size_t* shared, void** stream) {
  if (pushed == 0) return MISSING_CONFIGURATION;
  const struct configuration* last = &configurations[--pushed];
  *grid = last->grid;
  *block = last->block;
  *shared = last->shared;
  *stream = last->stream;
  popped = &last->trace;
  return 0;
}
