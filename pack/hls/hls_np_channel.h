// hls::split and hls::merge: channels with several ports at one end. A task
// moves the words of each.
#ifndef X_HLS_NP_CHANNEL_SIM_H
#define X_HLS_NP_CHANNEL_SIM_H

#include "hls_stream.h"
#include "hls_task.h"

namespace polaris_hls {

// With kInOrder the ports take strict turns. Without it, one that is not ready
// loses its turn.
template <typename T, unsigned kPorts, bool kInOrder>
class Split {
 public:
  Split(const char* name = nullptr) : in(name) { mover_(Move, *this); }

  hls::stream<T> in;
  hls::stream<T> out[kPorts];

 private:
  static void Move(Split& self) {
    const T word = self.in.read();
    while (!kInOrder && self.out[self.turn_].full()) self.Pass();
    self.out[self.turn_].write(word);
    self.Pass();
  }
  void Pass() { turn_ = (turn_ + 1) % kPorts; }

  unsigned turn_ = 0;
  hls::task mover_;
};

template <typename T, unsigned kPorts, bool kInOrder>
class Merge {
 public:
  Merge(const char* name = nullptr) : out(name) { mover_(Move, *this); }

  hls::stream<T> in[kPorts];
  hls::stream<T> out;

 private:
  static void Move(Merge& self) {
    while (!kInOrder && self.in[self.turn_].empty()) self.Pass();
    self.out.write(self.in[self.turn_].read());
    self.Pass();
  }
  void Pass() { turn_ = (turn_ + 1) % kPorts; }

  unsigned turn_ = 0;
  hls::task mover_;
};

}  // namespace polaris_hls

// The depths matter only in hardware.
namespace hls {
namespace split {

template <typename T, unsigned PORTS, unsigned = 2, unsigned = 0>
using round_robin = polaris_hls::Split<T, PORTS, true>;
template <typename T, unsigned PORTS, unsigned = 2, unsigned = 0>
using load_balance = polaris_hls::Split<T, PORTS, false>;

}  // namespace split
namespace merge {

template <typename T, unsigned PORTS, unsigned = 2, unsigned = 0>
using round_robin = polaris_hls::Merge<T, PORTS, true>;
template <typename T, unsigned PORTS, unsigned = 2, unsigned = 0>
using load_balance = polaris_hls::Merge<T, PORTS, false>;

}  // namespace merge
}  // namespace hls

#endif  // X_HLS_NP_CHANNEL_SIM_H
