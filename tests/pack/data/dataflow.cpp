// Kernels with streams and tasks of their own. Each takes (in, out, n).
#include <hls_math.h>
#include <hls_np_channel.h>
#include <hls_task.h>

#include <thread>

typedef hls::stream<int> Ints;

static void Load(const int* in, int n, Ints& out) {
  for (int i = 0; i < n; ++i) out.write(in[i]);
}
static void Store(Ints& in, int n, int* out) {
  for (int i = 0; i < n; ++i) out[i] = in.read();
}
static void Double(Ints& in, int n, Ints& out) {
  for (int i = 0; i < n; ++i) out << 2 * in.read();
}

static void Ask(const int* in, int* out, int n, Ints& questions,
                Ints& answers) {
  for (int i = 0; i < n; ++i) {
    questions.write(in[i]);
    out[i] = answers.read();
  }
}

static void AskAndPoll(const int* in, int* out, int n, Ints& questions,
                       Ints& answers) {
  for (int sent = 0, got = 0; got < n;) {
    if (sent < n) questions.write(in[sent++]);
    got += answers.read_nb(out[got]);
  }
}

static void AskAndGlance(const int* in, int* out, int n, Ints& questions,
                         Ints& answers) {
  for (int i = 0; i < n; ++i) {
    questions.write(in[i]);
    out[i] = answers.empty() ? 0 : answers.read();
  }
}

// Words go down a row of these, and come back with each one's number added.
static void Element(Ints& down_in, Ints& down_out, Ints& up_in, Ints& up_out,
                    const int& number, int n) {
  for (int i = 0; i < n; ++i) {
    down_out.write(down_in.read());
    up_out.write(up_in.read() + number);
  }
}

// Its stream is its own memory.
static void Delay(Ints& in, int n, Ints& out) {
  Ints line;
  for (int i = 0; i < n; ++i) {
    out.write(line.empty() ? 0 : line.read());
    line.write(in.read());
  }
}

static void Scale(Ints& in, Ints& out, int factor, const int* table) {
  static int calls;
  const int before = calls++;
  out.write(in.read() * factor + table[0] + 1000000 * before);
}

static void ScaleForEver(Ints& in, Ints& out, int factor) {
  while (true) out.write(in.read() * factor);
}

static void DoubleOne(Ints& in, Ints& out) { Double(in, 1, out); }

static void Keep(Ints& in, int* out, int n) {
  const int value = in.read();
  out[value] = n;
}

typedef int Block[4];
static void Spread(Ints& in, hls::stream_of_blocks<Block>& out) {
  hls::write_lock<Block> block(out);
  for (int i = 0; i < 4; ++i) block[i] = in.read();
}
static void Reverse(hls::stream_of_blocks<Block>& in, Ints& out) {
  hls::read_lock<Block> block(in);
  for (int i = 3; i >= 0; --i) out.write(block[i]);
}

extern "C" {

void one_too_many(const int* in, int* out, int n) {
  hls::stream<int> lanes[2];
  Load(in, n - 1, lanes[1]);
  Store(lanes[1], n, out);
}

void spins(const int* in, int* out, int n) {
  hls::stream<int> never;
  while (!never.read_nb(out[0])) {
  }
}

void feedback(const int* in, int* out, int n) {
#pragma HLS dataflow
  Ints questions, answers;
  const int count = n;
  Ask(in, out, count, questions, answers);
  Double(questions, count, answers);
}

void polled_feedback(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
  Ints questions, answers;
ask:
  AskAndPoll(in, out, n, questions, answers);
  Double(questions, n, answers);
  return;
}

void timed_feedback(const int* in, int* out, int n) {
#pragma HLS dataflow
  hls::stream<int> questions, answers;
  AskAndGlance(in, out, n, questions, answers);
  Double(questions, n, answers);
}

// A later stage must not see the array before it is full.
void feedback_and_array(const int* in, int* out, int n) {
#pragma HLS dataflow
  hls::stream<int> questions, answers;
  int results[64];
  Ask(in, results, n, questions, answers);
  std::copy_n(results, n, out);
  Double(questions, n, answers);
}

void row(const int* in, int* out, int n) {
  Ints down[6], up[6];
#pragma HLS dataflow
  Load(in, n, down[0]);
  for (int i = 0; i < 5; ++i) {
#pragma HLS unroll
    Element(down[i], down[i + 1], up[i + 1], up[i], i, n);
  }
  if (n > 0)
    Double(down[5], n, up[5]);
  else
    Load(in, 0, up[5]);
  Store(up[0], n, out);
}

void delay(const int* in, int* out, int n) {
#pragma HLS dataflow
  Ints a, b;
  Load(in, n, a);
  Delay(a, n, b);
  Store(b, n, out);
}

void task_arguments(const int* in, int* out, int n) {
#pragma HLS dataflow
  hls_thread_local Ints a, b;
  Load(in, n, a);
  hls_thread_local hls::task scale(Scale, a, b, n + 1, in);
  Store(b, n, out);
}

void task_that_never_returns(const int* in, int* out, int n) {
  hls_thread_local Ints a, b;
  hls_thread_local hls::task scale(ScaleForEver, a, b, n);
  Load(in, n, a);
  Store(b, n, out);
}

// The kernel returns before its task has written.
void task_writes(const int* in, int* out, int n) {
  hls_thread_local Ints a;
  hls_thread_local hls::task keep{Keep, a, out, n};
  Load(in, n, a);
}

void local_task(const int* in, int* out, int n) {
  Ints a, b;
  hls::task twice(DoubleOne, a, b);
  Load(in, n, a);
  Store(b, n, out);
}

void split_and_merge(const int* in, int* out, int n) {
  hls_thread_local hls::split::round_robin<int, 3> split;
  hls_thread_local hls::merge::round_robin<int, 3> merge;
  hls_thread_local hls::task workers[3];
  Load(in, n, split.in);
  for (int i = 0; i < 3; ++i) workers[i](DoubleOne, split.out[i], merge.in[i]);
  Store(merge.out, n, out);
}

void blocks(const int* in, int* out, int n) {
  hls_thread_local Ints a, b;
  hls_thread_local hls::stream_of_blocks<Block> between;
  hls_thread_local hls::task spread(Spread, a, between);
  hls_thread_local hls::task reverse(Reverse, between, b);
  Load(in, n, a);
  Store(b, n, out);
}

void own_thread(const int* in, int* out, int n) {
  Ints a;
  std::thread late([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    Load(in, n, a);
  });
  Store(a, n, out);
  late.join();
}

void maths(const int* in, int* out, int n) {
  const float x = in[0];
  float sine, cosine;
  hls::sincos(0 * x, &sine, &cosine);
  const double results[] = {hls::sqrt(x),    hls::rsqrt(1.0 / x),
                            cosine,          hls::cospi(x + 1),
                            hls::pown(x, 2), 1.0 * hls::abs(-n)};
  std::copy_n(results, n, out);
}
}
