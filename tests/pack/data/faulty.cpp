// Kernels that do what a kernel should not.
#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern "C" {

void copy(const char* in, char* out, long first, long count) {
  for (long i = first; i < first + count; ++i) out[i] = in[i];
}

void put(char* out, long index, char value) { out[index] = value; }

void get(const char* in, long index, char* out) { *out = in[index]; }

void alias(volatile char* a, volatile char* b) {
  a[1] = 7;
  b[1] = b[0];
}

// Says that it runs, and waits to be told to go on.
void hold(volatile char* gate, char* out) {
  out[0] = 'k';
  gate[1] = 1;
  while (gate[0] == 0) usleep(1000);
}

static int Recurse(int depth) {
  volatile char frame[1 << 20];
  frame[0] = depth;
  return depth == 0 ? 0 : Recurse(depth - 1) + frame[0];
}

void misbehave(int how, int zero, char* out) {
  static char* earlier;
  if (how == 0) earlier = out;
  if (how == 1) *earlier = 1;
  if (how == 2) assert(zero != 0);
  if (how == 3) throw 1;
  if (how == 4) exit(3);
  if (how == 5) *out = Recurse(40);
  // As a full stack would, but without filling it.
  if (how == 6) static_cast<volatile char*>(alloca(1))[zero - (1 << 30)] = 1;
  if (how == 7) printf("looping in %d\n", getpid());
  while (how == 7 && zero == 0) {
  }
}

void print(int lines) {
  for (int i = 0; i < lines; ++i) printf("line %d \033[31m\n", i);
  printf("no newline");
}

// Adds so many MiB to its heap, and never frees them.
void leak(int mebibytes) {
  static void* volatile last;
  for (int i = 0; i < mebibytes; ++i)
    last = memset(malloc(1 << 20), 1, 1 << 20);
}

// Its count of launches, process id, descriptors, and whether it sees SECRET.
void about(int* out) {
  static int launches;
  out[0] = ++launches;
  out[1] = getpid();
  out[2] = 0;
  for (int i = 0; i < 1024; ++i) out[2] += fcntl(i, F_GETFD) >= 0;
  out[3] = getenv("SECRET") != nullptr;
}
}
