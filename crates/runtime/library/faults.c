// Pages that pending work uses are protected, so that the host's own access to them comes here.
#define _GNU_SOURCE
#include <execinfo.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "protocol.h"

enum { PAGE = 4096, TRAP_FLAG = 0x100, WAS_WRITE = 2, PAGES_OF_ONE_INSTRUCTION = 16 };
// To step is to open the page for one instruction. The protection to restore is added to STEP.
enum { FOREIGN, RETRY, STEP };

static struct sigaction theirs[NSIG];
static __thread struct {
  void* page;
  int protection;
} opened[PAGES_OF_ONE_INSTRUCTION];
static __thread int open_pages;

static void pass_on(int number, siginfo_t* info, void* context) {
  const struct sigaction* action = &theirs[number];
  if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN) {
    sigaction(number, action, 0);
    raise(number);
  } else if (action->sa_flags & SA_SIGINFO) {
    action->sa_sigaction(number, info, context);
  } else {
    action->sa_handler(number);
  }
}

static void on_fault(int number, siginfo_t* info, void* context) {
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  uint64_t address = (uint64_t)info->si_addr, verdict = FOREIGN;
  if (info->si_code == SEGV_ACCERR) {
    struct request fault = {.number = FAULT, .arguments = {address, registers[REG_ERR] & WAS_WRITE}};
    struct trace* trace = &fault.trace;
    trace->depth = backtrace(trace->frames, FRAMES);
    // Every other frame gives the address after its instruction.
    for (uint64_t frame = 0; frame < trace->depth; frame++)
      if (trace->frames[frame] == (void*)registers[REG_RIP]) trace->frames[frame] = (char*)trace->frames[frame] + 1;
    verdict = ask(&fault);
  }
  if (verdict == FOREIGN) pass_on(number, info, context);
  if (verdict < STEP) return;
  void* page = (void*)(address / PAGE * PAGE);
  mprotect(page, PAGE, PROT_READ | PROT_WRITE);
  if (open_pages == PAGES_OF_ONE_INSTRUCTION) return;
  opened[open_pages].page = page;
  opened[open_pages++].protection = verdict - STEP;
  registers[REG_EFL] |= TRAP_FLAG;
}

static void on_step(int number, siginfo_t* info, void* context) {
  if (open_pages == 0) {
    pass_on(number, info, context);
    return;
  }
  while (open_pages > 0) {
    open_pages--;
    mprotect(opened[open_pages].page, PAGE, opened[open_pages].protection);
  }
  ((ucontext_t*)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

static void handle(int number, void (*handler)(int, siginfo_t*, void*)) {
  struct sigaction ours = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART}, before;
  sigaction(number, &ours, &before);
  if (before.sa_sigaction != handler) theirs[number] = before;
}

// Test frameworks put in handlers of their own as they go, so this is done whenever a page is protected.
void handle_faults(void) {
  handle(SIGSEGV, on_fault);
  handle(SIGTRAP, on_step);
}
