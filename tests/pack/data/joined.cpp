// Kernels that streams join. data/joined.cfg makes several designs of them.
#include <hls_task.h>

// A word with side channels.
struct Beat {
  int data;
  bool last;
  unsigned char keep;
};
typedef hls::stream<Beat> Beats;

static void Send(const int* in, int n, Beats& out) {
  for (int i = 0; i < n; ++i) out.write({in[i], i == n - 1, 0xf});
}

static void Receive(int* out, Beats& in) {
  for (bool last = false; !last;) {
    const Beat beat = in.read();
    *out++ = beat.keep == 0xf ? beat.data : -1;
    last = beat.last;
  }
}

static void AddTen(Beats& in, Beats& out) {
  Beat beat = in.read();
  beat.data += 10;
  out.write(beat);
}

extern "C" {

void source(const int* in, Beats& out, int n) { Send(in, n, out); }
void sink(Beats& in, int* out) { Receive(out, in); }

// Adds the count of the words before. Crashes on a negative one.
void count(Beats& in, Beats& out) {
#pragma HLS interface ap_ctrl_none port = return
  static int seen;
  Beat beat = in.read();
  if (beat.data < 0) *(volatile int*)0 = 1;  // Crashes here.
  beat.data += seen++;
  out.write(beat);
}

// Doubles, and never waits.
void poller(Beats& in, Beats& out) {
#pragma HLS interface ap_ctrl_none port = return
  static Beat beat;
  static bool holds;
  if (!holds && (holds = in.read_nb(beat))) beat.data *= 2;
  if (holds && out.write_nb(beat)) holds = false;
}

void tasks(Beats& in, Beats& out) {
#pragma HLS interface ap_ctrl_none port = return
  hls_thread_local Beats between;
  hls_thread_local hls::task first(AddTen, in, between),
      second(AddTen, between, out);
}

// Says how many words its stream takes.
void fill(Beats& out, int* words) {
  for (*words = 0; !out.full();) out.write({(*words)++, false, 0xf});
}

// Each of a pair waits for the other's word first.
void polite(Beats& in, Beats& out) {
  out.write(in.read());  // Waits here.
}

// In hardware the two stages run at once.
void round_trip(const int* in, int* out, int n, Beats& there, Beats& back) {
#pragma HLS dataflow
  Send(in, n, there);
  Receive(out, back);
}

// As round_trip, but its variable keeps the stages in turn.
void slow_trip(const int* in, int* out, int n, Beats& there, Beats& back) {
#pragma HLS dataflow
  int words = n;
  Send(in, words, there);
  Receive(out, back);
}

// Free-running kernels that never rest by themselves.
void endless(Beats& out) {
#pragma HLS interface ap_ctrl_none port = return
  out.write({1, true, 0xf});
}
void drain(Beats& in, Beats& out) {
#pragma HLS interface ap_ctrl_none port = return
  out.write_nb(in.read());
}
}
