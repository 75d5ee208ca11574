// What the packer puts in the place of `#pragma HLS dataflow`.
#ifndef POLARIS_HLS_REGIONS_H_
#define POLARIS_HLS_REGIONS_H_

#include <type_traits>

#include "runtime.h"

namespace polaris_hls {

class Region {
 public:
  Region() : region_(polaris_region_enter()) {}
  ~Region() { polaris_region_leave(region_); }
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;

  void Next() { polaris_region_next(region_); }
  void Join() { polaris_region_join(region_); }

  // A variable that is neither constant nor a stream may carry one stage's
  // result to another, so from here on each must end before the next begins.
  template <typename Variable>
  void Declare() {
    typedef typename std::remove_all_extents<
        typename std::remove_reference<Variable>::type>::type Element;
    in_turn_ |= !std::is_const<Element>::value &&
                std::is_copy_constructible<Element>::value;
  }

  template <typename Stage>
  void Run(Stage stage) {
    if (!in_turn_) return polaris_region_run(region_, Call<Stage>, &stage);
    Next();
    stage();
  }

 private:
  // The stage may outlast the call of Run(), so it is copied to its own stack.
  template <typename Stage>
  static void Call(void* closure) {
    Stage stage(*static_cast<Stage*>(closure));
    stage();
  }

  polaris_region* const region_;
  bool in_turn_ = false;
};

}  // namespace polaris_hls

#endif  // POLARIS_HLS_REGIONS_H_
